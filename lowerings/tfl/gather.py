"""Ops that read or write elements at indices held in a tensor."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from lowerings import indexing
from lowerings.context import Context
from lowerings.registry import rule
from lowerings.slicing import sizes_from
from lowerings.types import Array, Codes, Static

rule("tfl.reverse_sequence", moves=True)(indexing.reverse_sequence)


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
    """LiteRT ignores `validate_indices`."""
    indices = indices.reshape(-1, 1) if indices.ndim < 2 else indices
    return indexing.densify(ctx, indices, sizes_from(shape, "shape"), values, default)
