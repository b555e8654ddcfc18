"""Broadcasting arithmetic on two operands."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from lowerings.fixed_point import Multiplier, multiply
from lowerings.registry import rule
from lowerings.tfl.fused import Activation, activate, on_dimensions, requantize
from lowerings.types import Array, QArray, QType, require_storage


@rule("tfl.add", symbolic=on_dimensions(np.add))
def add(
    x: Array,
    y: Array,
    *,
    fused_activation_function: Activation = "NONE",
    pot_scale_int16: bool = True,
) -> Array:
    return activate(jnp.add(x, y), fused_activation_function)


@rule("tfl.add")
def add_quantized(
    x: QArray,
    y: QArray,
    *,
    out: QType,
    fused_activation_function: Activation = "NONE",
    pot_scale_int16: bool = True,
) -> Array:
    """Both operands go to a common scale, 2^20 times finer than twice the coarser one's."""
    require_storage(out, np.int8, np.uint8)
    common = 2 * max(x.type.scale, y.type.scale)
    a, b = (multiply(v.centered() << 20, Multiplier.of(v.type.scale / common)) for v in (x, y))
    real = common / (2**20 * out.scale)
    return requantize(a + b, real, out, fused_activation_function, bound=255 << 20)


@rule("tfl.mul", symbolic=on_dimensions(np.multiply))
def mul(x: Array, y: Array, *, fused_activation_function: Activation = "NONE") -> Array:
    return activate(jnp.multiply(x, y), fused_activation_function)


@rule("tfl.mul")
def mul_quantized(
    x: QArray, y: QArray, *, out: QType, fused_activation_function: Activation = "NONE"
) -> Array:
    require_storage(x.type, np.int8, np.uint8)
    real = x.type.scale * y.type.scale / out.scale
    return requantize(x.centered() * y.centered(), real, out, fused_activation_function, 255 * 255)
