"""Normalization over the last axis."""

from __future__ import annotations

from typing import Literal

import jax.numpy as jnp
import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.fixed_functions import inverse_sqrt
from lowerings.fixed_point import multiply_varying
from lowerings.pooling import channel_sums
from lowerings.registry import rule
from lowerings.tfl.fused import saturate
from lowerings.tfl.tables import require_float
from lowerings.types import Array, QArray, QType, require_storage


@rule("tfl.l2_normalization")
def l2_normalization(x: Array, *, fused_activation_function: Literal["NONE"] = "NONE") -> Array:
    """The norm is at least 1e-6."""
    require_float(x)
    squares = jnp.sum(x * x, -1, keepdims=True)
    return x / jnp.sqrt(jnp.maximum(squares, 1e-12))


@rule("tfl.l2_normalization")
def l2_normalization_quantized(
    x: QArray, *, out: QType, fused_activation_function: Literal["NONE"] = "NONE"
) -> Array:
    """uint8 gains its factor of 128 before the multiplication, and int8 in the shift after it."""
    require_storage(x.type, np.int8, np.uint8)
    if out != (wanted := QType.per_tensor(x.type.storage, 1 / 128, x.type.min + 128)):
        raise Unsupported(f"its result must be {wanted}, but is {out}.")
    v, early = x.centered(), 7 if out.storage == np.uint8 else 0
    mantissa, exponent = inverse_sqrt(jnp.sum(v * v, -1, np.int32, keepdims=True))
    y = multiply_varying(v << early, mantissa, exponent + (7 - early))
    return saturate(y + out.zero_point, out)


@rule("tfl.local_response_normalization")
def local_response_normalization(
    x: Array,
    *,
    ctx: Context,
    radius: int = 0,
    bias: float = 0.0,
    alpha: float = 0.0,
    beta: float = 0.0,
) -> Array:
    """The reference kernel's window stops one channel short on the far side.

    The kernel that LiteRT runs by default has TensorFlow's symmetric window.
    """
    require_float(x)
    if radius < 0:
        raise Unsupported(f"its radius is {radius}, but must not be negative.")
    width = 2 * radius + (ctx.target.kernels != "reference")
    squares = channel_sums(x * x, radius, width - 1 - radius) if width else jnp.zeros_like(x)
    return x * (bias + alpha * squares) ** -beta
