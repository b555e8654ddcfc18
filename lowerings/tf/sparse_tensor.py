"""Ops on sparse tensors, which are three operands: coordinates, values and a shape."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import indexing, segments
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.reduction import widened
from lowerings.registry import rule
from lowerings.slicing import as_numbers, equal, require_sizes, sizes_from
from lowerings.types import Array, Padded, Static, TensorType, dimensions

SIZES = TensorType(None, np.dtype(np.int64))


@rule("tf.SparseTensorDenseMatMul")
def sparse_dense_matmul(
    indices: Array,
    values: Array,
    shape: Static,
    b: Array,
    *,
    ctx: Context,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Array:
    if shape.shape != (2,) or b.ndim != 2 or indices.shape != (*values.shape, 2):
        raise Unsupported("it needs two matrices.")
    outer, inner = (1, 0) if adjoint_a else (0, 1)
    sizes = sizes_from(shape, "a_shape")
    values = values.conj() if adjoint_a else values
    b = b.conj().T if adjoint_b else b
    require_sizes(ctx, equal(sizes[inner], b.shape[0]), "the inner sizes of the matrices differ.")
    terms = widened(values)[:, None] * widened(indexing.gather(ctx, b, indices[:, inner], 0))
    zeros = jnp.zeros((sizes[outer], b.shape[1]), terms.dtype)
    return indexing.scatter_nd(ctx, zeros, indices[:, outer, None], terms).astype(b.dtype)


@rule("tf.SparseReshape")
def sparse_reshape(
    indices: Array, shape: Static | Array, new_shape: Static | Array, *, ctx: Context
) -> list[Array]:
    """The new shape is known at trace time if both shapes are."""
    old, new = (as_numbers(s, SIZES) for s in (shape, new_shape))
    if isinstance(shape, np.ndarray) and isinstance(new_shape, np.ndarray):
        total, sizes = math.prod(shape.tolist()), new_shape.tolist()
        rest = math.prod(size for size in sizes if size != -1)
        sizes = [total // (rest if rest != 0 else 1) if size == -1 else size for size in sizes]
        resolved: Array = dimensions(sizes, np.int64)
    else:
        rest = jnp.prod(jnp.where(new == -1, 1, new))
        resolved = jnp.where(new == -1, jnp.prod(old) // jnp.maximum(rest, 1), new)
    result = as_numbers(resolved, SIZES)
    fits = (result.prod() == old.prod()) & (new >= -1).all() & ((new == -1).sum() <= 1)
    ctx.require(fits, "the new shape does not fit the number of elements")
    flat = jnp.sum(indices * _strides(old), 1, keepdims=True)
    return [flat // jnp.maximum(_strides(result), 1) % jnp.maximum(result, 1), resolved]


@rule("tf.SparseFillEmptyRows")
def sparse_fill_empty_rows(
    indices: Array, values: Array, shape: Static, default: Array, *, ctx: Context
) -> list[Array | Padded]:
    """Entries are grouped by row, and keep their order within one."""
    n, count, rows = indices.shape[0], sizes_from(shape, "dense_shape")[0], indices[:, 0]
    ctx.require((rows >= 0) & segments.below(rows, count), "a row is out of range")
    empty = segments.scatter(jnp.ones(n, np.int32), rows, count) == 0
    every_row = lax.iota(np.int64, count)
    fillers = jnp.pad(every_row[:, None], [(0, 0), (0, indices.shape[1] - 1)])
    keys = jnp.concatenate([rows, jnp.where(empty, every_row, np.iinfo(np.int64).max)])
    order = jnp.argsort(keys, stable=True)
    size = jnp.sum(empty, dtype=np.int32) + jnp.asarray(n, np.int32)
    return [
        Padded(jnp.concatenate([indices, fillers])[order], size),
        Padded(jnp.concatenate([values, jnp.broadcast_to(default, (count,))])[order], size),
        empty,
        jnp.argsort(order)[:n].astype(np.int64),
    ]


def _strides(shape: Any) -> Array:
    return lax.cumprod(jnp.append(shape, 1), reverse=True)[1:]
