"""Softmax over the last axis."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from lowerings.exact import clamp, lookup
from lowerings.fixed_point import (
    INT32_MAX,
    Multiplier,
    exp_of_negative,
    high_multiply,
    multiply,
    reciprocal,
    shift_right_away,
)
from lowerings.registry import rule
from lowerings.types import Array, QArray, QType, require_storage

DIFFERENCE_BITS = 5
SUM_BITS = 12


@rule("tfl.softmax")
def softmax(x: Array, *, beta: float) -> Array:
    wide = x.astype(np.promote_types(x.dtype, np.float32))
    exps = jnp.exp((wide - jax.lax.stop_gradient(jnp.max(wide, -1, keepdims=True))) * beta)
    return (exps / jnp.sum(exps, -1, keepdims=True)).astype(x.dtype)


@rule("tfl.softmax")
def softmax_quantized(x: QArray, *, out: QType, beta: float) -> Array:
    """Fixed point throughout; the output spans its storage type, whatever its scale says.

    LiteRT aborts once a row's exponentials add up to 512. Every probability is then below half
    a step, so the row is the lowest code.
    """
    require_storage(x.type, np.int8, np.uint8)
    below = jnp.max(x.codes, -1, keepdims=True).astype(np.int32) - x.codes.astype(np.int32)
    exps = lookup(_exp_table(beta * x.type.scale), QArray(below, QType.per_tensor(np.uint8, 1)))
    total = jnp.sum(shift_right_away(exps, SUM_BITS), -1, np.int64, keepdims=True)
    inverse, bits = reciprocal(jnp.minimum(total, INT32_MAX).astype(np.int32), SUM_BITS)
    shift = bits + 31 - out.bits
    y = shift_right_away(high_multiply(exps, inverse), jnp.minimum(shift, 31))
    return clamp(jnp.where(shift > 31, 0, y) + out.min, out.min, out.max).astype(out.storage)


def _exp_table(step: float) -> np.ndarray:
    """exp(-step * k) in Q0.31 for k from 0 to 255, and 0 where the argument would overflow."""
    fraction_bits = 31 - DIFFERENCE_BITS
    m = Multiplier.of(min(step * 2**fraction_bits, INT32_MAX))
    radius = ((2**DIFFERENCE_BITS - 1) << fraction_bits) >> max(int(m.exponent), 0)
    below = np.arange(256, dtype=np.int32)
    exps = exp_of_negative(multiply(-np.minimum(below, np.int32(radius)), m), DIFFERENCE_BITS)
    return np.where(below <= radius, exps, np.int32(0))
