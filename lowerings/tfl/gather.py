"""Ops that read or write elements at indices held in a tensor."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import indexing
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.slicing import at_most, sizes_from
from lowerings.types import Array, Codes, Static


@rule("tfl.gather", moves=True)
def gather(x: Codes, indices: Array, *, axis: int = 0, batch_dims: int = 0, ctx: Context) -> Array:
    return indexing.gather(ctx, x, indices, axis, batch_dims)


@rule("tfl.gather_nd", moves=True)
def gather_nd(x: Codes, indices: Array, *, ctx: Context) -> Array:
    return indexing.gather_nd(ctx, x, indices)


@rule("tfl.scatter_nd")
def scatter_nd(indices: Array, updates: Codes, shape: Static, *, ctx: Context) -> Array:
    """Updates to one place add up. Codes too start from 0 and are added as they are."""
    zeros = jnp.zeros(sizes_from(shape, "shape"), updates.dtype)
    scatter = lax.scatter_max if updates.dtype == bool else lax.scatter_add
    return indexing.scatter_nd(ctx, zeros, indices, updates, scatter)


@rule("tfl.sparse_to_dense")
def sparse_to_dense(
    indices: Array,
    shape: Static,
    values: Codes,
    default: Codes,
    *,
    validate_indices: bool = False,
    ctx: Context,
) -> Array:
    """The last value for a place wins, which XLA's plain scatter does not promise.

    LiteRT ignores `validate_indices`.
    """
    if indices.ndim < 2:
        indices = indices.reshape(-1, 1)
    count = indices.shape[0]
    nobody = jnp.zeros(sizes_from(shape, "shape"), np.int32)
    serials = jnp.arange(count, dtype=np.int32) + 1
    winners = indexing.scatter_nd(ctx, nobody, indices, serials, lax.scatter_max)
    choices = jnp.concatenate([default.reshape(1), jnp.broadcast_to(values, (count,))])
    return jnp.take(choices, winners, mode="clip")


@rule("tfl.reverse_sequence", moves=True)
def reverse_sequence(
    x: Codes, lengths: Array, *, seq_dim: int = 0, batch_dim: int = 0, ctx: Context
) -> Array:
    """A negative length reverses nothing."""
    if seq_dim == batch_dim or not (0 <= seq_dim < x.ndim and 0 <= batch_dim < x.ndim):
        raise Unsupported(f"seq_dim and batch_dim must be two of the {x.ndim} axes.")
    if lengths.shape != (x.shape[batch_dim],):
        raise Unsupported(f"it needs {x.shape[batch_dim]} lengths, but has {lengths.shape}.")
    size, lengths = x.shape[seq_dim], jnp.asarray(lengths)
    ctx.require(at_most(lengths, size), f"a length is out of range for an axis of size {size}.")
    if 0 in x.shape:
        return x
    positions, ends = jnp.arange(size, dtype=lengths.dtype), lengths[:, None]
    sources = jnp.where(positions < ends, ends - 1 - positions, positions)
    leading = jnp.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    return jnp.moveaxis(indexing.gather(ctx, leading, sources, 1, 1), (0, 1), (batch_dim, seq_dim))
