"""Matrix products. 16-bit floats are summed in float32, and integers wrap."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Target
from lowerings.errors import Unsupported
from lowerings.products import accumulator, matmul
from lowerings.registry import rule
from lowerings.types import Array, TensorType


@rule("tf.MatMul")
def mat_mul(
    a: Array,
    b: Array,
    *,
    ctx: Context,
    transpose_a: bool = False,
    transpose_b: bool = False,
    grad_a: bool = False,
    grad_b: bool = False,
) -> Array:
    return matrix_product(a, b, transpose_a, transpose_b, ctx.target).astype(a.dtype)


@rule("tf.SparseMatMul")
def sparse_mat_mul(
    a: Array,
    b: Array,
    *,
    ctx: Context,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
) -> Array:
    """The operands are dense, with a hint that they hold many zeros."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    return matrix_product(a, b, transpose_a, transpose_b, ctx.target)


@rule("tf.BatchMatMul", "tf.BatchMatMulV2", "tf.BatchMatMulV3")
def batch_mat_mul(
    x: Array,
    y: Array,
    *,
    ctx: Context,
    out: TensorType,
    adj_x: bool = False,
    adj_y: bool = False,
    grad_x: bool = False,
    grad_y: bool = False,
) -> Array:
    """The adjoint also conjugates."""
    if min(x.ndim, y.ndim) < 2:
        raise Unsupported(f"it takes matrices, but has {list(x.shape)} and {list(y.shape)}.")
    if not x.dtype == y.dtype == np.int8:
        x, y = (z if z.dtype == out.dtype else z.astype(out.dtype) for z in (x, y))
    if out.dtype.kind == "c":
        x, y = x.conj() if adj_x else x, y.conj() if adj_y else y
    return matmul(x.swapaxes(-1, -2) if adj_x else x, y, ctx.target, adj_y).astype(out.dtype)


@rule("tf.Einsum")
def einsum(*inputs: Array, ctx: Context, equation: str) -> Array:
    """A label that the result repeats spreads the values along that diagonal."""
    sources, _, result = equation.replace(" ", "").partition("->")
    labels = result.replace("...", ".")
    distinct = "".join(dict.fromkeys(labels))
    y = jnp.einsum(
        f"{sources}->{distinct.replace('.', '...')}",
        *inputs,
        precision=ctx.target.dot_precision,
        preferred_element_type=accumulator(inputs[0]),
    ).astype(inputs[0].dtype)
    if distinct == labels:
        return y
    unnamed = [f".{k}" for k in range(y.ndim - len(distinct) + 1)]
    have, wanted = (
        [axis for label in side for axis in (unnamed if label == "." else [label])]
        for side in (distinct, labels)
    )
    shape = [y.shape[have.index(axis)] for axis in wanted]
    y = lax.broadcast_in_dim(y, shape, [*map(wanted.index, have)])
    for k, axis in enumerate(wanted):
        if (first := wanted.index(axis)) != k:
            rows, columns = (lax.broadcasted_iota(np.int32, shape, j) for j in (first, k))
            y = jnp.where(rows == columns, y, 0)
    return y


def matrix_product(
    a: Array, b: Array, transpose_a: bool, transpose_b: bool, target: Target
) -> Array:
    """In `accumulator(a)`."""
    if (a.ndim, b.ndim) != (2, 2):
        raise Unsupported(f"it takes matrices, but has {list(a.shape)} and {list(b.shape)}.")
    return matmul(a.T if transpose_a else a, b, target, transpose_b)
