"""A loop as one XLA loop. What the body only hands on is not carried, and so stays known."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.core import max_dim

from lowerings.context import Context, Effects, Ref, Region
from lowerings.counters import Counters, Reach, Trips
from lowerings.errors import NeedsValue
from lowerings.lists import TensorList
from lowerings.slicing import as_numbers, surely_at_most
from lowerings.types import Array
from lowerings.variants import outline, packed, require_alike, shaped_like

MAX_COUNTED_TRIPS = 1 << 20
MAX_SPARE_ELEMENTS = 1 << 26
"""A list gets no more room than this for a length that it only may reach."""
CHANGES_SHAPE = "the loop's values change shape from one trip to the next."


class Carry(NamedTuple):
    values: dict[int, Any]
    effects: Effects


class Staged(NamedTuple):
    """A function of the carry, traced once. `call` is a pytree of what the function captured."""

    jaxpr: Any
    results: Any
    call: Callable[[Carry], Any]


class Rolled:
    def __init__(self, cond: Region, body: Region, values: Sequence[Any], ctx: Context) -> None:
        self.cond, self.body, self.values, self.ctx = cond, body, values, ctx
        self.moving = {
            k: packed(x)
            for k, x in enumerate(values)
            if body.forwarded[k] != k and not isinstance(x, Ref)
        }
        self.lists = [k for k, x in self.moving.items() if isinstance(x, TensorList) and not x.peak]

    def run(self, first: Array, grows: bool) -> list[Any]:
        """`first` is what the condition gave. If `grows`, the lists may change their lengths."""
        ctx, checks = self.ctx, len(self.ctx.checks)
        start, step = self._fixed_point(self._start(grows))
        before = len(ctx.checks)
        test = self._staged(self._test, start)
        is_silent = self.cond.is_pure and len(ctx.checks) == before
        counters = Counters(jax.tree.leaves(self._known(start)), step.jaxpr)
        trips = self._trips(counters.trips(test.jaxpr), is_silent)
        if grows:
            start, step = self._fixed_point(self._with_room(start, counters, trips))
            test = self._staged(self._test, start)
        if trips.exact and surely_at_most(1, trips.most):
            end = _repeated(step.call, start, trips.most)
        else:
            again = first & (start.effects.fault == 0)
            end = _while(step.call, test.call, (again, start), trips.most, len(ctx.checks) > checks)
        values, ctx.effects = self._closed(end, counters, trips) if grows else end
        return self._merged(values)

    def _start(self, grows: bool) -> Carry:
        values = {k: as_numbers(x, self.body.result_types[k]) for k, x in self.moving.items()}
        variables = dict(self.ctx.effects.variables)
        for k in self.lists if grows else ():
            peak = Ref(f"list#{len(variables)}")
            variables[peak.name] = np.zeros((), np.int32)
            values[k] = replace(values[k].counted(), peak=peak)
        return Carry(values, self.ctx.effects._replace(variables=variables))

    def _known(self, start: Carry) -> Carry:
        """With symbolic sizes and lists' lengths as they were before they became arrays."""
        values = {k: x for k, x in self.moving.items() if isinstance(x, np.ndarray)}
        for k in self.lists:
            if start.values[k].count is not None:
                bound = Reach({None: self.moving[k].room}, self.moving[k].count is None)
                values[k] = replace(start.values[k], count=bound)
        return start._replace(values=start.values | values)

    def _fixed_point(self, start: Carry) -> tuple[Carry, Staged]:
        """Only the body may show the shape of a list's elements."""
        while True:
            step = self._staged(self._step, start)
            shaped = {k: shaped_like(x, step.results.values[k]) for k, x in start.values.items()}
            if outline(shaped) == outline(start.values):
                require_alike(start, step.results, CHANGES_SHAPE)
                return start, step
            start = start._replace(values=shaped)

    def _step(self, carry: Carry) -> Carry:
        self.ctx.effects = carry.effects
        results = self.body(*self._merged(carry.values))
        if any(isinstance(x, Ref) and x != y for x, y in zip(self.values, results, strict=True)):
            raise NeedsValue(CHANGES_SHAPE)
        values = {k: shaped_like(packed(results[k]), x) for k, x in carry.values.items()}
        return Carry(values, self.ctx.effects)

    def _test(self, carry: Carry) -> tuple[Array, Effects]:
        self.ctx.effects = carry.effects
        return truth(self.cond, self._merged(carry.values)), self.ctx.effects

    def _staged(self, function: Callable[[Carry], Any], start: Carry) -> Staged:
        effects = self.ctx.effects
        try:
            closed, results = jax.make_jaxpr(lambda x: function(x), return_shape=True)(start)
        finally:
            self.ctx.effects = effects

        def call(captured: Sequence[Any], carry: Carry) -> Any:
            leaves = jax.core.eval_jaxpr(closed.jaxpr, captured, *jax.tree.leaves(carry))
            return jax.tree.unflatten(jax.tree.structure(results), leaves)

        return Staged(closed, results, jax.tree_util.Partial(call, closed.consts))

    def _trips(self, found: Trips, is_silent: bool) -> Trips:
        if isinstance(found.most, int) and found.most > MAX_COUNTED_TRIPS:
            return Trips()
        if not is_silent:
            return Trips(found.most)
        count = None if found.exact else counted_trips(self.cond, self.body, self.values, self.ctx)
        return found if count is None else Trips(count, exact=True)

    def _with_room(self, start: Carry, counters: Counters, trips: Trips) -> Carry:
        values, variables = dict(start.values), _numbered(start).effects.variables
        for k in self.lists:
            most = counters.highest(variables[values[k].peak.name], trips.most)
            if most is None:
                raise NeedsValue("nothing bounds the length of a list that grows in the loop.")
            size = most * sum(map(math.prod, values[k].shapes))
            if not trips.exact and isinstance(size, int) and size > MAX_SPARE_ELEMENTS:
                raise NeedsValue(f"a list may grow to {most} elements in the loop.")
            values[k] = values[k].with_room(max_dim(values[k].room, most))
        return start._replace(values=values)

    def _closed(self, end: Carry, counters: Counters, trips: Trips) -> Carry:
        values, variables = dict(end.values), dict(end.effects.variables)
        positions = _numbered(end).values
        for k in self.lists:
            del variables[values[k].peak.name]
            values[k] = replace(values[k], peak=None)
            length = counters.final(positions[k].count, trips.most) if trips.exact else None
            if length is not None:
                values[k] = values[k].resized(length, self.ctx)
        return Carry(values, end.effects._replace(variables=variables))

    def _merged(self, carried: dict[int, Any]) -> list[Any]:
        return [carried.get(k, x) for k, x in enumerate(self.values)]


