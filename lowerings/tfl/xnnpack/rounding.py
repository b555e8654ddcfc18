"""The roundings of XNNPACK, and of the vector loops in LiteRT's optimized builtin kernels."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.exact import clamp, rounded
from lowerings.fixed_point import Multiplier, high_multiply
from lowerings.integer_product import Requantize
from lowerings.products import per_channel
from lowerings.tfl.fused import BOUNDS, Activation, saturate
from lowerings.types import Array, QType


def scale32(type: QType) -> np.float32:
    return np.float32(type.scale)


def code_range(activation: Activation, out: QType) -> tuple[int, int]:
    """Unlike LiteRT's own kernels, XNNPACK adds the zero point first and rounds ties to even."""
    bounds = np.array(BOUNDS.get(activation, (-np.inf, np.inf)), np.float32)
    low, high = encode(bounds / scale32(out) + np.float32(out.zero_point), out).tolist()
    return low, high


def encode(y: Array, out: QType) -> Array:
    """The nearest code to floats that already include the zero point, ties to even."""
    return clamp(y, out.min, out.max).round().astype(out.storage)


def round_to_codes(y: Array, out: QType, activation: Activation = "NONE") -> Array:
    """Round floats, ties to even, and only then add the zero point."""
    low, high = code_range(activation, out)
    whole = clamp(y, low - out.zero_point, high - out.zero_point).round().astype(np.int32)
    return (whole + np.int32(out.zero_point)).astype(out.storage)


def product(x: Array, factor: Any) -> Array:
    """A float32 product that is rounded before the next op uses it."""
    return rounded(x.astype(np.float32) * factor)


def in_float32(x: QType, weight_scales: Any, out: QType, activation: Activation) -> Requantize:
    """XNNPACK's step from sums of products to codes."""
    real = scale32(x) * weight_scales / scale32(out)
    return lambda sums, bound: round_to_codes(
        sums.astype(np.float32) * per_channel(real, sums), out, activation
    )


def in_fixed_point(
    real: np.ndarray, out: QType, activation: Activation, upwards: Any = True
) -> Requantize:
    """The builtin kernels' step, for int32 sums. `upwards` may have an entry for each channel."""
    m = Multiplier.of(real)

    def rescale(sums: Array, bound: int) -> Array:
        mantissa, exponent, up = (per_channel(np.asarray(v), sums) for v in (*m, upwards))
        y = multiply_up(sums.astype(np.int32), Multiplier(mantissa, exponent), up)
        return saturate(y + np.int32(out.zero_point), out, activation)

    return rescale


def multiply_up(x: Array, m: Multiplier, upwards: Any = True) -> Array:
    """`fixed_point.multiply`, but the second rounding sends ties towards +inf where `upwards`."""
    y, bits = high_multiply(x << np.maximum(m.exponent, 0), m.mantissa), np.maximum(-m.exponent, 0)
    mask = ((1 << bits.astype(np.int64)) - 1).astype(np.int32)
    return (y >> bits) + ((y & mask) > (mask >> 1) + ((y < 0) & ~np.asarray(upwards)))


def is_multiple(size: Any, lanes: int) -> bool:
    """A symbolic size counts only if it is one for every value."""
    return bool(size % lanes == 0)


def by_vectors(lanes: int, whole: Array, leftover: Array, rank: int | None = None) -> Array:
    """What a loop over the last `rank` axes, or all, gives with one formula for whole vectors."""
    shape = whole.shape if rank is None else whole.shape[-rank:]
    size = math.prod(shape)
    if is_multiple(size, lanes):
        return whole
    position = lax.iota(np.int32, size).reshape(shape)
    return jnp.where(position < jnp.asarray(size - size % lanes, np.int32), whole, leftover)
