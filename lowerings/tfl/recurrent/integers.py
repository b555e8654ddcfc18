"""Fixed-point steps of the integer recurrent kernels. Values are int32 unless they are stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lowerings.context import Target
from lowerings.errors import Unsupported
from lowerings.exact import clamp
from lowerings.fixed_point import Multiplier, rescale, shift_right_away
from lowerings.integer_product import integer_matmul
from lowerings.tfl.recurrent.sequence import for_each_row, joined
from lowerings.types import Array, QArray, QType, TensorType, require_storage


def ratio(a: float, b: float, divisor: float) -> np.float32:
    """a * b / divisor, which these kernels work out in float32."""
    return np.float32(a) * np.float32(b) / np.float32(divisor)


def saturate16(x: Array) -> Array:
    return clamp(x, -(2**15), 2**15 - 1)


def exponent_of(type: QType) -> int:
    """The power of two that a cell state's scale is, give or take what LiteRT lets pass."""
    if not type.scale or abs(math.remainder(math.log2(type.scale), 1)) >= 1e-3:
        raise Unsupported(f"the scale of its cell state, {type.scale:.6g}, is no power of two.")
    return round(math.log2(type.scale))


def scaled_linear(
    matrices: Sequence[QArray],
    source: QType,
    scales: Sequence[float],
    limit: int,
    target: Target,
    bias: Array | None = None,
) -> Callable[[Array], Array]:
    """The product of codes with int8 matrices [out, in], whose results lie side by side.

    Each is in steps of its entry of `scales`, and saturates to [-limit, limit).
    """
    for w in matrices:
        if not isinstance(w, QArray):
            raise Unsupported("an integer input needs int8 weights with a scale.")
        require_storage(w.type, np.int8)
    reals = [ratio(w.type.scale, source.scale, s) for w, s in zip(matrices, scales, strict=True)]
    multiplier = Multiplier.of(for_each_row(reals, matrices))
    codes = joined([w.codes for w in matrices]).T

    def finish(sums: Array, bound: int) -> Array:
        return rescale(sums, multiplier, 0, -limit, limit - 1, bound)

    return lambda x: integer_matmul(x, source.zero_point, codes, 0, bias, target, finish)


def quantization(type: TensorType, what: str) -> QType:
    if type.quantization is None:
        raise Unsupported(f"{what} needs a scale and a zero point.")
    return type.quantization


def stored(x: Any) -> Any:
    """The numbers of a bias, whose scale these kernels take on trust."""
    return x.codes if isinstance(x, QArray) else x


def clip(x: Array, limit: float, type: QType) -> Array:
    """Clamp codes to whole steps of ±limit about code 0, not the zero point. No steps, no clamp."""
    steps = int(min(float(ratio(limit, 1, type.scale)), type.max))
    return clamp(x, -steps, steps) if steps > 0 else x


def next_cell(cell: Array, forget: Array, admit: Array, candidate: Array, exponent: int) -> Array:
    """forget * cell + admit * candidate, for gates in Q0.15 and a cell in steps of 2^exponent."""
    kept = shift_right_away(forget * cell, 15)
    return saturate16(kept + shift_right_away(admit * candidate, 30 + exponent))
