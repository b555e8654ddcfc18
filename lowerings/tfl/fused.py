"""What ends many `tfl` ops: the fused activation and, if quantized, the rescale to the output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.convolution import per_channel
from lowerings.exact import clamp, round_away
from lowerings.fixed_point import INT32_MAX, Multiplier, rescale
from lowerings.types import Array, QType, is_float

Activation: TypeAlias = Literal["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]

# The kernels that fuse an activation as a clamp take TANH and SIGN_BIT and do nothing for them.
_BOUNDS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def activate(x: Array, activation: Activation) -> Array:
    """The fused activation on plain numbers.

    Even NONE clamps to the type's finite range, so an infinity becomes the largest number.
    NaN stays NaN.
    """
    if not is_float(x.dtype) and activation not in _BOUNDS:
        return x
    limits: Any = jnp.finfo(x.dtype) if is_float(x.dtype) else jnp.iinfo(x.dtype)
    low, high = _BOUNDS.get(activation, (-np.inf, np.inf))
    low, high = max(low, limits.min), min(high, limits.max)
    return lax.clamp(np.asarray(low, x.dtype), x, np.asarray(high, x.dtype))


def code_range(activation: Activation, out: QType) -> tuple[int, int]:
    """On quantized numbers a fused activation only narrows the clamp."""
    bounds = np.array(_BOUNDS.get(activation, (-np.inf, np.inf)), np.float32)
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


def on_dimensions(op: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """The `symbolic` form of an op on two operands. It declines if an activation is fused."""

    def symbolic(x: Any, y: Any, fused_activation_function: str = "NONE", **_: Any) -> Any:
        return op(x, y) if fused_activation_function == "NONE" else NotImplemented

    return symbolic
