"""Activation functions as ops of their own."""

from __future__ import annotations

import jax
import numpy as np

from lowerings.exact import lookup, round_away
from lowerings.registry import rule
from lowerings.tfl.fused import saturate
from lowerings.types import Array, QArray, QType, require_storage


@rule("tfl.logistic")
def logistic(x: Array) -> Array:
    return jax.nn.sigmoid(x)


@rule("tfl.logistic")
def logistic_quantized(x: QArray, *, out: QType) -> Array:
    """An 8-bit input has 256 values, so a table gives the same bits on every backend."""
    require_storage(x.type, np.int8, np.uint8)
    real = x.type.dequantize(x.type.all_codes())
    with np.errstate(over="ignore"):
        y = 1 / (1 + np.exp(-real.astype(np.float64)).astype(np.float32))
    table = saturate(round_away(y * (1 / np.float32(out.scale))) + out.zero_point, out)
    return lookup(np.asarray(table), x)
