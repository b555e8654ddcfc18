"""Sums, differences and products, with broadcasting."""

from __future__ import annotations

import numpy as np

from lowerings.exact import clamp
from lowerings.registry import rule
from lowerings.tfl.fused import Activation
from lowerings.tfl.xnnpack import builtin_binary
from lowerings.tfl.xnnpack.delegate import takes_activation, takes_bytes, takes_shapes, unmatched
from lowerings.tfl.xnnpack.rounding import code_range, round_to_codes, scale32
from lowerings.tfl.xnnpack.unary import table
from lowerings.types import Array, QArray, QType


@rule("tfl.add", kernels="xnnpack")
def add(
    x: QArray,
    y: QArray,
    *,
    out: QType,
    fused_activation_function: Activation = "NONE",
    pot_scale_int16: bool = False,
) -> Array:
    result = _weighted_sum(x, y, 1, out, fused_activation_function)
    if result is NotImplemented and out.bits <= 16:
        return builtin_binary.add(x, y, out, fused_activation_function, pot_scale_int16)
    return result


@rule("tfl.sub", kernels="xnnpack")
def sub(
    x: QArray,
    y: QArray,
    *,
    out: QType,
    fused_activation_function: Activation = "NONE",
    pot_scale_int16: bool = False,
) -> Array:
    return _weighted_sum(x, y, -1, out, fused_activation_function)


@rule("tfl.mul", kernels="xnnpack")
def mul(
    x: QArray, y: QArray, *, out: QType, fused_activation_function: Activation = "NONE"
) -> Array:
    """XNNPACK turns x * x into a table of squares, unless it has fused it with x's producer."""
    if not takes_bytes(x.type, y.type, out):
        return NotImplemented
    ratio = scale32(x.type) * scale32(y.type) / scale32(out)
    if not (_takes(x, y, out, fused_activation_function) and 2**-16 <= ratio < 256):
        return builtin_binary.mul(x, y, out, fused_activation_function)

    def product(x: QArray, y: QArray) -> Array:
        exact = (x.centered() * y.centered()).astype(np.float32)
        return round_to_codes(exact * ratio, out, fused_activation_function)

    if x.codes is y.codes:
        every = QArray(x.type.all_codes(), x.type)
        squares = clamp(table(np.square, x.type, out), *code_range(fused_activation_function, out))
        if not np.array_equal(squares, product(every, every)):
            raise unmatched("a square whose rounding depends on which ops XNNPACK fuses")
    return product(x, y)


def _takes(x: QArray, y: QArray, out: QType, activation: Activation) -> bool:
    alike = takes_bytes(x.type, y.type, out)
    return alike and takes_shapes(x.shape, y.shape) and takes_activation(activation)


def _weighted_sum(x: QArray, y: QArray, sign: int, out: QType, activation: Activation) -> Array:
    """The larger of the two ratios of scales keeps 21 bits. Ties go towards +inf."""
    if not _takes(x, y, out, activation):
        return NotImplemented
    ratios = np.array([scale32(x.type), scale32(y.type)]) / scale32(out)
    if ratios.min() < 2**-10 or ratios.max() >= 256:
        return NotImplemented
    shift = 21 - int(np.frexp(ratios.max())[1])
    a, b = np.rint(np.ldexp(ratios, shift)).astype(np.int32)
    total = x.centered() * a + y.centered() * (sign * b) + np.int32(1 << (shift - 1))
    codes = clamp((total >> shift) + np.int32(out.zero_point), *code_range(activation, out))
    return codes.astype(out.storage)
