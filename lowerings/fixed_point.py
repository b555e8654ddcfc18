"""Fixed-point arithmetic on int32, with the roundings of gemmlowp that LiteRT inherits.

Qm.n means m integer bits and n fraction bits. Every function gives NumPy for NumPy, so one
formula serves both for a table on the host and for the device.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.exact import clamp, round_away
from lowerings.types import Array

INT32_MAX = 2**31 - 1


class Multiplier(NamedTuple):
    """mantissa * 2^(exponent - 31): scalars, or one entry for each channel."""

    mantissa: np.ndarray
    exponent: np.ndarray

    @classmethod
    def of(cls, real: Any) -> Multiplier:
        """The nearest with a mantissa in [2^30, 2^31); zero for a real below 2^-32."""
        fraction, exponent = np.frexp(np.asarray(real, np.float64))
        mantissa = round_away(fraction * 2.0**31)
        carried = mantissa == 2.0**31
        mantissa, exponent = np.where(carried, 2.0**30, mantissa), exponent + carried
        kept = exponent >= -31
        return cls(np.asarray(mantissa * kept, np.int32), np.asarray(exponent * kept, np.int32))


def high_multiply(a: Array, b: Any) -> Array:
    """a * b / 2^31, ties towards +inf. The factors must not both be -2^31."""
    b = np.int64(b) if isinstance(b, int) else b.astype(np.int64)
    return ((a.astype(np.int64) * b + 2**30) >> 31).astype(np.int32)


def shift_right_away(x: Array, bits: Any) -> Array:
    """x / 2^bits, ties away from zero, for 0 <= bits <= 31."""
    bits = np.int32(bits) if isinstance(bits, int) else bits
    mask = ((np.uint32(1) << bits.astype(np.uint32)) - np.uint32(1)).astype(np.int32)
    return (x >> bits) + ((x & mask) > (mask >> 1) + (x < 0)).astype(np.int32)


def shift_left_saturating(x: Array, bits: int) -> Array:
    return clamp(x.astype(np.int64) << bits, -INT32_MAX - 1, INT32_MAX).astype(np.int32)


def multiply(x: Array, m: Multiplier) -> Array:
    """x * m, rounded twice: once to take the product's high half, then to apply the exponent."""
    if (m.exponent > 0).any():
        x = x << np.maximum(m.exponent, 0)
    x = high_multiply(x, m.mantissa)
    return shift_right_away(x, np.maximum(-m.exponent, 0)) if (m.exponent < 0).any() else x


def rescale(x: Array, m: Multiplier, zero_point: int, low: int, high: int, bound: int) -> Array:
    """clamp(multiply(x, m) + zero_point, low, high), given that |x| <= bound.

    With two spare bits, both roundings and the zero point become one addition and one shift.
    """
    shift = -m.exponent.astype(np.int64)
    if bound >= 2**28 or (shift < 0).any():
        return clamp(multiply(x, m) + np.int32(zero_point), low, high)
    # From a shift of 29 every result is zero, which a zero mantissa gives without overflow.
    mantissa, shift = np.where(shift < 29, m.mantissa, 0), np.where(shift < 29, shift, 1)
    doubled = (((x << 2).astype(np.int64) * mantissa.astype(np.int64)) >> 32).astype(np.int32)
    if low < zero_point:  # Otherwise the clamp hides which way a negative tie goes.
        doubled = doubled - (doubled < -1).astype(np.int32) * (2 * (shift > 0)).astype(np.int32)
    offset, folded = 1 + ((1 << shift) & ~1), zero_point << (shift + 1)
    if np.abs(folded).max() < 2**30:
        offset, zero_point = offset + folded, 0
    y = (doubled + offset.astype(np.int32)) >> (shift + 1).astype(np.int32)
    return clamp(y + np.int32(zero_point) if zero_point else y, low, high)


def exp_of_negative(x: Array, integer_bits: int) -> Array:
    """exp(x) in Q0.31, for x <= 0 with `integer_bits` integer bits, at most 5."""
    xp = x.__array_namespace__()
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    within_quarter = (x & (quarter - 1)) - quarter
    quarters = within_quarter - x

    # A Taylor polynomial of degree four about -1/8 covers [-1/4, 0).
    t = (within_quarter << integer_bits) + (1 << 28)
    t2 = high_multiply(t, t)
    t3, t4 = high_multiply(t2, t), high_multiply(t2, t2)
    tail = shift_right_away(high_multiply(shift_right_away(t4, 2) + t3, _q31(1 / 3)) + t2, 1)
    centre = _q31(math.exp(-1 / 8))
    y = centre + high_multiply(t + tail, centre)

    for power in range(-2, integer_bits):
        present = (quarters & (1 << (fraction_bits + power))) != 0
        y = xp.where(present, high_multiply(y, _q31(math.exp(-(2.0**power)))), y)
    return xp.where(x == 0, np.int32(INT32_MAX), y)


def two_over_one_plus(x: Array) -> Array:
    """2 / (1 + x) in Q2.29, for x in [0, 1) in Q0.31, by three Newton steps."""
    half = ((x.astype(np.int64) + 2**31) >> 1).astype(np.int32)
    y = round(48 / 17 * 2**29) + high_multiply(half, round(-32 / 17 * 2**29))
    for _ in range(3):
        y = y + shift_left_saturating(high_multiply(y, (1 << 29) - high_multiply(half, y)), 2)
    return y


def reciprocal(x: Array, integer_bits: int) -> tuple[Array, Array]:
    """(r, n) with 1 / x = r / 2^n and r in Q0.31, for x > 0."""
    zeros = lax.clz(jnp.asarray(x))
    fraction = (x << zeros) & INT32_MAX
    return shift_left_saturating(two_over_one_plus(fraction), 1), integer_bits - zeros


def _q31(real: float) -> int:
    return round(real * 2**31)
