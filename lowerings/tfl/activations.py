"""The smooth activation functions, as ops of their own."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.errors import Unsupported
from lowerings.fixed_functions import interpolated_logistic, interpolated_tanh
from lowerings.registry import rule
from lowerings.tfl.tables import host_libm, libm, map_reals, require_codes, require_float, widened
from lowerings.types import Array, QArray, QType


@rule("tfl.logistic")
def logistic(x: Array) -> Array:
    """Below -9 it is plain exp(x)."""
    wide = widened(x)
    tail = wide < -9
    e = jnp.exp(jnp.where(tail, wide, -wide))
    return jnp.where(tail, e, 1 / (1 + e)).astype(x.dtype)


@rule("tfl.logistic")
def logistic_quantized(x: QArray, *, out: QType) -> Array:
    if x.type.bits == 16:
        return interpolated_logistic(x.codes, *_input_scaling(x, out, (0,))).astype(np.int16)
    return map_reals(lambda v: 1 / (1 + libm(np.exp, -v)), x, out)


@rule("tfl.tanh")
def tanh(x: Array) -> Array:
    return jnp.tanh(widened(x)).astype(x.dtype)


@rule("tfl.tanh")
def tanh_quantized(x: QArray, *, out: QType) -> Array:
    if x.type.bits == 16:
        return interpolated_tanh(x.codes, *_input_scaling(x, out, (0, 1))).astype(np.int16)
    return map_reals(lambda v: libm(np.tanh, v), x, out)


@rule("tfl.elu")
def elu(x: Array) -> Array:
    require_float(x)
    return jnp.where(x < 0, jnp.expm1(jnp.where(x < 0, x, 0)), x)


@rule("tfl.elu")
def elu_quantized(x: QArray, *, out: QType) -> Array:
    return map_reals(lambda v: np.where(v < 0, libm(np.expm1, v), v), x, out)


@rule("tfl.gelu")
def gelu(x: Array, *, approximate: bool = False) -> Array:
    require_float(x)
    if approximate:
        return 0.5 * x * (1 + jnp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * lax.erfc(x * -math.sqrt(0.5))


@rule("tfl.gelu")
def gelu_quantized(x: QArray, *, out: QType, approximate: bool = False) -> Array:
    """At 16 bits the last bit of erfc or tanh shows in one table of twenty.

    C libraries differ in that bit, and so does LiteRT from host to host, so the host's is used.
    """

    def call(name: str, v: np.ndarray) -> np.ndarray:
        if x.type.bits == 16:
            return host_libm(name, v)
        return libm(np.vectorize(getattr(math, name)), v)

    def function(v: np.ndarray) -> np.ndarray:
        if approximate:
            inner = math.sqrt(2 / math.pi) * (v + 0.044715 * v * v * v)
            return 0.5 * v * (1 + call("tanh", inner))
        return 0.5 * v * call("erfc", v * -math.sqrt(0.5))

    return map_reals(function, x, out)


def _input_scaling(x: QArray, out: QType, plain_shifts: tuple[int, ...]) -> tuple[int, int]:
    """The multiplier and shift that bring 16-bit codes to steps of 1 / (3 * 4096).

    A scale within a thousandth of an octave of 2^(n - 12), for n in `plain_shifts`, counts as that.
    """
    require_codes(x, out)
    if x.type.zero_point or out.zero_point or _octave(out.scale) != -15:
        raise Unsupported("at 16 bits it needs zero points of 0 and an output scale of 2^-15.")
    if (octave := _octave(x.type.scale)) is not None and octave + 12 in plain_shifts:
        return 3 << (octave + 12), 0
    multiplier, shift = x.type.scale * 4096 * 3, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    if not 1 <= multiplier < 2**31:
        raise Unsupported(f"the input's scale, {x.type.scale:.6g}, is out of range for 16 bits.")
    return int(multiplier), shift


def _octave(scale: float) -> int | None:
    """log2(scale), if that is nearly whole."""
    power = libm(np.log, np.array(scale)) * (1 / np.float32(math.log(2)))
    return round(float(power)) if abs(power - np.round(power)) < 1e-3 else None
