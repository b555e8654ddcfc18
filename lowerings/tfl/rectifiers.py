"""ReLU and its relatives: the activations that are made of straight pieces, and hard swish."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from lowerings.errors import Unsupported
from lowerings.exact import clamp, round_away
from lowerings.fixed_point import (
    Multiplier,
    high_multiply,
    multiply,
    rescale,
    shift_left_saturating,
    shift_right_away,
)
from lowerings.registry import rule
from lowerings.tfl.fused import requantize
from lowerings.tfl.tables import map_codes, require_codes, require_float, to_int32
from lowerings.types import Array, QArray, QType, require_storage


def _clamping(op: str, low: float, high: float) -> None:
    @rule(op)
    def relu(x: Array) -> Array:
        require_float(x)
        y = jnp.maximum(x, low)
        return y if high == np.inf else jnp.minimum(y, high)

    @rule(op)
    def relu_quantized(x: QArray, *, out: QType) -> Array:
        require_codes(x, out)
        steps = round_away(np.array([low, high], np.float32) / np.float32(out.scale))
        bounds = to_int32(steps) + np.int32(out.zero_point)
        first = max(int(bounds[0]), out.min)
        last = out.max if high == np.inf else min(int(bounds[1]), out.max)
        if first > last:  # The scale is so fine that a bound has overflowed.
            return jnp.full(x.shape, np.int32(last).astype(out.storage))
        if x.type == out:
            return clamp(x.codes, first, last)
        m = Multiplier.of(x.type.scale / out.scale)
        y = rescale(x.centered(), m, out.zero_point, first, last, 2**x.type.bits)
        return y.astype(out.storage)


_clamping("tfl.relu", 0, np.inf)
_clamping("tfl.relu6", 0, 6)
_clamping("tfl.relu_0_to_1", 0, 1)
_clamping("tfl.relu_n1_to_1", -1, 1)


@rule("tfl.leaky_relu")
def leaky_relu(x: Array, *, alpha: float = 0.0) -> Array:
    require_float(x)
    return jnp.where(x > 0, x, x * alpha)


@rule("tfl.leaky_relu")
def leaky_relu_quantized(x: QArray, *, out: QType, alpha: float = 0.0) -> Array:
    """A negative alpha is applied as its magnitude, and the sign after rounding."""
    above, below = (Multiplier.of(x.type.scale * gain / out.scale) for gain in (1, abs(alpha)))

    def codes(v: Any) -> Array:
        leak = multiply(v, below) * (-1 if alpha < 0 else 1)
        return v.__array_namespace__().where(v >= 0, multiply(v, above), leak) + out.zero_point

    return map_codes(codes, x, out)


@rule("tfl.prelu")
def prelu(x: Array, alpha: Array) -> Array:
    require_float(x)
    _require_fit(alpha.shape, x.shape)
    return jnp.where(x >= 0, x, x * alpha)


@rule("tfl.prelu")
def prelu_quantized(x: QArray, alpha: QArray, *, out: QType) -> Array:
    require_codes(x, out)
    require_storage(alpha.type, np.uint8 if x.type.storage == np.uint8 else np.int8)
    _require_fit(alpha.shape, x.shape)
    v, bound = x.centered(), 2**x.type.bits
    above = requantize(v, x.type.scale / out.scale, out, bound=bound)
    real = x.type.scale * alpha.type.scale / out.scale
    return jnp.where(v >= 0, above, requantize(v * alpha.centered(), real, out, bound=bound << 8))


@rule("tfl.hard_swish")
def hard_swish(x: Array) -> Array:
    require_float(x)
    return x * jnp.clip(x + 3, 0, 6) / 6


@rule("tfl.hard_swish")
def hard_swish_quantized(x: QArray, *, out: QType) -> Array:
    """16-bit fixed point: x on the output's scale, times a gate from 0 at -3 to 1 at 3."""
    require_storage(x.type, np.int8, np.uint8)
    fine = np.float32(x.type.scale) / 128
    gain, gain_exponent = _short_multiplier(fine / np.float32(out.scale))
    slope, slope_exponent = _short_multiplier(fine / np.float32(3 / 32768))
    if gain_exponent > 0:
        raise Unsupported("the input's scale must be less than 128 times the output's.")

    def codes(centered: np.ndarray) -> Array:
        v = centered << 7
        if slope_exponent > 0:
            gate = high_multiply(shift_left_saturating(v, slope_exponent - 1, 16), slope, 16)
            gate = shift_left_saturating(gate, 1, 16)
        else:
            gate = _short_shift(high_multiply(v, slope, 16), -slope_exponent)
        product = ((gate + 2**15) >> 1) * high_multiply(v, gain, 16)
        truncated = np.sign(product) * (np.abs(product) >> 15)
        return (_short_shift(truncated, -gain_exponent) + out.zero_point).astype(np.int16)

    return map_codes(codes, x, out)


def _require_fit(alpha: tuple[int, ...], x: tuple[int, ...]) -> None:
    if jnp.broadcast_shapes(alpha, x) != x:
        raise Unsupported(f"alpha has the shape {alpha}, which would enlarge the input's, {x}.")


def _short_multiplier(real: np.floating) -> tuple[int, int]:
    m = Multiplier.of(real)
    return min((int(m.mantissa) + 2**15) >> 16, 2**15 - 1), int(m.exponent)


def _short_shift(x: Array, bits: int) -> Array:
    """gemmlowp's rounding shift of an int16, whose mask overflows from 16 bits on."""
    return shift_right_away(x, bits) if bits < 16 else np.where(x < 0, -1, 1).astype(np.int32)
