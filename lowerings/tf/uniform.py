"""The UniformQuantize family, whose scales and zero points are operands. Ties round upwards."""

from __future__ import annotations

import numpy as np

from lowerings.errors import Unsupported
from lowerings.fixed_point import INT32_MAX, Multiplier
from lowerings.host import library
from lowerings.registry import rule
from lowerings.stepwise import clip, fixed, over, quietly, step
from lowerings.tf.quantize import along
from lowerings.types import Array, Static, TensorType

_INT32 = -INT32_MAX - 1, INT32_MAX


@rule("tf.UniformQuantize")
@quietly
def uniform_quantize(
    x: Array,
    scales: Array,
    zero_points: Array,
    *,
    out: TensorType,
    quantization_axis: int = -1,
    quantization_min_val: int,
    quantization_max_val: int,
) -> Array:
    scales, zero_points = along(x, quantization_axis, scales, zero_points)
    codes = to_codes(x, over(1, scales), zero_points, quantization_min_val, quantization_max_val)
    return codes.astype(out.dtype)


@rule("tf.UniformDequantize")
def uniform_dequantize(
    codes: Array,
    scales: Array,
    zero_points: Array,
    *,
    quantization_axis: int = -1,
    quantization_min_val: int,
    quantization_max_val: int,
) -> Array:
    scales, zero_points = along(codes, quantization_axis, scales, zero_points)
    return (codes.astype(np.int32) - zero_points).astype(np.float32) * scales


@rule("tf.UniformRequantize")
def uniform_requantize(
    codes: Array,
    scales: Static,
    zero_points: Array,
    output_scales: Static,
    output_zero_points: Array,
    *,
    out: TensorType,
    input_quantization_axis: int = -1,
    input_quantization_min_val: int,
    input_quantization_max_val: int,
    output_quantization_axis: int = -1,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Array:
    old, old_zero = along(codes, input_quantization_axis, scales, zero_points)
    new, zero = along(codes, output_quantization_axis, output_scales, output_zero_points)
    y = rescale(codes.astype(np.int32) - old_zero, old, new) + zero
    return clip(y, output_quantization_min_val, output_quantization_max_val).astype(out.dtype)


@rule("tf.UniformQuantizedAdd")
def uniform_quantized_add(
    x: Array,
    y: Array,
    x_scales: Static,
    x_zero_points: Array,
    y_scales: Static,
    y_zero_points: Array,
    scales: Static,
    zero_points: Array,
    *,
    lhs_quantization_axis: int = -1,
    lhs_quantization_min_val: int,
    lhs_quantization_max_val: int,
    rhs_quantization_axis: int = -1,
    rhs_quantization_min_val: int,
    rhs_quantization_max_val: int,
    output_quantization_axis: int = -1,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Array:
    """Each operand is rounded to the result's scale before the sum."""
    x_scale, x_zero = along(x, lhs_quantization_axis, x_scales, x_zero_points)
    y_scale, y_zero = along(y, rhs_quantization_axis, y_scales, y_zero_points)
    whole = library(x, y).broadcast_arrays(x, y)[0]
    scale, zero = along(whole, output_quantization_axis, scales, zero_points)
    total = rescale(x - x_zero, x_scale, scale) + rescale(y - y_zero, y_scale, scale) + zero
    return clip(total, output_quantization_min_val, output_quantization_max_val)


@rule("tf.UniformQuantizedClipByValue")
def uniform_quantized_clip_by_value(
    codes: Array,
    low: Array,
    high: Array,
    scales: Array,
    zero_points: Array,
    *,
    quantization_axis: int = -1,
    quantization_min_val: int,
    quantization_max_val: int,
) -> Array:
    xp = library(codes, low, high)
    return xp.minimum(xp.maximum(codes, low), high)


@quietly
def to_codes(x: Array, inverse: Array, zero_point: Array, low: int, high: int) -> Array:
    """As int32. What is beyond that type saturates, where TensorFlow's result is undefined."""
    place = step(fixed(x * inverse)) + 0.5
    whole = clip(library(place).floor(place), -(2.0**31), 2.0**31 - 128).astype(np.int32)
    below, above = (library(zero_point).maximum(sign * zero_point, 0) for sign in (-1, 1))
    return clip(clip(whole, _INT32[0] + below, _INT32[1] - above) + zero_point, low, high)


@quietly
def rescale(x: Array, old: Array, new: Array) -> Array:
    """x * old / new in fixed point, rounded once and saturated to int32."""
    ratio = np.asarray(old, np.float64) / np.asarray(new)
    if not np.all(np.isfinite(ratio) & (ratio > 0)):
        raise Unsupported("the scales must be positive and finite.")
    if np.all(ratio == 1) and ratio.ndim == 0:
        return x
    mantissa, exponent = Multiplier.of(np.minimum(ratio, INT32_MAX / 2))
    bits = 31 - exponent.astype(np.int64)
    y = (x.astype(np.int64) * mantissa.astype(np.int64) + (1 << (bits - 1))) >> bits
    return clip(y, *_INT32).astype(np.int32)
