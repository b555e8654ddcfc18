"""Quantized convolution and matrix product: the sum of (x - zx)(w - zw), plus a bias.

Fast libraries take only signed codes and know nothing of zero points, so unsigned codes are
shifted, padding is the zero point, and the terms that are left go into the bias. A
16-bit operand is taken a byte at a time.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np

from lowerings.context import Target
from lowerings.convolution import convolve, group_count
from lowerings.pooling import window_sum
from lowerings.products import LANES, accumulator, matmul, per_channel, settle
from lowerings.types import Array
from lowerings.window import Window

Requantize: TypeAlias = Callable[[Array, int], Array]
"""Takes the sums and a bound on their magnitude."""

MAX_BYTEWISE_DEPTH = 2**31 // 255**2
"""So many products of centered bytes cannot overflow an int32."""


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
    depth = math.prod(w.shape[:-1])
    depthwise = group_count(x, w) > 1 and w.shape[-2] == 1
    if _goes_bytewise(x, x_zero, depth, target) and not depthwise:
        product = partial(integer_convolution, window=window)
        return _bytewise(product, x, w, w_zero, bias, target, requantize)
    if w_zero and depthwise:
        w, w_zero = w.astype(np.int16) - np.int16(w_zero), 0
    offset, bound = _offset(x, x_zero, w.reshape(depth, w.shape[-1]), w_zero, bias, target)

    def finish(sums: Array) -> Array:
        return requantize(sums + per_channel(offset, sums), bound)

    if not (w_zero and depth):
        return convolve(x, w, window, target, finish, x_zero)
    groups, depth = group_count(x, w), w.shape[-2]
    if target.form == "cpu" and groups == 1 and w.shape[-1] < LANES and isinstance(w, np.ndarray):
        # A second product has the layout of the first, in which `finish` can use whole vectors.
        excess = convolve(x, np.full(w.shape, w_zero, w.dtype), window, target, lambda y: y, x_zero)
        return convolve(x, w, window, target, lambda y: finish(y - excess.reshape(y.shape)), x_zero)
    totals: Array = jnp.sum(x.reshape(*x.shape[:-1], groups, depth), -1, accumulator(x))
    if window.gaps:
        totals = window_sum(window.pad(totals, x_zero * depth), window.unpadded, target)
    else:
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
    transposed: bool = False,
) -> Array:
    """Layouts are those of `matmul`."""
    (x, x_zero), (w, w_zero) = signed(x, x_zero), signed(w, w_zero)
    if _goes_bytewise(x, x_zero, x.shape[-1], target):
        product = partial(integer_matmul, transposed=transposed)
        return _bytewise(product, x, w, w_zero, bias, target, requantize)
    offset, bound = _offset(x, x_zero, w, w_zero, bias, target, transposed)
    sums: Array = matmul(x, w, target, transposed) + offset
    if w_zero:
        sums = sums - jnp.sum(x, -1, sums.dtype, keepdims=True) * w_zero
    return requantize(sums, bound)


def signed(codes: Array, zero_point: int) -> tuple[Array, int]:
    """The same values as int8 or int16."""
    if codes.dtype == np.uint8:
        return (codes ^ np.uint8(128)).astype(np.int8), zero_point - 128
    return (codes if codes.dtype in (np.int8, np.int16) else codes.astype(np.int8)), zero_point


def column_sums(w: Array, target: Target, transposed: bool = False) -> Array:
    """Of `matmul`'s weights, as int32 that broadcasts against a product with them."""
    axis = -1 if transposed else -2
    if w.ndim > 2:
        return w.sum(axis, dtype=np.int32)[..., None, :]
    if target.form == "cpu" and w.dtype == np.int8 and not isinstance(w, np.ndarray):
        # With two rows this goes to the int8 library, which is far faster than a reduction.
        ones = settle(jnp.ones((2, w.shape[axis]), np.int8), target)
        return settle(matmul(ones, w, target, transposed), target)[0]
    return w.sum(axis, dtype=np.int32)


def _goes_bytewise(x: Array, x_zero: int, depth: int, target: Target) -> bool:
    shallow = isinstance(depth, int) and depth <= MAX_BYTEWISE_DEPTH
    return x.dtype == np.int16 and not x_zero and shallow and target.form != "canonical"


def _bytewise(
    product: Callable[..., Array],
    x: Array,
    w: Array,
    w_zero: int,
    bias: Array | None,
    target: Target,
    requantize: Requantize,
) -> Array:
    """A product with 16-bit operands, from the int8 products of their bytes."""
    sums: Any = 0
    for (a, a_zero, a_shift), (b, b_zero, b_shift) in itertools.product(
        _bytes(x, 0), _bytes(w, w_zero)
    ):
        part = product(a, a_zero, b, b_zero, None, target=target, requantize=lambda y, _: y)
        sums = sums + (part.astype(np.int64) << (a_shift + b_shift))
    if bias is not None:
        sums = sums + per_channel(bias.astype(np.int64).reshape(-1), sums)
    return requantize(sums, int(np.iinfo(np.int64).max))


def _bytes(codes: Array, zero_point: int) -> list[tuple[Array, int, int]]:
    """(int8 codes, zero point, left shift) for terms that add up to codes - zero_point."""
    if codes.dtype == np.int8:
        return [(codes, zero_point, 0)]
    high, low = (codes >> 8).astype(np.int8), ((codes & 255) - 128).astype(np.int8)
    return [(high, zero_point >> 8, 8), (low, (zero_point & 255) - 128, 0)]


def _offset(
    x: Array,
    x_zero: int,
    w: Array,
    w_zero: int,
    bias: Array | None,
    target: Target,
    transposed: bool = False,
) -> tuple[Any, int]:
    """The part of each channel's sum that does not depend on x, and a bound on the whole sum."""
    wide, depth = accumulator(x), w.shape[-1 if transposed else -2]
    bias = np.zeros(1, wide) if bias is None else bias.astype(wide).reshape(-1)
    offset = bias
    if x_zero:
        totals = column_sums(w, target, transposed).astype(wide)
        count = depth if isinstance(depth, int) else jnp.asarray(depth, wide)
        offset = per_channel(bias, totals) - (totals - count * w_zero) * x_zero
    if not (isinstance(bias, np.ndarray) and isinstance(depth, int) and x.dtype == np.int8):
        return offset, int(np.iinfo(wide).max)
    x_reach = 128 + abs(x_zero)
    w_reach = (255 if w.dtype == np.int16 else 128) + abs(w_zero)
    return offset, depth * x_reach * w_reach + int(np.abs(bias.astype(np.int64)).max(initial=0))
