"""Ops that read or write elements at indices held in a tensor."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import indexing
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.slicing import sizes_from
from lowerings.types import Array, Codes, Static, is_float

Policy: TypeAlias = Literal["", "DEFAULT", "ERROR", "IGNORE"]
"""What an index out of range does. On the CPU, all but IGNORE raise."""


@rule("tf.Gather", moves=True)
def gather(x: Codes, indices: Array, *, validate_indices: bool = True, ctx: Context) -> Array:
    return gather_v2(x, indices, np.array(0), ctx=ctx)


@rule("tf.GatherV2", moves=True)
def gather_v2(
    x: Codes, indices: Array, axis: Static, *, batch_dims: int = 0, ctx: Context
) -> Array:
    """The indices of an empty result are not checked."""
    effects = ctx.effects
    y = indexing.gather(ctx, x, indices, axis.item(), batch_dims)
    if 0 in y.shape:
        ctx.effects = effects
    return y


@rule("tf.GatherNd", moves=True)
def gather_nd(x: Codes, indices: Array, *, bad_indices_policy: Policy = "", ctx: Context) -> Array:
    if bad_indices_policy == "IGNORE":
        return NotImplemented
    return indexing.gather_nd(ctx, x, indices)


@rule("tf.GatherNd")
def gather_nd_or_zero(x: Array, indices: Array, *, bad_indices_policy: Policy = "") -> Array:
    if bad_indices_policy != "IGNORE":
        return NotImplemented
    return indexing.gather_nd(None, x, indices)


@rule("tf.ScatterNd")
def scatter_nd(
    indices: Array, updates: Array, shape: Static, *, bad_indices_policy: Policy = "", ctx: Context
) -> Array:
    zeros = jnp.zeros(sizes_from(shape, "shape"), updates.dtype)
    return scatter_add(zeros, indices, updates, bad_indices_policy=bad_indices_policy, ctx=ctx)


@rule("tf.TensorScatterUpdate", moves=True)
def scatter_update(
    x: Codes, indices: Array, updates: Codes, *, bad_indices_policy: Policy = "", ctx: Context
) -> Array:
    return _scatter(ctx, x, indices, updates, indexing.scatter_in_order, bad_indices_policy)


@rule("tf.TensorScatterAdd", "tf.ScatterNdNonAliasingAdd")
def scatter_add(
    x: Array, indices: Array, updates: Array, *, bad_indices_policy: Policy = "", ctx: Context
) -> Array:
    add = lax.scatter_max if x.dtype == bool else lax.scatter_add
    return _scatter(ctx, x, indices, updates, add, bad_indices_policy)


@rule("tf.TensorScatterSub")
def scatter_sub(
    x: Array, indices: Array, updates: Array, *, bad_indices_policy: Policy = "", ctx: Context
) -> Array:
    return _scatter(ctx, x, indices, updates, lax.scatter_sub, bad_indices_policy)


@rule("tf.TensorScatterMin")
def scatter_min(
    x: Array, indices: Array, updates: Array, *, bad_indices_policy: Policy = "", ctx: Context
) -> Array:
    """A NaN in `x` stays, and one among the updates is ignored."""
    updates = _without_nan(updates, np.inf)
    return _scatter(ctx, x, indices, updates, lax.scatter_min, bad_indices_policy)


@rule("tf.TensorScatterMax")
def scatter_max(
    x: Array, indices: Array, updates: Array, *, bad_indices_policy: Policy = "", ctx: Context
) -> Array:
    updates = _without_nan(updates, -np.inf)
    return _scatter(ctx, x, indices, updates, lax.scatter_max, bad_indices_policy)


@rule("tf.InplaceUpdate")
def inplace_update(x: Array, rows: Array, values: Array, *, ctx: Context) -> Array:
    return scatter_update(x, _wrapped(rows, x), values, ctx=ctx)


@rule("tf.InplaceAdd")
def inplace_add(x: Array, rows: Array, values: Array, *, ctx: Context) -> Array:
    return scatter_add(x, _wrapped(rows, x), values, ctx=ctx)


@rule("tf.InplaceSub")
def inplace_sub(x: Array, rows: Array, values: Array, *, ctx: Context) -> Array:
    return scatter_sub(x, _wrapped(rows, x), values, ctx=ctx)


@rule("tf.ReverseSequence", moves=True)
def reverse_sequence(
    x: Codes, lengths: Array, *, seq_dim: int, batch_dim: int = 0, ctx: Context
) -> Array:
    ctx.require(lengths >= 0, "a length is negative.")
    return indexing.reverse_sequence(x, lengths, seq_dim=seq_dim, batch_dim=batch_dim, ctx=ctx)


@rule("tf.SparseToDense")
def sparse_to_dense(
    indices: Array,
    shape: Static,
    values: Array,
    default: Array,
    *,
    validate_indices: bool = True,
    ctx: Context,
) -> Array:
    if indices.ndim < 2:
        indices = indices.reshape(-1, 1)
    if validate_indices:
        rising: Any = False
        for column in reversed(range(indices.shape[1])):
            earlier, later = indices[:-1, column], indices[1:, column]
            rising = (earlier < later) | ((earlier == later) & rising)
        ctx.require(rising, "the indices are repeated or out of order.")
    return indexing.densify(ctx, indices, sizes_from(shape, "shape"), values, default)


def _scatter(
    ctx: Context, x: Array, indices: Array, updates: Array, scatter: Any, policy: Policy
) -> Array:
    """A vector of one index may name a row. TensorFlow ignores the rest of a longer one."""
    if indices.shape == (1,) and updates.shape == (1, *x.shape[1:]):
        indices = indices[:, None]
    return indexing.scatter_nd(None if policy == "IGNORE" else ctx, x, indices, updates, scatter)


def _without_nan(x: Array, neutral: float) -> Array:
    return jnp.where(jnp.isnan(x), neutral, x) if is_float(x.dtype) else x


def _wrapped(rows: Array, x: Array) -> Array:
    """The in-place ops take any integer modulo the number of rows."""
    if rows.ndim != 1 or x.ndim == 0:
        raise Unsupported("it needs a vector of rows, and a tensor that has rows.")
    return jnp.mod(rows, jnp.asarray(x.shape[0], rows.dtype))[:, None]
