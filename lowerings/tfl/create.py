"""Ops that make a tensor from sizes and a few values, or that give a tensor's sizes."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax.core import min_dim

from lowerings import diagonals, ranges, shaping
from lowerings.context import Context
from lowerings.registry import rule
from lowerings.types import Array, Codes, Static, TensorType, is_float

rule("tfl.shape")(shaping.shape)
rule("tfl.rank")(shaping.rank)
rule("tfl.broadcast_args", symbolic=shaping.broadcast_dimensions)(shaping.broadcast_args)
rule("tfl.fill", moves=True)(shaping.fill)


@rule("tfl.zeros_like")
def zeros_like(x: Codes) -> Array:
    return jnp.zeros(x.shape, x.dtype)


@rule("tfl.range")
def range_of(
    start: Static, limit: Static, delta: Static, *, out: TensorType, ctx: Context
) -> Array:
    """Floats are a running sum, so their rounding errors add up."""
    count = ranges.length(ctx, start, limit, delta)
    if not is_float(out.dtype):
        return ranges.integers(start.item(), count, delta.item(), out.dtype)
    terms = np.full(count, delta)
    terms[:1] = start
    return np.cumsum(terms, dtype=out.dtype)


@rule("tfl.one_hot")
def one_hot(indices: Array, depth: Static, on: Codes, off: Codes, *, axis: int = 0) -> Array:
    """Only the low 32 bits of an index count."""
    return shaping.one_hot(indices.astype(np.int32), depth, on, off, axis)


@rule("tfl.matrix_diag")
def matrix_diag(diagonal: Codes) -> Array:
    """Off the diagonal even a quantized tensor gets the code 0."""
    zeros = jnp.zeros((*diagonal.shape, diagonal.shape[-1]), diagonal.dtype)
    return matrix_set_diag(zeros, diagonal)


@rule("tfl.matrix_set_diag")
def matrix_set_diag(x: Codes, diagonal: Codes) -> Array:
    *batch, rows, columns = x.shape
    return diagonals.put_one(x, diagonal.reshape(*batch, min_dim(rows, columns)), 0)
