"""Loops and branches. State and faults go through them as extra values."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from lowerings.context import Assumption, Context, Effects, Ref, Region
from lowerings.errors import NeedsValue, Unsupported
from lowerings.rolled import Rolled, counted_trips, truth
from lowerings.types import LIST, Array
from lowerings.variants import joined, packed, require_alike

MAX_UNROLLED_TRIPS = 128


def loop(cond: Region, body: Region, values: Sequence[Any], ctx: Context) -> list[Any]:
    """A loop has a gradient if its trip count is known or bounded, even by a symbolic size.

    If its shapes change from trip to trip, or only might, a short one is unrolled.
    """
    if len(body.result_types) != len(values) or len(cond.result_types) != 1:
        raise Unsupported("the body must give one result for each operand, and the condition one.")
    if ctx.interpreting:
        while truth(cond, values) and not ctx.effects.fault:
            values = body(*values)
        return list(values)
    first = truth(cond, values)
    if not isinstance(first, jax.core.Tracer) and not first:
        return list(values)
    effects, checks = ctx.effects, len(ctx.checks)
    try:
        results = _rolled(first, Rolled(cond, body, values, ctx))
    except NeedsValue:
        if (unrolled := _unrolled(first, cond, body, values, ctx)) is None:
            raise
        return unrolled
    assumed = any(isinstance(message, Assumption) for _, message in ctx.checks[checks:])
    count = counted_trips(cond, body, values, ctx) if assumed else None
    if count is None or count > MAX_UNROLLED_TRIPS:
        return results
    ctx.effects = effects
    del ctx.checks[checks:]
    for _ in range(count):
        values = _trip(body, values)
    return list(values)


def branch(index: Array, regions: Sequence[Region], values: Sequence[Any], ctx: Context) -> Any:
    """`index` is an int32 scalar within range."""
    if not isinstance(index, jax.core.Tracer):
        return regions[int(index)](*values)
    before = ctx.effects
    seen: list[list[Any]] = []

    def variants(region: Region, effects: Effects) -> dict[int, Any]:
        ctx.effects = effects
        results = region(*values)
        return {k: packed(y) for k, y in enumerate(results) if region.result_types[k] == LIST}

    having = [region for region in regions if LIST in region.result_types]
    forms = [jax.eval_shape(functools.partial(variants, region), before) for region in having]

    def arm(region: Region) -> Callable[[Effects], Any]:
        def run(effects: Effects) -> Any:
            ctx.effects = effects
            results = [
                functools.reduce(joined, (form[k] for form in forms if k in form), packed(y))
                for k, y in enumerate(region(*values))
            ]
            seen.append([results, ctx.effects])
            require_alike(seen[0], seen[-1], "the branches give results of different shapes.")
            return [None if isinstance(y, Ref) else y for y in results], ctx.effects

        return run

    results, ctx.effects = lax.switch(index, [*map(arm, regions)], before)
    return [first if y is None else y for y, first in zip(results, seen[0][0], strict=True)]


def clamped_case(
    index: Array, regions: Sequence[Region], values: Sequence[Any], ctx: Context
) -> Any:
    """An index out of range takes the last branch."""
    if not regions:
        raise Unsupported("it has no branches.")
    index, last = index.reshape(()), len(regions) - 1
    inside = (index >= 0) & (index < last)
    return branch((last + inside * (index - last)).astype(np.int32), regions, values, ctx)


def _rolled(first: Array, rolled: Rolled) -> list[Any]:
    try:
        return rolled.run(first, grows=False)
    except NeedsValue:
        if rolled.lists:
            with contextlib.suppress(NeedsValue):
                return rolled.run(first, grows=True)
        raise


def _unrolled(
    again: Array, cond: Region, body: Region, values: Sequence[Any], ctx: Context
) -> list[Any] | None:
    """None unless the condition is known on every trip, and soon false."""
    if (counted_trips(cond, body, values, ctx) or 0) > MAX_UNROLLED_TRIPS:
        return None
    for _ in range(MAX_UNROLLED_TRIPS + 1):
        if isinstance(again, jax.core.Tracer):
            break
        if not again:
            return list(values)
        values = _trip(body, values)
        again = truth(cond, values)
    return None


def _trip(body: Region, values: Sequence[Any]) -> list[Any]:
    return [values[k] if body.forwarded[k] == k else y for k, y in enumerate(body(*values))]
