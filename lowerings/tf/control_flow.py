"""Functional loops and branches, and assertions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lowerings.context import Context, Region
from lowerings.control import branch, clamped_case, loop
from lowerings.registry import rule
from lowerings.types import Array, Opaque


@rule("tf.While", "tf.StatelessWhile")
def while_(
    *values: Opaque,
    ctx: Context,
    cond: Region,
    body: Region,
    output_shapes: Sequence[Any] = (),
    parallel_iterations: int = 10,
) -> list[Any]:
    def as_bool(arguments: Sequence[Any], wanted: Sequence[int] | None) -> list[Any]:
        return [*map(to_bool, cond.call(arguments, wanted))]

    return loop(replace(cond, call=as_bool), body, values, ctx)


@rule("tf.If", "tf.StatelessIf")
def if_(
    condition: Array,
    *values: Opaque,
    ctx: Context,
    then_branch: Region,
    else_branch: Region,
    output_shapes: Sequence[Any] = (),
) -> list[Any]:
    return branch(to_bool(condition).astype(np.int32), [else_branch, then_branch], values, ctx)


@rule("tf.Case", "tf.StatelessCase")
def case(
    index: Array,
    *values: Opaque,
    ctx: Context,
    branches: Sequence[Region],
    output_shapes: Sequence[Any] = (),
) -> list[Any]:
    return clamped_case(index, branches, values, ctx)


@rule("tf.ToBool")
def to_bool(x: Array) -> Array:
    """Anything but a scalar is true unless it is empty."""
    return x.astype(bool) if x.ndim == 0 else np.array(0 not in x.shape)


@rule("tf.Assert")
def assert_(condition: Array, *, ctx: Context, message: str = "", summarize: int = 3) -> None:
    """The reader turns the data that it prints into `message`."""
    ctx.require(condition, f"the assertion failed. {message}".strip())
