"""Conversions to, from and between quantized types."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from lowerings.errors import Unsupported
from lowerings.exact import clamp, divide, round_away
from lowerings.registry import rule
from lowerings.tfl.fused import requantize
from lowerings.types import Array, QArray, QType, is_float


@rule("tfl.quantize")
def quantize(x: Array, *, out: QType) -> Array:
    """Infinities saturate and NaN gives the lowest code; in LiteRT's C++ both are undefined."""
    if not is_float(x.dtype):
        raise Unsupported("an integer input needs a scale and a zero point.")
    scales, zero_points = out.parameters(x.shape)
    y = round_away(divide(x.astype(np.float32), scales)) + zero_points.astype(np.float32)
    return clamp(jnp.where(jnp.isnan(y), -np.inf, y), out.min, out.max).astype(out.storage)


@rule("tfl.quantize")
def quantize_again(x: QArray, *, out: QType) -> Array:
    return requantize(x.centered(), x.type.scale / out.scale, out, bound=2**x.type.bits)


@rule("tfl.dequantize")
def dequantize(x: QArray) -> Array:
    return x.type.dequantize(x.codes)


@rule("tfl.dequantize")
def dequantize_float(x: Array) -> Array:
    if not is_float(x.dtype):
        raise Unsupported("an integer input needs a scale and a zero point.")
    return x.astype(np.float32)
