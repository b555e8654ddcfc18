"""Rounding floats to the values that codes can stand for. Gradients pass straight through."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.exact import round_away
from lowerings.host import library
from lowerings.registry import rule
from lowerings.stepwise import clip, fixed, over, quietly, step, with_slope_of
from lowerings.tf.quantize import along
from lowerings.types import Array, Static

Rounding: TypeAlias = Literal["HALF_TO_EVEN", "HALF_UP"]


class Grid(NamedTuple):
    """Evenly spaced levels, moved so that zero is one of them."""

    low: Any
    high: Any
    scale: Any
    inverse: Any
    is_unset: Any
    """The range is [0, 0], as before training: the result is 0 and the whole gradient passes."""

    @classmethod
    @quietly
    def spanning(cls, low: Any, high: Any, bits: int, narrow: bool) -> Grid:
        if not 2 <= bits <= 16:
            raise Unsupported(f"num_bits is {bits}, but must be from 2 to 16.")
        low, high, first, last = fixed(low), fixed(high), int(narrow), 2**bits - 1
        scale, inverse = over(high - low, last - first), over(last - first, high - low)
        zero = round_away(clip(first - over(low, scale), first, last))
        ends = step((first - zero) * scale), step((last - zero) * scale)
        return cls(*ends, scale, inverse, (low == 0) & (high == 0))

    @quietly
    def snap(self, x: Array, low: Any, high: Any, divides: bool = False) -> Array:
        """One of TensorFlow's kernels `divides` by the scale. The others use its inverse."""
        xp = library(x, low, high)
        zero = library(self.low).floor(step(-self.low * self.inverse) + 0.5)
        shifted = clip(fixed(x), self.low, self.high) - self.low
        place = over(shifted, self.scale) if divides else step(shifted * self.inverse)
        y = xp.where(self.is_unset, 0, xp.floor(step(place - zero) + 0.5) * self.scale)
        below, above = self.beyond(x)
        return with_slope_of(y, xp.where(below, low, xp.where(above, high, x)))

    def beyond(self, x: Array) -> tuple[Array, Array]:
        return (x < self.low) & ~self.is_unset, (x > self.high) & ~self.is_unset

    @quietly
    def gradients(self, gradient: Array, x: Array) -> list[Array]:
        """With respect to x and the two ends of the range."""
        if gradient.shape != x.shape:
            raise Unsupported(f"the gradient is {gradient.shape}, but the input {x.shape}.")
        inside = (x >= self.low) & (x <= self.high) | self.is_unset
        axes = tuple(range(x.ndim - self.low.ndim))
        return [gradient * inside, *((gradient * side).sum(axes) for side in self.beyond(x))]


