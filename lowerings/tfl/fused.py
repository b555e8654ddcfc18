"""What ends many `tfl` ops: the fused activation and, if quantized, the rescale to the output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import shape_arithmetic
from lowerings.exact import clamp, round_away
from lowerings.fixed_point import INT32_MAX, Multiplier, high_multiply, rescale
from lowerings.products import per_channel
from lowerings.types import Array, QType, is_float

Activation: TypeAlias = Literal["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]

# The kernels that fuse an activation as a clamp take TANH and SIGN_BIT and do nothing for them.
BOUNDS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def activate(x: Array, activation: Activation) -> Array:
    """The fused activation on plain numbers.

    Even NONE clamps to the type's finite range, so an infinity becomes the largest number.
    NaN stays NaN.
    """
    if not is_float(x.dtype) and activation not in BOUNDS:
        return x
    limits: Any = jnp.finfo(x.dtype) if is_float(x.dtype) else jnp.iinfo(x.dtype)
    low, high = BOUNDS.get(activation, (-np.inf, np.inf))
    low, high = limits.min if low == -np.inf else low, min(high, limits.max)
    # For an unsigned type, -1 wraps round as it does in the kernels.
    return lax.clamp(np.asarray(low).astype(x.dtype), x, np.asarray(high, x.dtype))


def code_range(activation: Activation, out: QType) -> tuple[int, int]:
    """On quantized numbers a fused activation only narrows the clamp."""
    bounds = np.array(BOUNDS.get(activation, (-np.inf, np.inf)), np.float32)
    low, high = round_away(bounds / np.float32(out.scale)).astype(np.float64) + out.zero_point
    return int(max(low, out.min)), int(min(high, out.max))


def saturate(x: Array, out: QType, activation: Activation = "NONE") -> Array:
    """Clamp wide numbers that already include the zero point, and store them."""
    return clamp(x, *code_range(activation, out)).astype(out.storage)


def requantize(
    x: Array, real: Any, out: QType, activation: Activation = "NONE", bound: int = INT32_MAX
) -> Array:
    """Codes for int32 `x` times a real or a `Multiplier`, in fixed point, given |x| <= bound."""
    m = real if isinstance(real, Multiplier) else Multiplier.of(real)
    m = Multiplier(per_channel(m.mantissa, x), per_channel(m.exponent, x))
    return rescale(x, m, out.zero_point, *code_range(activation, out), bound).astype(out.storage)


def multiply_unchecked(x: Array, mantissa: Any, exponent: Array) -> Array:
    """x * mantissa * 2^(exponent - 31), for kernels that take -31 <= exponent <= 0 on trust.

    Outside that range their shifts are undefined in C++, and the result is meaningless. This gives
    what x86 does, where a shift uses only the low bits of its count.
    """
    x, bits = high_multiply(x, mantissa), -exponent
    mask = ((np.uint32(1) << (bits & 31).astype(np.uint32)) - np.uint32(1)).astype(np.int32)
    mask = mask | -((bits >> 5) & 1)
    return (x >> (bits & 31)) + ((x & mask) > (mask >> 1) + (x < 0)).astype(np.int32)


def on_dimensions(op: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """The `symbolic` form of an op on two operands that may have a fused activation."""

    def symbolic(x: Any, y: Any, fused_activation_function: str = "NONE", **_: Any) -> Any:
        result = op(x, y)
        if result is NotImplemented or fused_activation_function not in BOUNDS:
            return result
        low, high = BOUNDS[fused_activation_function]
        result = shape_arithmetic.maximum(np.asarray(result, object), low)
        return result if high == np.inf else shape_arithmetic.minimum(result, high)

    return symbolic
