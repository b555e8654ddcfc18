"""Quantized convolution and matrix product: the sum of (x - zx)(w - zw), plus a bias.

Fast libraries take only signed codes and know nothing of zero points, so unsigned codes are
shifted, padding is the zero point, and the terms that are left go into the bias.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np

from lowerings.context import Target
from lowerings.convolution import accumulator, convolve, group_count, matmul, per_channel
from lowerings.pooling import window_sum
from lowerings.types import Array
from lowerings.window import Window

Requantize: TypeAlias = Callable[[Array, int], Array]
"""Takes the sums and a bound on their magnitude."""


def integer_convolution(
    x: Array,
    x_zero: int,
    w: Array,
    w_zero: int,
    bias: Array | None,
    window: Window,
    target: Target,
    requantize: Requantize,
) -> Array:
    """Layouts are those of `convolve`."""
    (x, x_zero), (w, w_zero) = signed(x, x_zero), signed(w, w_zero)
    if w_zero and group_count(x, w) > 1 and w.shape[-2] == 1:
        w, w_zero = w.astype(np.int16) - np.int16(w_zero), 0
    offset, bound = _offset(x, x_zero, w, w_zero, bias)

    def finish(sums: Array) -> Array:
        return requantize(sums + per_channel(offset, sums), bound)

    if not w_zero:
        return convolve(x, w, window, target, finish, x_zero)
    groups, depth = group_count(x, w), w.shape[-2]
    totals = jnp.sum(x.reshape(*x.shape[:-1], groups, depth), -1, accumulator(x))
    totals = window_sum(totals, window, target, x_zero * depth)
    if groups > 1:
        totals = jnp.repeat(totals, w.shape[-1] // groups, -1)
    return finish(convolve(x, w, window, target, lambda y: y, x_zero) - totals * w_zero)


def integer_matmul(
    x: Array,
    x_zero: int,
    w: Array,
    w_zero: int,
    bias: Array | None,
    target: Target,
    requantize: Requantize,
) -> Array:
    """[..., k] by [k, n]."""
    (x, x_zero), (w, w_zero) = signed(x, x_zero), signed(w, w_zero)
    offset, bound = _offset(x, x_zero, w, w_zero, bias)
    sums: Array = matmul(x, w, target) + offset
    if w_zero:
        sums = sums - jnp.sum(x, -1, sums.dtype, keepdims=True) * w_zero
    return requantize(sums, bound)


def signed(codes: Array, zero_point: int) -> tuple[Array, int]:
    """The same values as int8 or int16."""
    if codes.dtype == np.uint8:
        return (codes ^ np.uint8(128)).astype(np.int8), zero_point - 128
    return (codes.astype(np.int8) if codes.dtype.itemsize == 1 else codes), zero_point


def _offset(x: Array, x_zero: int, w: Array, w_zero: int, bias: Array | None) -> tuple[Any, int]:
    """The part of each channel's sum that does not depend on x, and a bound on the whole sum."""
    wide, depth = accumulator(x), math.prod(w.shape[:-1])
    bias = np.zeros(w.shape[-1], wide) if bias is None else bias.astype(wide).reshape(-1)
    offset = bias
    if x_zero:
        offset = bias - (w.reshape(depth, -1).sum(0, dtype=wide) - depth * w_zero) * x_zero
    if not isinstance(bias, np.ndarray):
        return offset, int(np.iinfo(wide).max)
    x_reach = np.iinfo(x.dtype).max + 1 + abs(x_zero)
    w_reach = (255 if w.dtype == np.int16 else 128) + abs(w_zero)
    return offset, depth * x_reach * w_reach + int(np.abs(bias.astype(np.int64)).max(initial=0))
