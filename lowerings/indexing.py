"""Reading and writing at run-time indices. An index out of range fails a check on the context."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings import ordering
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.fixed_point import INT32_MAX
from lowerings.host import library
from lowerings.slicing import Span, at_most, equal, require_sizes, surely_at_most, take_spans
from lowerings.types import Array, Codes, Padded


def gather(ctx: Context, x: Array, indices: Array, axis: int, batch_dims: int = 0) -> Array:
    """An index out of range reads the nearest element."""
    axis = normalize_axis_index(axis, x.ndim)
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, indices.ndim) or x.shape[:batch] != indices.shape[:batch]:
        shapes = f"shapes {x.shape} and {indices.shape}"
        raise Unsupported(f"batch_dims={batch_dims} does not fit axis {axis} and the {shapes}.")
    indices = _checked(ctx, indices[..., None], [x.shape[axis]])[..., 0]
    shape = x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :]
    if 0 in x.shape:
        return jnp.zeros(shape, x.dtype)
    if batch == 0 and library(x, indices, making=shape) is np:
        return np.asarray(np.take(x, indices, axis, mode="clip"))

    def take(x: Array, indices: Array) -> Array:
        return jnp.take(x, indices, axis - batch, mode="clip")

    mapped: Any = take
    for _ in range(batch):
        mapped = jax.vmap(mapped)
    return mapped(x, indices)


def gather_nd(ctx: Context | None, x: Array, indices: Array) -> Array:
    """The last axis of `indices` holds coordinates.

    One out of range reads the nearest element, or 0 if there is no context to check it.
    """
    depth, outer = _depth(indices, x.shape), indices.ndim - 1
    indices = _checked(ctx, indices, x.shape[:depth])
    shape = indices.shape[:-1] + x.shape[depth:]
    if 0 in x.shape:
        return jnp.zeros(shape, x.dtype)
    if depth == 0:
        return jnp.broadcast_to(x, shape)
    indexed = tuple(range(depth))
    numbers = lax.GatherDimensionNumbers(tuple(range(outer, len(shape))), indexed, indexed)
    sizes = (1,) * depth + x.shape[depth:]
    if ctx is None:
        return lax.gather(x, indices, numbers, sizes, mode="fill", fill_value=x.dtype.type(0))
    return lax.gather(x, indices, numbers, sizes, mode="clip")


def scatter_nd(
    ctx: Context | None, x: Array, indices: Array, updates: Array, scatter: Any = lax.scatter_add
) -> Array:
    """Combine `updates` into `x` with one of lax's scatters. Any out of range are dropped."""
    depth, outer = _depth(indices, x.shape), indices.ndim - 1
    if updates.shape != (shape := indices.shape[:-1] + x.shape[depth:]):
        raise Unsupported(f"the updates must have the shape {shape}, but have {updates.shape}.")
    indices = _checked(ctx, indices, x.shape[:depth])
    if 0 in x.shape or 0 in shape:
        return x
    indexed = tuple(range(depth))
    numbers = lax.ScatterDimensionNumbers(tuple(range(outer, len(shape))), indexed, indexed)
    return scatter(x, indices, updates, numbers, mode="drop")


def scatter_in_order(
    x: Array, indices: Array, updates: Array, numbers: lax.ScatterDimensionNumbers, mode: str
) -> Array:
    """For `scatter_nd`: the last update to a place wins, which `lax.scatter` does not promise."""
    outer, depth = indices.shape[:-1], indices.shape[-1]
    rows = indices.reshape(math.prod(outer), depth)
    distinct = isinstance(rows, np.ndarray) and len(np.unique(rows, axis=0)) == len(rows)
    if not (distinct or rows.shape[0] == 1):
        serials = jnp.arange(rows.shape[0], dtype=np.int32) + 1
        last = gather_nd(None, last_writers(None, rows, x.shape[:depth]), rows) == serials
        indices = jnp.where(last.reshape(*outer, 1), indices, -1)
    return lax.scatter(x, indices, updates, numbers, mode=mode)


