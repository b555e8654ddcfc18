"""What a loop's integers do, read from the jaxprs of its condition and body without running them.

A carried value is named by its position among the leaves of the carry.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.core import max_dim, min_dim

from lowerings.fixed_point import INT32_MAX
from lowerings.slicing import steps_within, surely_at_most

_MOVES = ("broadcast_in_dim", "concatenate", "convert_element_type", "reshape", "squeeze", "stack")
_ORDERS = {"lt": (1, 0), "le": (1, 1), "gt": (-1, 0), "ge": (-1, 1)}
"""The direction in which the operands rise, and what to add to the greater to make it strict."""


@dataclass(frozen=True)
class Reach:
    """An integer: the greatest of some carried values plus offsets. The key None stands for 0."""

    terms: dict[int | None, Any]
    exact: bool = True
    """If not, the integer is at most that."""

    @property
    def constant(self) -> Any:
        return self.terms[None] if self.exact and set(self.terms) == {None} else None

    def plus(self, offset: Any) -> Reach:
        return Reach({k: term + offset for k, term in self.terms.items()}, self.exact)


@dataclass(frozen=True)
class Test:
    """A truth value: in each pair, the first is less than the second."""

    pairs: tuple[tuple[Reach, Reach], ...]
    exact: bool = True
    """If not, it may be false even so."""


NEVER = Test(((Reach({None: 0}), Reach({None: 0})),))


class Trips(NamedTuple):
    most: Any = None
    exact: bool = False


class Counters:
    """`starts` holds each leaf's first value, or a `Reach` that bounds it."""

    def __init__(self, starts: Sequence[Any], body: Any) -> None:
        self.starts: list[Any] = [x if isinstance(x, Reach) else _constant(x) for x in starts]
        self.moves = _of_carry(body)

    def trips(self, cond: Any) -> Trips:
        test = _of_carry(cond)[0]
        counts = [self._until_met(*pair) for pair in test.pairs] if isinstance(test, Test) else []
        known = [count for count in counts if count is not None]
        if not known:
            return Trips()
        return Trips(functools.reduce(min_dim, known), test.exact and len(known) == len(counts))

    def highest(self, k: int, trips: Any, pending: frozenset[int] = frozenset()) -> Any:
        """What the value never exceeds in this many trips, or in any number if that is None."""
        start, move = self.starts[k], self.moves[k]
        if k in pending or not (isinstance(start, Reach) and isinstance(move, Reach)):
            return None
        top, earlier = start.terms[None], None if trips is None else max_dim(trips - 1, 0)
        for j, offset in move.terms.items():
            if j != k:
                if (source := 0 if j is None else self.highest(j, earlier, pending | {k})) is None:
                    return None
                top = max_dim(top, source + offset)
        rise = max_dim(move.terms.get(k, 0), 0)
        return top if rise == 0 else None if trips is None else top + rise * trips

    def final(self, k: int, trips: Any) -> Any:
        """The value after exactly this many trips, if it counts or is a running maximum."""
        if line := self._line(Reach({k: 0})):
            return line[0] + line[1] * trips
        start, move = self.starts[k], self.moves[k]
        if not all(isinstance(x, Reach) and x.exact for x in (start, move)):
            return None
        follows = all(self._line(Reach({j: 0})) for j in move.terms if j != k)
        is_tight = follows and move.terms.get(k) == 0 and surely_at_most(1, trips)
        return self.highest(k, trips) if is_tight else None

    def _line(self, x: Reach) -> tuple[Any, Any] | None:
        """Its first value and its step, if it has one."""
        if len(x.terms) > 1 or not x.exact:
            return None
        ((k, offset),) = x.terms.items()
        if k is None:
            return offset, 0
        start, move = self.starts[k], self.moves[k]
        if not all(isinstance(y, Reach) and y.exact for y in (start, move)):
            return None
        return (start.constant + offset, move.terms[k]) if set(move.terms) == {k} else None

    def _until_met(self, low: Reach, high: Reach) -> Any:
        lower, upper = self._line(low), self._line(high)
        if not (lower and upper and isinstance(rate := lower[1] - upper[1], int) and rate > 0):
            return None
        count = steps_within(upper[0] - lower[0], rate)
        ends = (first + step * count for first, step in (lower, upper))
        return None if any(isinstance(x, int) and abs(x) > INT32_MAX for x in ends) else count


