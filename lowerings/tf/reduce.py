"""Reductions over axes, and running totals along one.

16-bit floats accumulate in float32, where some of TensorFlow's kernels round at every step.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings import exact
from lowerings.errors import Unsupported
from lowerings.reduction import (
    delayed,
    extremes,
    integer_mean,
    on_dimensions,
    reduced_axes,
    widened,
)
from lowerings.registry import rule
from lowerings.slicing import surely_at_most
from lowerings.types import Array, Static, is_float


@rule("tf.Sum", symbolic=on_dimensions(operator.add))
def reduce_sum(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    return _accumulated("sum", x, axes, keep_dims)


@rule("tf.Prod", symbolic=on_dimensions(operator.mul))
def reduce_prod(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    return _accumulated("prod", x, axes, keep_dims)


@rule("tf.Mean")
@np.errstate(all="ignore")
def mean(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    """The mean of nothing is NaN for real floats, and 0 for other types."""
    over = _axes(axes, x)
    if jnp.issubdtype(x.dtype, jnp.integer):
        return integer_mean(x, over, keep_dims)
    total = _reduced("sum", widened(x), axes, keep_dims)
    count = math.prod(x.shape[a] for a in over)
    if not is_float(x.dtype):
        return total / jnp.asarray(jax.core.max_dim(count, 1), x.dtype)
    divide = operator.truediv if isinstance(x, np.ndarray) else exact.divide
    return divide(total, count).astype(x.dtype)


@rule("tf.Max", symbolic=on_dimensions(jax.core.max_dim))
def reduce_max(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    """NaN wins."""
    start = None if surely_at_most(1, x.size) else extremes(x.dtype)[0]
    return _with_nans(_reduced("max", x, axes, keep_dims, initial=start), x, axes, keep_dims)


@rule("tf.Min", symbolic=on_dimensions(jax.core.min_dim))
def reduce_min(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    start = None if surely_at_most(1, x.size) else extremes(x.dtype)[1]
    return _with_nans(_reduced("min", x, axes, keep_dims, initial=start), x, axes, keep_dims)


def _with_nans(extreme: Array, x: Array, axes: Static, keep_dims: bool) -> Array:
    """Before jax 0.12, the CPU's library for long reductions drops them."""
    if jax.__version_info__ >= (0, 12) or isinstance(x, np.ndarray) or not is_float(x.dtype):
        return extreme
    return jnp.where(_reduced("any", jnp.isnan(x), axes, keep_dims), np.nan, extreme)


@rule("tf.All")
def reduce_all(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    return _reduced("all", x, axes, keep_dims)


@rule("tf.Any")
def reduce_any(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    return _reduced("any", x, axes, keep_dims)


@rule("tf.EuclideanNorm")
def euclidean_norm(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    """The gradient at 0 is 0. Integers wrap around before the root is taken."""
    wide = widened(jnp.asarray(x))
    total = reduce_sum(jnp.real(wide * jnp.conj(wide)), axes, keep_dims=keep_dims)
    total = total if is_float(total.dtype) else total.astype(np.float64)
    return jnp.where(total == 0, 0, jnp.sqrt(jnp.where(total == 0, 1, total))).astype(x.dtype)


@rule("tf.Cumsum")
def cumsum(x: Array, axis: Static, *, exclusive: bool = False, reverse: bool = False) -> Array:
    return _running(lax.cumsum, 0, x, axis, exclusive, reverse)


@rule("tf.Cumprod")
def cumprod(x: Array, axis: Static, *, exclusive: bool = False, reverse: bool = False) -> Array:
    return _running(lax.cumprod, 1, x, axis, exclusive, reverse)


@rule("tf.CumulativeLogsumexp")
def cumulative_logsumexp(
    x: Array, axis: Static, *, exclusive: bool = False, reverse: bool = False
) -> Array:
    def scan(x: Array, along: int, reverse: bool) -> Array:
        # Two terms of -inf would make the gradient NaN.
        masked = x == -np.inf
        y = lax.cumlogsumexp(jnp.where(masked, jnp.finfo(x.dtype).min, x), along, reverse)
        return jnp.where(lax.cummin(masked.astype(np.int32), along, reverse), -np.inf, y)

    return _running(scan, -np.inf, x, axis, exclusive, reverse)


@np.errstate(all="ignore")
def _reduced(method: str, x: Array, axes: Static, keep_dims: bool, **options: Any) -> Array:
    """By the array's own method, so that known values stay in NumPy."""
    return getattr(x, method)(_axes(axes, x), keepdims=keep_dims, **options)


@np.errstate(all="ignore")
def _accumulated(method: str, x: Array, axes: Static, keep_dims: bool) -> Array:
    wide = widened(x)
    return _reduced(method, wide, axes, keep_dims, dtype=wide.dtype).astype(x.dtype)


def _running(
    scan: Callable[..., Array], start: Any, x: Array, axis: Static, exclusive: bool, reverse: bool
) -> Array:
    along = normalize_axis_index(axis.item(), x.ndim)
    terms = delayed(x, along, start, reverse) if exclusive else x
    return scan(jnp.asarray(widened(terms)), along, reverse).astype(x.dtype)


def _axes(axes: np.ndarray, x: Array) -> tuple[int, ...]:
    over = reduced_axes(axes, x.ndim)
    if len(over) != axes.size:
        raise Unsupported(f"{axes.tolist()} are not distinct axes of {list(x.shape)}.")
    return over
