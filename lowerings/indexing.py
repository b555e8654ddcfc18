"""Reading and writing at run-time indices. An index out of range fails a check on the context."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.slicing import at_most
from lowerings.types import Array


def gather(ctx: Context, x: Array, indices: Array, axis: int, batch_dims: int = 0) -> Array:
    """An index out of range reads the nearest element."""
    axis = normalize_axis_index(axis, x.ndim)
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, indices.ndim) or x.shape[:batch] != indices.shape[:batch]:
        shapes = f"shapes {x.shape} and {indices.shape}"
        raise Unsupported(f"batch_dims={batch_dims} does not fit axis {axis} and the {shapes}.")
    indices = _checked(ctx, indices[..., None], [x.shape[axis]])[..., 0]
    if 0 in x.shape:
        return jnp.zeros(x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :], x.dtype)

    def take(x: Array, indices: Array) -> Array:
        return jnp.take(x, indices, axis - batch, mode="clip")

    mapped: Any = take
    for _ in range(batch):
        mapped = jax.vmap(mapped)
    return mapped(x, indices)


def gather_nd(ctx: Context, x: Array, indices: Array) -> Array:
    """The last axis of `indices` holds coordinates. One out of range reads the nearest element."""
    depth, outer = _depth(indices, x.shape), indices.ndim - 1
    indices = _checked(ctx, indices, x.shape[:depth])
    shape = indices.shape[:-1] + x.shape[depth:]
    if 0 in x.shape:
        return jnp.zeros(shape, x.dtype)
    if depth == 0:
        return jnp.broadcast_to(x, shape)
    indexed = tuple(range(depth))
    numbers = lax.GatherDimensionNumbers(tuple(range(outer, len(shape))), indexed, indexed)
    return lax.gather(x, indices, numbers, (1,) * depth + x.shape[depth:], mode="clip")


def scatter_nd(
    ctx: Context, x: Array, indices: Array, updates: Array, scatter: Any = lax.scatter_add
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


def _depth(indices: Array, shape: Sequence[Any]) -> int:
    if indices.ndim == 0 or indices.shape[-1] > len(shape):
        raise Unsupported(f"indices of shape {indices.shape} do not fit the shape {shape}.")
    return indices.shape[-1]


def _checked(ctx: Context, indices: Array, sizes: Sequence[Any]) -> Array:
    """The coordinates, in a type that can hold any size."""
    if indices.dtype.kind not in "iu":
        raise Unsupported(f"indices must be integers, but are {indices.dtype}.")
    indices = indices.astype(np.promote_types(indices.dtype, np.int32))
    for k, size in enumerate(sizes):
        column = indices[..., k] if isinstance(size, int) else jnp.asarray(indices[..., k])
        inside = (column >= 0) & at_most(column, size - 1)
        ctx.require(inside, f"an index is out of range for an axis of size {size}.")
    return indices
