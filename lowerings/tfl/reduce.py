"""Reductions over axes."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings.errors import NeedsValue
from lowerings.fixed_point import Multiplier
from lowerings.registry import rule
from lowerings.tfl.fused import requantize
from lowerings.types import Array, QArray, QType, Static, is_float


@rule("tfl.mean")
def mean(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    """An integer mean is cut towards zero."""
    over = _axes(axes, x.ndim)
    if is_float(x.dtype):
        return jnp.mean(x, over, keepdims=keep_dims)
    total = jnp.sum(x, over, np.int64, keepdims=keep_dims)
    count = jnp.maximum(jnp.asarray(math.prod(x.shape[a] for a in over), np.int64), 1)
    return lax.div(total, count).astype(x.dtype)


@rule("tfl.mean")
def mean_quantized(x: QArray, axes: Static, *, out: QType, keep_dims: bool = False) -> Array:
    """1/n is folded into the multiplier after that is rounded, and is itself rounded down."""
    over = _axes(axes, len(x.shape))
    count = math.prod(x.shape[a] for a in over)
    if not isinstance(count, int):
        raise NeedsValue("a quantized mean needs the sizes of the axes that it averages.")
    total = jnp.sum(x.centered(), over, np.int32, keepdims=keep_dims)
    if count == 0:
        return total.astype(out.storage)
    mantissa, exponent = map(int, Multiplier.of(x.type.scale / out.scale))
    spare = min(count.bit_length() - 1, 32, 31 + exponent)
    folded = np.array((mantissa << spare) // count, np.int32), np.array(exponent - spare, np.int32)
    return requantize(total, Multiplier(*folded), out)


def _axes(axes: np.ndarray, rank: int) -> tuple[int, ...]:
    """An axis may be named twice, and a scalar takes any."""
    return tuple(sorted({normalize_axis_index(a, rank) for a in axes.flat})) if rank else ()
