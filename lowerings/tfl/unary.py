"""Mathematical functions of one operand."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context
from lowerings.exact import lookup
from lowerings.fixed_functions import inverse_sqrt
from lowerings.fixed_point import Multiplier, multiply, multiply_varying
from lowerings.registry import rule
from lowerings.tfl.fused import requantize
from lowerings.tfl.tables import libm, map_codes, map_reals, require_codes, require_float, to_int32
from lowerings.types import Array, Codes, QArray, QType


def _on_floats(op: str, function: Callable[[Array], Array]) -> None:
    @rule(op)
    def on_floats(x: Array) -> Array:
        require_float(x)
        return function(x)


_on_floats("tfl.ceil", jnp.ceil)
_on_floats("tfl.cos", jnp.cos)
_on_floats("tfl.exp", jnp.exp)
_on_floats("tfl.floor", jnp.floor)
_on_floats("tfl.log", jnp.log)
_on_floats("tfl.rsqrt", lax.rsqrt)
_on_floats("tfl.sin", jnp.sin)
_on_floats("tfl.sqrt", jnp.sqrt)
_on_floats("tfl.square", jnp.square)


@rule("tfl.round")
def round_even(x: Array) -> Array:
    """Ties go to even, and a negative number that rounds to zero loses its sign."""
    require_float(x)
    y = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
    return jnp.where((y == 0) & (x < 0), 0, y)


@rule("tfl.sign")
def sign(x: Array) -> Array:
    """Both zeros give +0."""
    return jnp.where(x == 0, 0, jnp.sign(x))


@rule("tfl.neg", symbolic=np.negative)
def neg(x: Codes) -> Array:
    """Codes are negated as they are: no zero point, no rescale, and the lowest stays put."""
    return jnp.negative(x)


@rule("tfl.abs")
def absolute(x: Array) -> Array:
    return jnp.abs(x)


@rule("tfl.abs")
def absolute_quantized(x: QArray, *, out: QType) -> Array:
    require_codes(x, out)
    return requantize(jnp.abs(x.centered()), x.type.scale / out.scale, out, bound=2**x.type.bits)


@rule("tfl.exp")
def exp_quantized(x: QArray, *, out: QType) -> Array:
    return map_reals(lambda v: libm(np.exp, v), x, out)


@rule("tfl.log")
def log_quantized(x: QArray, *, out: QType) -> Array:
    """Zero and below give the lowest code."""
    lowest = np.float32(out.min - out.zero_point) * np.float32(out.scale)
    return map_reals(lambda v: np.where(v > 0, libm(np.log, v), lowest), x, out)


@rule("tfl.sqrt")
def sqrt_quantized(x: QArray, *, ctx: Context, out: QType) -> Array:
    """The result is truncated, not rounded. Where nothing can raise, a negative input acts as 0.

    Even 16 bits get a whole table, since not every device rounds roots and quotients correctly.
    """
    require_codes(x, out)
    ctx.require(x.centered() >= 0, "the input of a quantized square root is negative.")
    real = np.maximum(x.type.dequantize(x.type.all_codes()), 0)
    codes = to_int32(np.sqrt(real) / np.float32(out.scale)) + np.int32(out.zero_point)
    return lookup(codes.clip(out.min, out.max).astype(out.storage), x)


@rule("tfl.rsqrt")
def rsqrt_quantized(x: QArray, *, ctx: Context, out: QType) -> Array:
    """Zero gives the highest code, and so does a negative input where nothing can raise."""
    ctx.require(x.centered() >= 0, "the input of a quantized inverse square root is negative.")
    if x.type.bits > 8:
        highest = np.float32(out.max) * np.float32(out.scale)
        return map_reals(lambda v: np.where(v > 0, 1 / np.sqrt(v), highest), x, out)
    m = Multiplier.of(1 / (np.sqrt(x.type.scale) * out.scale))

    def codes(v: np.ndarray) -> np.ndarray:
        mantissa, exponent = inverse_sqrt(v)
        root = multiply_varying(np.ones_like(v), mantissa, exponent + 20)
        y = multiply(root, Multiplier(m.mantissa, np.maximum(m.exponent - 20, -31)))
        return np.where(v > 0, y + out.zero_point, out.max)

    return map_codes(codes, x, out)