def truth(cond: Region, values: Sequence[Any]) -> Array:
    return cond(*values)[0].reshape(()).astype(bool)


def counted_trips(cond: Region, body: Region, values: Sequence[Any], ctx: Context) -> int | None:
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
        (holds,) = cond.call(spread(carry[1]), [0])
        return holds.reshape(()).astype(bool) & (carry[0] <= MAX_COUNTED_TRIPS)

    def trip(carry: Any) -> Any:
        results = body.call(spread(carry[1]), order)
        require_alike(carry[1], results, "the loop's counters change shape.")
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


def _while(step: Any, test: Any, start: tuple[Array, Carry], most: Any, can_fail: bool) -> Carry:
    """JAX cannot reverse a while loop, so the derivative is that of a scan with idle trips."""

    def trip(calls: Any, state: tuple[Array, Carry]) -> tuple[Array, Carry]:
        carry = calls[0](state[1])
        again, effects = calls[1](carry)
        if can_fail:  # After a fault it might never end.
            again &= effects.fault == 0
        return again, carry._replace(effects=effects)

    def open_ended(calls: Any, state: Any) -> Carry:
        return lax.while_loop(lambda state: state[0], lambda state: trip(calls, state), state)[1]

    def padded(calls: Any, state: Any) -> Carry:
        def perhaps(state: Any) -> Any:
            return lax.cond(state[0], lambda state: trip(calls, state), lambda x: x, state)

        return _repeated(perhaps, state, max_dim(most, 1))[1]

    def derivative(primals: Any, tangents: Any) -> Any:
        with jax.enable_x64(True):
            return jax.jvp(padded, primals, tangents)

    bounded = jax.custom_jvp(open_ended)
    bounded.defjvp(derivative)
    return (open_ended if most is None else bounded)((step, test), start)


def _repeated(step: Callable[[Any], Any], start: Any, count: Any) -> Any:
    """A scan takes a symbolic length only from an array, which must not be empty."""
    length = {"length": count} if isinstance(count, int) else {"xs": lax.iota(np.int32, count)}
    return lax.scan(lambda carry, _: (step(carry), None), start, **length)[0]


def _numbered(carry: Carry) -> Any:
    """With each leaf's position in its place."""
    leaves, structure = jax.tree.flatten(carry)
    return jax.tree.unflatten(structure, range(len(leaves)))
