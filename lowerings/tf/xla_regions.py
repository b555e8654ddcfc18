"""XLA's ops that take functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerings.context import Context, Region
from lowerings.control import branch, loop
from lowerings.errors import NeedsOperands
from lowerings.registry import rule
from lowerings.slicing import as_numbers
from lowerings.stablehlo import indexing, reductions, selection, sort
from lowerings.tf.xla_products import numbers_of
from lowerings.types import Array, Opaque, Static


@rule("tf.XlaIf")
def if_(
    condition: Array,
    *values: Opaque,
    ctx: Context,
    then_branch: Region,
    else_branch: Region,
    output_shapes: Sequence[Any] = (),
) -> list[Any]:
    return branch(condition.reshape(()).astype(np.int32), [else_branch, then_branch], values, ctx)


@rule("tf.XlaWhile")
def while_(*values: Opaque, ctx: Context, cond: Region, body: Region) -> list[Any]:
    return loop(cond, body, values, ctx)


@rule("tf.XlaReduce", "tf.XlaVariadicReduce", "tf.XlaVariadicReduceV2")
def reduce(
    *operands: Array,
    ctx: Context,
    reducer: Region,
    applies: str = "",
    dimensions_to_reduce: Sequence[int],
) -> Sequence[Array]:
    return reductions.reduce(
        *operands, ctx=ctx, body=reducer, applies=applies, dimensions=dimensions_to_reduce
    )


@rule("tf.XlaReduceWindow")
def reduce_window(
    x: Array,
    initial: Array,
    sizes: Static,
    strides: Static,
    base_dilations: Static,
    window_dilations: Static,
    padding: Static,
    *,
    ctx: Context,
    computation: Region,
    applies: str = "",
) -> Sequence[Array]:
    window = sizes, strides, base_dilations, window_dilations, padding
    return reductions.dynamic_reduce_window(
        x, initial, *window, ctx=ctx, called_computations=[computation], applies=applies
    )


@rule("tf.XlaSelectAndScatter")
def select_and_scatter(
    x: Array,
    sizes: Static,
    strides: Static,
    padding: Static,
    source: Array,
    initial: Array,
    *,
    ctx: Context,
    select: Region,
    scatter: Region,
    applies: str = "",
) -> Array:
    return selection.select_and_scatter(
        x,
        source,
        initial,
        ctx=ctx,
        select=select,
        scatter=scatter,
        applies=applies,
        window_dimensions=sizes.tolist(),
        window_strides=strides.tolist(),
        padding=padding.ravel().tolist(),
    )


@rule("tf.XlaScatter")
def scatter(
    x: Array,
    indices: Array,
    updates: Array,
    *,
    ctx: Context,
    update_computation: Region,
    applies: str = "",
    dimension_numbers: bytes,
    indices_are_sorted: bool,
) -> list[Array]:
    return indexing.scatter(
        x,
        indices,
        updates,
        ctx=ctx,
        update_computation=update_computation,
        applies=applies,
        runtime="xla",
        **numbers_of("Scatter", dimension_numbers),
    )


@rule("tf.XlaVariadicSort")
def variadic_sort(
    *operands: Static | Array, ctx: Context, comparator: Region, is_stable: bool
) -> list[Array]:
    *xs, dimension = operands
    if not isinstance(dimension, np.ndarray):
        raise NeedsOperands("operands")
    xs = [*map(as_numbers, xs, comparator.argument_types[::2])]
    return sort.sort(*xs, ctx=ctx, comparator=comparator, dimension=dimension.item())
