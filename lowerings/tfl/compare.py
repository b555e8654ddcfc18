"""Comparisons, logic, and the ops that choose by them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from lowerings import shape_arithmetic
from lowerings.errors import Unsupported
from lowerings.fixed_point import Multiplier
from lowerings.registry import rule
from lowerings.tfl.fused import multiply_unchecked
from lowerings.types import Array, Codes, QArray, Static, TensorType

_MOST_BOUNDARIES_TO_COUNT = 32
"""With more, a binary search is faster than comparing with each."""


def _comparison(op: str, test: Callable[..., Array], on_dimensions: Callable[..., Any]) -> None:
    @rule(op)
    def compare(x: Array, y: Array) -> Array:
        return test(x, y)

    @rule(op)
    def compare_dimensions(x: Static | Array, y: Static | Array) -> Array:
        known = isinstance(x, np.ndarray) and isinstance(y, np.ndarray)
        if not (known and np.dtype(object) in (x.dtype, y.dtype)):
            return NotImplemented
        result = on_dimensions(x, y)
        return result if result is NotImplemented else result.astype(bool)

    @rule(op)
    def compare_quantized(x: QArray, y: QArray) -> Array:
        """The four orderings compare int16 codes as they are, whatever the scales."""
        if x.type.bits > (16 if test in (jnp.equal, jnp.not_equal) else 8):
            return test(x.codes, y.codes)
        steps = np.diff(_comparable(QArray(x.type.all_codes(), x.type)))
        if x.type == y.type and np.all(steps > 0):
            return test(x.codes, y.codes)
        return test(_comparable(x), _comparable(y))


_comparison("tfl.equal", jnp.equal, shape_arithmetic.equal)
_comparison("tfl.not_equal", jnp.not_equal, shape_arithmetic.not_equal)
_comparison("tfl.less", jnp.less, shape_arithmetic.less)
_comparison("tfl.less_equal", jnp.less_equal, shape_arithmetic.less_equal)
_comparison("tfl.greater", jnp.greater, shape_arithmetic.greater)
_comparison("tfl.greater_equal", jnp.greater_equal, shape_arithmetic.greater_equal)


def _comparable(x: QArray) -> Array:
    """The real value in whole 256ths, so that finer differences are lost.

    With a scale above 1 the kernel's shift is undefined, and on x86 only the sign is left. With a
    scale of exactly 1 it aborts, so there the true value is used.
    """
    if x.type.scale == 1:
        return x.centered() << 8
    return multiply_unchecked(x.centered() << 8, *Multiplier.of(x.type.scale))


@rule("tfl.logical_and")
def logical_and(x: Array, y: Array) -> Array:
    return jnp.logical_and(x, y)


@rule("tfl.logical_or")
def logical_or(x: Array, y: Array) -> Array:
    return jnp.logical_or(x, y)


@rule("tfl.logical_not")
def logical_not(x: Array) -> Array:
    return jnp.logical_not(x)


@rule("tfl.select", moves=True)
def select(condition: Array, x: Codes, y: Codes, *, out: TensorType) -> Array:
    """A vector of conditions chooses along the first axis, not the last."""
    if condition.ndim == 1 and x.ndim > 1:
        condition = condition.reshape(*condition.shape, *[1] * (x.ndim - 1))
    return select_v2(condition, x, y, out=out)


@rule("tfl.select_v2", moves=True)
def select_v2(condition: Array, x: Codes, y: Codes, *, out: TensorType) -> Array:
    """If every tensor has one element, the result keeps the shape that the file declares."""
    result = jnp.where(condition, x, y)
    declared = [1 if size is None else size for size in out.shape or ()]
    single = result.size == 1 and out.shape is not None and math.prod(declared) == 1
    return result.reshape(declared) if single else result


@rule("tfl.bucketize", "tf.Bucketize")
def bucketize(x: Array, *, boundaries: Sequence[float] = ()) -> Array:
    """How many boundaries x is not below; for NaN, all. Integers are compared as float32."""
    x = x if x.dtype == np.float64 else x.astype(np.float32)
    edges = np.asarray(boundaries, x.dtype)
    if not np.all(edges[:-1] <= edges[1:]):
        raise Unsupported("its boundaries must be sorted.")
    if edges.size > _MOST_BOUNDARIES_TO_COUNT:
        return jnp.searchsorted(edges, x, "right", method="scan_unrolled").astype(np.int32)
    above = ((x < edge).astype(np.int32) for edge in edges)
    return edges.size - sum(above, jnp.zeros(x.shape, np.int32))
