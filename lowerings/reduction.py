"""What the dialects' reductions and running totals have in common."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings.types import Array


def reduced_axes(axes: np.ndarray, rank: int) -> tuple[int, ...]:
    """An axis may be named twice, and a scalar takes any."""
    return tuple(sorted({normalize_axis_index(a, rank) for a in axes.flat})) if rank else ()


def on_dimensions(op: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """The `symbolic` form of a reduction by `op`."""

    def symbolic(x: np.ndarray, axes: np.ndarray, keep_dims: bool = False) -> Any:
        fold = np.frompyfunc(op, 2, 1)
        over = reduced_axes(axes, x.ndim)
        for axis in over:
            x = fold.reduce(x, axis, keepdims=True)
        return x if keep_dims else x.squeeze(over)

    return symbolic


def integer_mean(x: Array, over: tuple[int, ...], keep_dims: bool) -> Array:
    """Summed in 64 bits and cut towards zero. The mean of nothing is 0."""
    wide = np.uint64 if x.dtype == np.uint64 else np.int64
    total = jnp.sum(x, over, wide, keepdims=keep_dims)
    count = jnp.maximum(jnp.asarray(math.prod(x.shape[a] for a in over), wide), 1)
    return lax.div(total, count).astype(x.dtype)


def delayed(x: Array, axis: int, first: Any, reverse: bool) -> Array:
    """Moved on by one place, which makes a running total exclusive."""
    if x.size == 0:
        return x
    widths = [(0, 0, 0)] * x.ndim
    widths[axis] = (-1, 1, 0) if reverse else (1, -1, 0)
    return lax.pad(x, np.asarray(first, x.dtype), widths)


def widened(x: Array) -> Array:
    """16-bit floats as float32, to accumulate in."""
    return x.astype(np.float32) if x.dtype in (np.float16, jnp.bfloat16) else x


def extremes(dtype: Any, finite: bool = False) -> tuple[Any, Any]:
    """The lowest and the highest value of a type of real numbers."""
    if not jnp.issubdtype(dtype, jnp.floating):
        return dtype.type(jnp.iinfo(dtype).min), dtype.type(jnp.iinfo(dtype).max)
    highest = jnp.finfo(dtype).max if finite else dtype.type(np.inf)
    return -highest, highest
