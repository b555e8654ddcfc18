"""Softmax and its logarithm, over the last axis."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.errors import Unsupported
from lowerings.exact import clamp, take
from lowerings.fixed_functions import log_of_at_least_one
from lowerings.fixed_point import (
    INT32_MAX,
    Multiplier,
    exp_of_negative,
    high_multiply,
    leading_zeros,
    multiply,
    reciprocal,
    shift_right_away,
)
from lowerings.registry import rule
from lowerings.tfl.tables import along, knots_of, widened
from lowerings.types import Array, QArray, QType, require_storage

DIFFERENCE_BITS = 5
SUM_BITS = 12


@rule("tfl.softmax")
def softmax(x: Array, *, beta: float = 0.0) -> Array:
    """At 16 bits the exponentials are summed before they are rounded, and divided after."""
    exps = jnp.exp(_below_peak(x) * beta)
    return (exps.astype(x.dtype) / jnp.sum(exps, -1, keepdims=True)).astype(x.dtype)


@rule("tfl.log_softmax")
def log_softmax(x: Array) -> Array:
    shifted = _below_peak(x)
    return (shifted - jnp.log(jnp.sum(jnp.exp(shifted), -1, keepdims=True))).astype(x.dtype)


@rule("tfl.softmax")
def softmax_quantized(x: QArray, *, out: QType, beta: float = 0.0) -> Array:
    """Fixed point throughout; the output spans its storage type, whatever its scale says.

    For an 8-bit output, LiteRT aborts once a row's exponentials add up to 512. Every probability
    is then below half a step, so the row is the lowest code. At 8192 the sum wraps, as on x86.
    """
    require_storage(x.type, np.int8, np.uint8, np.int16)
    require_storage(out, x.type.storage, np.int16)
    if x.type.bits == 16:
        return _softmax16(x, beta)
    if beta < 0:
        raise Unsupported("beta is negative, which the 8-bit kernel does not allow.")
    exps = _Exponential.of(beta * x.type.scale)(_steps_below_peak(x))
    inverse, bits = reciprocal(_total(exps), SUM_BITS)
    shift = bits + 31 - out.bits
    y = shift_right_away(high_multiply(exps, inverse), clamp(shift, 0, 31))
    return clamp(jnp.where(shift > 31, 0, y) + out.min, out.min, out.max).astype(out.storage)


@rule("tfl.log_softmax")
def log_softmax_quantized(x: QArray, *, out: QType) -> Array:
    """Once a row's exponentials add up to 4096, their sum wraps, as it does on x86."""
    require_storage(x.type, np.int8, np.uint8)
    if out != (wanted := QType.per_tensor(x.type.storage, 1 / 16, x.type.max)):
        raise Unsupported(f"its result must be {wanted}, but is {out}.")
    exp, below = _Exponential.of(x.type.scale), _steps_below_peak(x)
    log = log_of_at_least_one(_total(exp(below)), SUM_BITS, DIFFERENCE_BITS)
    # Past `reach` steps, the difference less the logarithm would overflow.
    back = Multiplier.of(2.0 ** (31 - int(exp.step.exponent)) / int(exp.step.mantissa))
    reach = jnp.minimum(-multiply(log + np.int32(-(2**31)), back), exp.radius + 1)
    y = shift_right_away(multiply(-below, exp.step) - log, 31 - DIFFERENCE_BITS - 4) + out.max
    return jnp.where(below < reach, clamp(y, out.min, out.max), out.min).astype(out.storage)


class _Exponential(NamedTuple):
    """exp(-step * k) in Q0.31 for k from 0 to 255, and 0 where the argument would overflow."""

    step: Multiplier
    radius: int

    @classmethod
    def of(cls, step: float) -> _Exponential:
        fraction_bits = 31 - DIFFERENCE_BITS
        m = Multiplier.of(min(step * 2**fraction_bits, INT32_MAX))
        return cls(m, ((2**DIFFERENCE_BITS - 1) << fraction_bits) >> max(int(m.exponent), 0))

    def __call__(self, steps: Array) -> Array:
        k = np.arange(256, dtype=np.int32)
        exps = exp_of_negative(multiply(-np.minimum(k, self.radius), self.step), DIFFERENCE_BITS)
        return take(np.where(k <= self.radius, exps, np.int32(0)), steps)


def _softmax16(x: QArray, beta: float) -> Array:
    """Both exp, over [-10, 0], and 1 / (1 + x), over [0, 1], are broken lines."""
    step = x.type.scale * beta / (10 / 65535)
    scaled = multiply(-_steps_below_peak(x), Multiplier.of(step))
    exp = knots_of(np.exp, np.float64(10 / 65535), 32767, 2 / 65535)
    exps = along(exp, clamp(scaled + 32767, -32768, 32767))
    total = jnp.sum(exps, -1, np.int32, keepdims=True)
    zeros = leading_zeros(total)
    fraction = (((total << (zeros - 1)) >> 13) + 1 >> 1) - 3 * 2**15
    one_over = knots_of(lambda v: 1 / (1 + v), np.float64(1 / 65535), -32768, 2 / 65535)
    inverse = along(one_over, clamp(fraction, -32768, 32767))
    y = (exps * inverse + (1 << (30 - zeros))) >> (31 - zeros)
    return clamp(y, 0, 32767).astype(np.int16)


def _below_peak(x: Array) -> Array:
    wide = widened(x)
    return wide - lax.stop_gradient(jnp.max(wide, -1, keepdims=True, initial=-np.inf))


def _steps_below_peak(x: QArray) -> Array:
    peak = jnp.max(x.codes, -1, keepdims=True, initial=x.type.min)
    return peak.astype(np.int32) - x.codes.astype(np.int32)


def _total(exps: Array) -> Array:
    return jnp.sum(shift_right_away(exps, SUM_BITS), -1, np.int32, keepdims=True)
