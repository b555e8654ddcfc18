"""Functions of one quantized operand."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lowerings.exact import clamp, lookup
from lowerings.fixed_functions import logistic16, tanh16
from lowerings.registry import rule
from lowerings.tfl.fused import saturate
from lowerings.tfl.xnnpack.delegate import takes_bytes, takes_shapes
from lowerings.tfl.xnnpack.rounding import encode, scale32
from lowerings.types import Array, QArray, QType


def table(function: Callable[[np.ndarray], np.ndarray], x: QType, out: QType) -> np.ndarray:
    """XNNPACK's table: float32 on either side of the function, which is rounded once."""
    real = np.asarray(x.dequantize(x.all_codes()), np.float64)
    with np.errstate(over="ignore"):
        y = function(real).astype(np.float32) * (1 / scale32(out)) + np.float32(out.zero_point)
    return np.asarray(encode(y, out))


@rule("tfl.logistic", kernels="xnnpack")
def logistic(x: QArray, *, out: QType) -> Array:
    """On int16 that is already Q3.12, the optimized kernel is gemmlowp's and not LiteRT's own."""
    if _integer_bits(x.type) == 3:
        return logistic16(x.codes).astype(out.storage)
    return _tabled(lambda real: 1 / (1 + np.exp(-real)), x, out)


@rule("tfl.tanh", kernels="xnnpack")
def tanh(x: QArray, *, out: QType) -> Array:
    """As for `logistic`, and Q4.11 is first saturated to Q3.12."""
    if (bits := _integer_bits(x.type)) in (3, 4):
        codes = clamp(x.codes.astype(np.int32) << (bits - 3), x.type.min, x.type.max)
        return tanh16(codes).astype(out.storage)
    return _tabled(np.tanh, x, out)


@rule("tfl.elu", kernels="xnnpack")
def elu(x: QArray, *, out: QType) -> Array:
    if x.type.storage != np.int8:
        return NotImplemented
    return _tabled(lambda real: np.where(real < 0, np.expm1(real), real), x, out)


@rule("tfl.leaky_relu", kernels="xnnpack")
def leaky_relu(x: QArray, *, out: QType, alpha: float = 0.0) -> Array:
    if not (takes_bytes(x.type, out) and takes_shapes(x.shape)):
        return NotImplemented
    above = scale32(x.type) / scale32(out)
    below = above * np.float32(alpha)
    if not (2**-8 <= above <= 128 and -128 + 2**-8 <= below <= 128 and abs(below) >= 2**-8):
        return NotImplemented
    return rescale_in_256ths(x, above, below, out)


def rescale_in_256ths(x: QArray, above: np.float32, below: np.float32, out: QType) -> Array:
    """A slope on each side of the zero point, rounded to 8 fraction bits. Ties go towards +inf."""
    centered = x.centered()
    steep, shallow = np.rint(256 * np.array([above, below])).astype(np.int32)
    slope = steep if steep == shallow else shallow + (centered > 0) * (steep - shallow)
    return saturate((centered * slope + np.int32(128 + 256 * out.zero_point)) >> 8, out)


def _tabled(function: Callable[[np.ndarray], np.ndarray], x: QArray, out: QType) -> Array:
    if not (takes_bytes(x.type, out) and takes_shapes(x.shape)):
        return NotImplemented
    return lookup(table(function, x.type, out), x)


def _integer_bits(type: QType) -> int:
    """m if the type is int16 in Qm.n, to within LiteRT's tolerance; otherwise -1."""
    bits = 15 + np.log2(type.scale)
    return round(bits) if type.storage == np.int16 and abs(bits - round(bits)) < 1e-3 else -1
