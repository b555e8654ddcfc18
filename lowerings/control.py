"""Loops and branches. State and faults go through them as extra values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Effects, Ref, Region
from lowerings.errors import NeedsValue, Unsupported
from lowerings.slicing import as_numbers
from lowerings.types import Array

MAX_COUNTED_TRIPS = 1 << 20
MAX_UNROLLED_TRIPS = 128


def loop(cond: Region, body: Region, values: Sequence[Any], ctx: Context) -> list[Any]:
    """A loop with a known trip count becomes a scan, which has a gradient.

    If its shapes change from trip to trip, a short one is unrolled.
    """
    if len(body.result_types) != len(values) or len(cond.result_types) != 1:
        raise Unsupported("the body must give one result for each operand, and the condition one.")
    values = [
        x if body.forwarded[k] == k else as_numbers(x, body.result_types[k])
        for k, x in enumerate(values)
    ]
    if not ctx.interpreting:
        count, before = _trip_count(cond, body, values, ctx), ctx.effects
        try:
            return _rolled(cond, body, values, count, ctx)
        except NeedsValue:
            if count is None or count > MAX_UNROLLED_TRIPS:
                raise
        ctx.effects = before
        for _ in range(count):
            values = body(*values)
        return list(values)
    while _truth(cond, values) and not ctx.effects.fault:
        values = body(*values)
    return list(values)


def branch(index: Array, regions: Sequence[Region], values: Sequence[Any], ctx: Context) -> Any:
    """`index` is an int32 scalar within range."""
    if not isinstance(index, jax.core.Tracer):
        return regions[int(index)](*values)
    seen: list[list[Any]] = []

    def arm(region: Region) -> Callable[[Effects], Any]:
        def run(effects: Effects) -> Any:
            ctx.effects = effects
            seen.append([region(*values), ctx.effects])
            _require_alike(seen[0], seen[-1], "the branches give results of different shapes.")
            return [None if isinstance(y, Ref) else y for y in seen[-1][0]], ctx.effects

        return run

    results, ctx.effects = lax.switch(index, [*map(arm, regions)], ctx.effects)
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


def _rolled(
    cond: Region, body: Region, values: Sequence[Any], count: int | None, ctx: Context
) -> list[Any]:
    """What the body only hands on is not carried, and so stays known."""
    moving = [k for k, x in enumerate(values) if body.forwarded[k] != k and not isinstance(x, Ref)]
    checks = len(ctx.checks)

    def merged(carried: Sequence[Any]) -> list[Any]:
        return [dict(zip(moving, carried, strict=True)).get(k, x) for k, x in enumerate(values)]

    def trip(carry: Any) -> Any:
        _, carried, ctx.effects = carry
        given = merged(carried)
        results = body(*given)
        again = None if count is not None else _truth(cond, results)
        if again is not None and len(ctx.checks) > checks:  # After a fault it might never end.
            again &= ctx.effects.fault == 0
        reason = "the loop's values change shape from one trip to the next."
        _require_alike([given, carry[2]], [results, ctx.effects], reason)
        return again, [results[k] for k in moving], ctx.effects

    first = None if count is not None else _truth(cond, values) & (ctx.effects.fault == 0)
    start = first, [values[k] for k in moving], ctx.effects
    if count is None:
        end = lax.while_loop(lambda carry: carry[0], trip, start)
    else:
        end, _ = lax.scan(lambda carry, _: (trip(carry), None), start, length=count)
    _, carried, ctx.effects = end
    return merged(carried)


def _trip_count(cond: Region, body: Region, values: Sequence[Any], ctx: Context) -> int | None:
    """Run only the counters, if they start from known values and depend on nothing else."""
    counters, wanted = frozenset[int](), cond.sources([0]) if cond.is_pure else None
    while wanted is not None and not wanted <= counters:
        counters |= wanted
        wanted = body.sources(counters)
    known = (isinstance(values[k], np.ndarray) and values[k].dtype != object for k in counters)
    if wanted is None or not all(known):
        return None
    order, effects = sorted(counters), ctx.effects

    def spread(carried: Sequence[Any]) -> list[Any]:
        return [dict(zip(order, carried, strict=True)).get(k) for k in range(len(values))]

    def again(carry: Any) -> Any:
        (truth,) = cond.call(spread(carry[1]), [0])
        return truth.reshape(()).astype(bool) & (carry[0] <= MAX_COUNTED_TRIPS)

    def trip(carry: Any) -> Any:
        results = body.call(spread(carry[1]), order)
        _require_alike(carry[1], results, "the loop's counters change shape.")
        return carry[0] + 1, results

    checks = len(ctx.checks)
    try:
        ctx.effects = Effects({}, np.zeros((), np.int32))
        with jax.ensure_compile_time_eval():
            count = int(lax.while_loop(again, trip, (0, [values[k] for k in order]))[0])
    except NeedsValue:
        return None
    finally:
        ctx.effects = effects
    return count if count <= MAX_COUNTED_TRIPS and len(ctx.checks) == checks else None


def _truth(cond: Region, values: Sequence[Any]) -> Array:
    return cond(*values)[0].reshape(()).astype(bool)


def _require_alike(first: Any, second: Any, reason: str) -> None:
    def outline(tree: Any) -> Any:
        leaves, structure = jax.tree.flatten(tree)
        return structure, [x if isinstance(x, Ref) else jnp.shape(x) for x in leaves]

    if outline(first) != outline(second):
        raise NeedsValue(reason)