def densify(
    ctx: Context, indices: Array, shape: Sequence[Any], values: Array, default: Array
) -> Array:
    """`indices` has a row for each of `values`, which may be a scalar. Later rows win."""
    choices = jnp.concatenate([default.reshape(1), jnp.broadcast_to(values, indices.shape[:1])])
    return jnp.take(choices, last_writers(ctx, indices, shape), mode="clip")


def reverse_sequence(
    x: Codes, lengths: Array, *, seq_dim: int = 0, batch_dim: int = 0, ctx: Context
) -> Array:
    """A negative length reverses nothing."""
    if seq_dim == batch_dim or not (0 <= seq_dim < x.ndim and 0 <= batch_dim < x.ndim):
        raise Unsupported(f"seq_dim and batch_dim must be two of the {x.ndim} axes.")
    count, size = x.shape[batch_dim], x.shape[seq_dim]
    reason = f"it needs {count} lengths, but has {lengths.shape}."
    require_sizes(ctx, lengths.ndim == 1 and equal(lengths.shape[0], count), reason)
    lengths = jnp.asarray(take_spans(lengths, [Span(0, count)]))
    ctx.require(at_most(lengths, size), f"a length is out of range for an axis of size {size}.")
    if 0 in x.shape:
        return x
    positions, ends = jnp.arange(size, dtype=lengths.dtype), lengths[:, None]
    sources = jnp.where(positions < ends, ends - 1 - positions, positions)
    leading = jnp.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    return jnp.moveaxis(gather(ctx, leading, sources, 1, 1), (0, 1), (batch_dim, seq_dim))


def coordinates(condition: Codes) -> Array | Padded:
    """A row for each element that is not 0. A zero point plays no part."""
    if not condition.ndim:
        raise Unsupported("the condition must have at least one axis.")
    if isinstance(condition, np.ndarray):
        return np.argwhere(condition).astype(np.int64)
    if 0 in condition.shape:
        return np.zeros((0, condition.ndim), np.int64)
    rest, count = ordering.true_first(jnp.ravel(condition != 0))
    columns = []
    for size in condition.shape[:0:-1]:
        divisor = jnp.asarray(size, np.int32)
        columns.append(lax.rem(rest, divisor))
        rest = lax.div(rest, divisor)
    return Padded(jnp.stack([rest, *columns[::-1]], 1).astype(np.int64), count)


def last_writers(ctx: Context | None, rows: Array, shape: Sequence[Any]) -> Array:
    """For each place, the number from 1 of the last row of coordinates that names it, or 0."""
    serials = jnp.arange(rows.shape[0], dtype=np.int32) + 1
    return scatter_nd(ctx, jnp.zeros(shape, np.int32), rows, serials, lax.scatter_max)


def _depth(indices: Array, shape: Sequence[Any]) -> int:
    if indices.ndim == 0 or indices.shape[-1] > len(shape):
        raise Unsupported(f"indices of shape {indices.shape} do not fit the shape {shape}.")
    return indices.shape[-1]


def _checked(ctx: Context | None, indices: Array, sizes: Sequence[Any]) -> Array:
    """The coordinates as int32 if that holds every size. One out of range stays so."""
    if indices.dtype.kind not in "iu":
        raise Unsupported(f"indices must be integers, but are {indices.dtype}.")
    indices = indices.astype(np.promote_types(indices.dtype, np.int32))
    if indices.dtype == np.int64 and not any(surely_at_most(INT32_MAX, size) for size in sizes):
        indices = library(indices).clip(indices, -1, INT32_MAX).astype(np.int32)
    if ctx is None:
        return indices
    for k, size in enumerate(sizes):
        column = indices[..., k] if isinstance(size, int) else jnp.asarray(indices[..., k])
        inside = (column >= 0) & at_most(column, size - 1)
        ctx.require(inside, f"an index is out of range for an axis of size {size}.")
    return indices
