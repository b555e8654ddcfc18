"""The optimized builtin ADD and MUL, which run what XNNPACK leaves: int16 and extreme scales."""

from __future__ import annotations

import itertools
import operator

import numpy as np

from lowerings.exact import clamp
from lowerings.fixed_point import Multiplier, high_multiply, multiply
from lowerings.tfl import arithmetic
from lowerings.tfl.fused import Activation, saturate
from lowerings.tfl.xnnpack.rounding import by_vectors
from lowerings.types import Array, QArray, QType


def add(x: QArray, y: QArray, out: QType, activation: Activation, pot: bool) -> Array:
    """Whole vectors differ from the reference in the last bit of the widened operands."""
    run, broadcast, scalar = _innermost_run(x.shape, y.shape)
    shifted = pot and out.bits == 16 and arithmetic._shifts(x.type, y.type, out)
    if not run or shifted or (broadcast and out.bits == 16):
        return NotImplemented
    leftover = arithmetic.add_quantized(
        x, y, out=out, fused_activation_function=activation, pot_scale_int16=pot
    )
    lanes = 8 if scalar or out.storage == np.uint8 else 16
    bits, common = 15 if out.bits == 16 else 20, 2 * max(x.type.scale, y.type.scale)

    def widened(v: QArray) -> Array:
        m = Multiplier.of(v.type.scale / common)
        if lanes == 8:
            return high_multiply(v.centered() << bits, m.mantissa) >> -m.exponent
        shift = bits + int(m.exponent)
        return high_multiply(v.centered() << max(shift, 0) >> max(-shift, 0), m.mantissa)

    total = multiply(widened(x) + widened(y), Multiplier.of(common / 2**bits / out.scale))
    total = total + np.int32(out.zero_point)
    whole = saturate(total.astype(np.int16) if out.bits == 8 else total, out, activation)
    return by_vectors(lanes, whole, leftover, run)


def mul(x: QArray, y: QArray, out: QType, activation: Activation) -> Array:
    """Whole vectors differ from the reference only where extreme scales overflow their lanes."""
    run, _, scalar = _innermost_run(x.shape, y.shape)
    m = Multiplier.of(x.type.scale * y.type.scale / out.scale)
    if not run or m.exponent <= 0:
        return NotImplemented
    leftover = arithmetic.mul_quantized(x, y, out=out, fused_activation_function=activation)
    total = multiply(x.centered() * y.centered(), m)
    unsigned = out.storage == np.uint8
    total = total if scalar and unsigned else clamp(total, -(2**15), 2**15 - 1)
    whole = saturate((total + out.zero_point).astype(np.int16), out, activation)
    return by_vectors(8 if unsigned else 16, whole, leftover, run)


def _innermost_run(x: tuple[int, ...], y: tuple[int, ...]) -> tuple[int, bool, bool]:
    """How many last axes the builtin kernel's inner loop covers, whether the op broadcasts, and
    whether one operand is fixed in that loop. It is 0 axes if the kernel's five loops do not fit.
    """
    pairs = list(itertools.zip_longest(x[::-1], y[::-1], fillvalue=1))
    unequal = [(a, b) for a, b in pairs if a != b]
    if not unequal:
        return len(pairs), False, False
    pairs = pairs if unequal[0][0] == 1 else [(b, a) for a, b in pairs]
    ends = [0]
    for fits in (operator.eq, lambda a, b: a == 1, operator.eq, lambda a, b: b == 1, operator.eq):
        rest = (k for k in range(ends[-1], len(pairs)) if not fits(*pairs[k]))
        ends.append(next(rest, len(pairs)))
    scalar = all(a == 1 for a, _ in pairs[: ends[1]])
    return ends[1 + scalar] * (ends[-1] == len(pairs)), True, scalar
