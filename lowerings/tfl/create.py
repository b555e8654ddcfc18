"""Ops that make a tensor from sizes and a few values, or that give a tensor's sizes."""

from __future__ import annotations

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import max_dim, min_dim
from jax.export import is_symbolic_dim
from numpy.lib.array_utils import normalize_axis_index

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.slicing import at_most, number, sizes_from, steps_within
from lowerings.types import Array, Codes, Static, TensorType, dimensions, is_float


@rule("tfl.shape")
def shape(x: Codes, *, out: TensorType) -> Array:
    return dimensions(x.shape, out.dtype)


@rule("tfl.rank")
def rank(x: Codes) -> Array:
    return np.array(x.ndim, np.int32)


def _broadcast_dimensions(a: np.ndarray, b: np.ndarray) -> Any:
    """A symbolic size is never 0, so of two that broadcast the larger is the answer."""
    sizes = []
    for m, n in itertools.zip_longest(a[::-1], b[::-1], fillvalue=1):
        fixed = {size for size in (m, n) if not is_symbolic_dim(size) and size != 1}
        if len(fixed) > 1:
            return NotImplemented
        sizes.append(fixed.pop() if fixed else max_dim(m, n))
    return sizes[::-1]


@rule("tfl.broadcast_args", symbolic=_broadcast_dimensions)
def broadcast_args(a: Array, b: Array, *, ctx: Context) -> Array:
    length = max(a.size, b.size)
    a, b = (jnp.concatenate([np.ones(length - s.size, s.dtype), s]) for s in (a, b))
    ctx.require((a == b) | (a == 1) | (b == 1), "the shapes do not broadcast.")
    return jnp.where(a == 1, b, a)


@rule("tfl.fill", moves=True)
def fill(dims: Static, value: Codes) -> Array:
    return lax.broadcast(value.reshape(()), sizes_from(dims, "dims"))


@rule("tfl.zeros_like")
def zeros_like(x: Codes) -> Array:
    return jnp.zeros(x.shape, x.dtype)


@rule("tfl.range")
def range_of(
    start: Static, limit: Static, delta: Static, *, out: TensorType, ctx: Context
) -> Array:
    """Floats are a running sum, so their rounding errors add up."""
    first, last, step = start.item(), limit.item(), delta.item()
    if is_symbolic_dim(step):
        raise Unsupported("`delta` depends on a dynamic dimension. Fix that with shapes=.")
    ok = at_most(first, last) if step > 0 else step < 0 and at_most(last, first)
    ctx.require(ok, f"steps of {step} do not lead from {first} to {last}.")
    if ok is False:
        return np.zeros(0, out.dtype)
    if is_float(out.dtype):
        terms = np.full(math.ceil(abs((limit - start) / delta)), delta)
        terms[:1] = start
        return np.cumsum(terms, dtype=out.dtype)
    if not (is_symbolic_dim(first) or is_symbolic_dim(last)):
        return np.arange(steps_within(last - first, step), dtype=out.dtype) * step + first
    steps = jnp.arange(steps_within(last - first, step), dtype=out.dtype) * step
    return (steps + number(first, steps)).astype(out.dtype)


@rule("tfl.one_hot")
def one_hot(indices: Array, depth: Static, on: Codes, off: Codes, *, axis: int = 0) -> Array:
    """An index out of range turns nothing on. Only its low 32 bits count."""
    at = normalize_axis_index(axis, indices.ndim + 1)
    sizes = *indices.shape[:at], *sizes_from(depth.reshape(1), "depth"), *indices.shape[at:]
    hot = lax.broadcasted_iota(np.int32, sizes, at) == jnp.expand_dims(indices.astype(np.int32), at)
    return jnp.where(hot, on.reshape(()), off.reshape(()))


@rule("tfl.matrix_diag")
def matrix_diag(diagonal: Codes) -> Array:
    """Off the diagonal even a quantized tensor gets the code 0."""
    zeros = jnp.zeros((*diagonal.shape, diagonal.shape[-1]), diagonal.dtype)
    return matrix_set_diag(zeros, diagonal)


@rule("tfl.matrix_set_diag")
def matrix_set_diag(x: Codes, diagonal: Codes) -> Array:
    *batch, rows, columns = x.shape
    diagonal = diagonal.reshape(*batch, min_dim(rows, columns))
    missing = [(0, 0, 0)] * len(batch) + [(0, rows - diagonal.shape[-1], 0)]
    by_row = lax.pad(diagonal, np.zeros((), x.dtype), missing)[..., None]
    return jnp.where(jnp.eye(rows, columns, dtype=bool), by_row, x)