def _of_carry(closed: Any) -> list[Any]:
    arguments = enumerate(closed.jaxpr.invars)
    return _follow(closed, [Reach({k: 0}) if _is_followed(v.aval) else None for k, v in arguments])


def _follow(closed: Any, arguments: Sequence[Any]) -> list[Any]:
    """Each result as a `Reach`, a `Test` or None."""
    jaxpr = closed.jaxpr
    found = dict(zip(jaxpr.invars, arguments, strict=True))
    found.update(zip(jaxpr.constvars, map(_constant, closed.consts), strict=True))

    def read(atom: Any) -> Any:
        return _constant(atom.val) if hasattr(atom, "val") else found.get(atom)

    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        avals = [result.aval for result in equation.outvars]
        if not any(map(_is_followed, avals)):
            continue
        operands = [*map(read, equation.invars)]
        if name in ("jit", "pjit"):
            results = _follow(params["jaxpr"], operands)
        elif name == "cond":
            arms = [_follow(arm, operands[1:]) for arm in params["branches"]]
            results = [_chosen(operands[0], column) for column in zip(*arms, strict=True)]
        elif name == "dim_as_value":
            results = [Reach({None: params["dim"]})]
        else:
            results = [_applied(name, operands)] if len(avals) == 1 else []
        for variable, result in zip(equation.outvars, results, strict=False):
            if not (isinstance(result, Reach) and variable.aval.dtype == np.bool_):
                found[variable] = result
    return [*map(read, jaxpr.outvars)]


def _applied(name: str, operands: Sequence[Any]) -> Any:
    if name in _MOVES and len(operands) == 1:
        return operands[0]
    if name == "clamp" and operands[::2] == [Reach({None: 0}), Reach({None: 1})]:
        return operands[1] if isinstance(operands[1], Test) else None
    if name == "and" and (tests := [x for x in operands if isinstance(x, Test)]):
        exact = len(tests) == 2 and all(test.exact for test in tests)
        return Test(tuple(pair for test in tests for pair in test.pairs), exact)
    if len(operands) != 2 or not all(isinstance(x, Reach) for x in operands):
        return None
    x, y = operands
    if name in _ORDERS:
        direction, slack = _ORDERS[name]
        low, high = operands[::direction]
        return Test(((low, high.plus(slack)),))
    if name in ("add", "sub") and y.constant is not None:
        return x.plus(y.constant if name == "add" else -y.constant)
    if name == "add" and x.constant is not None:
        return y.plus(x.constant)
    return _greatest(operands, x.exact and y.exact) if name == "max" else None


def _chosen(index: Any, options: Sequence[Any]) -> Any:
    if all(option == options[0] for option in options):
        return options[0]
    if isinstance(index, Test) and options[0] == NEVER:
        return Test(index.pairs, exact=False)
    return _greatest(options, False) if all(isinstance(x, Reach) for x in options) else None


def _greatest(options: Sequence[Reach], exact: bool) -> Reach:
    terms: dict[int | None, Any] = {}
    for k, offset in (term for option in options for term in option.terms.items()):
        terms[k] = max_dim(terms.get(k, offset), offset)
    return Reach(terms, exact)


def _constant(x: Any) -> Reach | Test | None:
    if isinstance(x, jax.core.Tracer) or np.size(x) != 1:
        return None
    array = np.asarray(x)
    value = array.item()
    if array.dtype == np.bool_:
        return Test(()) if value else NEVER
    fits = array.dtype == object or (array.dtype.kind == "i" and abs(value) <= INT32_MAX)
    return Reach({None: value}) if fits else None


def _is_followed(aval: Any) -> bool:
    dtype = getattr(aval, "dtype", None)
    return dtype in (np.int32, np.int64, np.bool_) and all(size == 1 for size in aval.shape)
