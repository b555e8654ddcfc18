"""Sums, differences and products, with broadcasting."""

from __future__ import annotations

import numpy as np

from lowerings.exact import clamp
from lowerings.fixed_point import Multiplier, high_multiply, multiply
from lowerings.registry import rule
from lowerings.tfl import arithmetic
from lowerings.tfl.fused import Activation, saturate
from lowerings.tfl.xnnpack.delegate import takes_activation, takes_bytes, takes_shapes, unmatched
from lowerings.tfl.xnnpack.rounding import by_vectors, code_range, round_to_codes, scale32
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
        return _builtin_add(x, y, out, fused_activation_function, pot_scale_int16)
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
        if out.storage == np.uint8 and _largest(x) * _largest(y) * ratio > 2**15 - 256:
            raise unmatched("a uint8 product whose scales make its 16-bit lanes overflow")
        return NotImplemented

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


def _builtin_add(x: QArray, y: QArray, out: QType, activation: Activation, pot: bool) -> Array:
    """Whole vectors differ from the reference in the last bit of the widened operands."""

    def reference(x: QArray, y: QArray) -> Array:
        return arithmetic.add_quantized(
            x, y, out=out, fused_activation_function=activation, pot_scale_int16=pot
        )

    rank = max(len(x.shape), len(y.shape))
    if len({(1,) * (rank - len(v.shape)) + v.shape for v in (x, y)}) == 1:
        if pot and out.bits == 16 and arithmetic._shifts(x.type, y.type, out):
            return NotImplemented
        leftover = reference(x, y)
        lanes = 8 if out.storage == np.uint8 else 16
        return by_vectors(lanes, _vector_add(x, y, out, activation), leftover)
    if out.bits == 8:
        rows, columns = (
            QArray(_possible_codes(v).reshape(shape), v.type)
            for v, shape in ((x, (-1, 1)), (y, (1, -1)))
        )
        if not np.array_equal(
            reference(rows, columns), _vector_add(rows, columns, out, activation)
        ):
            raise unmatched("a broadcast sum that XNNPACK does not take, with these scales")
    return NotImplemented


def _vector_add(x: QArray, y: QArray, out: QType, activation: Activation) -> Array:
    bits, common = 15 if out.bits == 16 else 20, 2 * max(x.type.scale, y.type.scale)

    def widened(v: QArray) -> Array:
        m = Multiplier.of(v.type.scale / common)
        if out.storage == np.uint8:
            return high_multiply(v.centered() << bits, m.mantissa) >> -m.exponent
        shift = bits + int(m.exponent)
        return high_multiply(v.centered() << max(shift, 0) >> max(-shift, 0), m.mantissa)

    total = multiply(widened(x) + widened(y), Multiplier.of(common / 2**bits / out.scale))
    total = total + np.int32(out.zero_point)
    return saturate(total.astype(np.int16) if out.bits == 8 else total, out, activation)


def _possible_codes(x: QArray) -> np.ndarray:
    return np.unique(x.codes) if isinstance(x.codes, np.ndarray) else x.type.all_codes()


def _largest(x: QArray) -> int:
    return int(np.abs(_possible_codes(x).astype(np.int32) - x.type.zero_point).max(initial=0))