@rule("tf.FakeQuantWithMinMaxArgs")
def fake_quant_args(
    x: Array, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Array:
    low, high = _rising(min, max)
    return Grid.spanning(low, high, num_bits, narrow_range).snap(x, low, high)


@rule("tf.FakeQuantWithMinMaxVars")
def fake_quant_vars(
    x: Array, low: Array, high: Array, *, num_bits: int = 8, narrow_range: bool = False
) -> Array:
    low, high = along(x, -1, low, high)
    return Grid.spanning(low, high, num_bits, narrow_range).snap(x, low, high, divides=True)


@rule("tf.FakeQuantWithMinMaxVarsPerChannel")
def fake_quant_per_channel(
    x: Array, low: Array, high: Array, *, num_bits: int = 8, narrow_range: bool = False
) -> Array:
    low, high = along(x, x.ndim - 1, low, high)
    return Grid.spanning(low, high, num_bits, narrow_range).snap(x, low, high)


@rule("tf.FakeQuantWithMinMaxArgsGradient")
def fake_quant_args_gradient(
    gradient: Array,
    x: Array,
    *,
    min: float = -6.0,
    max: float = 6.0,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> Array:
    return Grid.spanning(*_rising(min, max), num_bits, narrow_range).gradients(gradient, x)[0]


@rule("tf.FakeQuantWithMinMaxVarsGradient", "tf.FakeQuantWithMinMaxVarsPerChannelGradient")
def fake_quant_vars_gradient(
    gradient: Array,
    x: Array,
    low: Array,
    high: Array,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> list[Array]:
    return Grid.spanning(low, high, num_bits, narrow_range).gradients(gradient, x)


@rule("tf.QuantizeAndDequantize")
def quantize_and_dequantize(
    x: Array,
    *,
    ctx: Context,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    input_min: float = 0.0,
    input_max: float = 0.0,
) -> Array:
    ends = np.asarray(input_min, x.dtype), np.asarray(input_max, x.dtype)
    y = _symmetric(ctx, x, ends if range_given else None, num_bits, signed_input)
    return with_slope_of(y, x)


@rule("tf.QuantizeAndDequantizeV2")
def quantize_and_dequantize_v2(
    x: Array,
    low: Array,
    high: Array,
    *,
    ctx: Context,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: Rounding = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Array:
    ends = (low, high) if range_given else None
    y = _symmetric(ctx, x, ends, num_bits, signed_input, narrow_range, axis, round_mode)
    return with_slope_of(y, x)


@rule("tf.QuantizeAndDequantizeV3")
def quantize_and_dequantize_v3(
    x: Array,
    low: Array,
    high: Array,
    num_bits: Static,
    *,
    ctx: Context,
    signed_input: bool = True,
    range_given: bool = True,
    narrow_range: bool = False,
    axis: int = -1,
) -> Array:
    ends = (low, high) if range_given else None
    y = _symmetric(ctx, x, ends, num_bits.item(), signed_input, narrow_range, axis)
    return with_slope_of(y, x)


@rule("tf.QuantizeAndDequantizeV4")
def quantize_and_dequantize_v4(
    x: Array,
    low: Array,
    high: Array,
    *,
    ctx: Context,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: Rounding = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Array:
    """No gradient passes outside the operands' range, even if the result ignores that range."""
    ends = (low, high) if range_given else None
    y = _symmetric(ctx, x, ends, num_bits, signed_input, narrow_range, axis, round_mode)
    if not range_given and low.size == high.size == 1:
        axis = -1
    return with_slope_of(y, x * _within(x, low, high, axis))


@rule("tf.QuantizeAndDequantizeV4Grad")
def quantize_and_dequantize_v4_grad(
    gradient: Array, x: Array, low: Array, high: Array, *, axis: int = -1
) -> list[Array]:
    zeros = np.zeros(() if axis == -1 else low.shape, x.dtype)
    return [gradient * _within(x, low, high, axis), zeros, zeros]


def _rising(low: float, high: float) -> tuple[np.float32, np.float32]:
    if not low < high:
        raise Unsupported(f"min must be below max, but they are {low} and {high}.")
    return np.float32(low), np.float32(high)


def _within(x: Array, low: Array, high: Array, axis: int) -> Array:
    low, high = along(x, axis, low, high)
    return (x >= low) & (x <= high)


@quietly
def _symmetric(
    ctx: Context,
    x: Array,
    ends: tuple[Array, Array] | None,
    bits: int,
    signed: bool,
    narrow: bool = False,
    axis: int = -1,
    rounding: Rounding = "HALF_TO_EVEN",
) -> Array:
    """Round to multiples of the least step whose codes cover `ends`, or else the range of x."""
    if not (0 < bits < 63 - signed and -1 <= axis < x.ndim):
        raise Unsupported(f"num_bits or axis is out of range: they are {bits} and {axis}.")
    dtype, wide = x.dtype, np.promote_types(x.dtype, np.float32)
    x = fixed(x).astype(wide)
    if ends:
        low, high = (fixed(end).astype(wide) for end in along(x, axis, *ends))
        ctx.require(low <= high, "input_min is above input_max.")
    else:
        others = tuple(k for k in range(x.ndim) if k != axis)
        low = x.min(others, keepdims=True, initial=np.inf)
        high = x.max(others, keepdims=True, initial=-np.inf)
    first = wide.type(narrow - 2 ** (bits - 1) if signed else 0)
    last = wide.type(2 ** (bits - signed) - 1)
    xp, most = library(low, high), np.finfo(wide).max
    by_low = xp.where(first * low > 0, over(first, low), most)
    by_high = xp.where(last * high > 0, over(last, high), most)
    low_binds = by_low < by_high
    size = xp.where(low_binds, over(low, first), over(high, last))
    if ends:
        x = clip(x, xp.where(low_binds, low, first * size), xp.where(low_binds, last * size, high))
    place, xp = step(x * xp.minimum(by_low, by_high)), library(x)
    codes = xp.floor(place + 0.5) if rounding == "HALF_UP" else xp.rint(place)
    return (codes * size).astype(dtype)
