"""Fully connected layers."""

from __future__ import annotations

from typing import Literal

import numpy as np

from lowerings.context import Context
from lowerings.convolution import matmul
from lowerings.errors import Unsupported
from lowerings.exact import round_away
from lowerings.integer_product import integer_matmul
from lowerings.registry import rule
from lowerings.tfl.fused import Activation, activate, saturate
from lowerings.types import Array, QArray, QType, is_float, require_storage


@rule("tfl.fully_connected")
def fully_connected(
    x: Array,
    w: Array,
    bias: Array | None,
    *,
    ctx: Context,
    fused_activation_function: Activation = "NONE",
    keep_num_dims: bool = False,
    weights_format: Literal["DEFAULT"] = "DEFAULT",
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    """Weights are [out, in]."""
    if not (is_float(x.dtype) and is_float(w.dtype)):
        raise Unsupported("integer operands need a scale and a zero point.")
    y = matmul(_rows(x, w, keep_num_dims), w.T, ctx.target)
    return activate(y if bias is None else y + bias.reshape(-1), fused_activation_function)


@rule("tfl.fully_connected")
def fully_connected_quantized(
    x: QArray,
    w: QArray,
    bias: Array | None,
    *,
    ctx: Context,
    out: QType,
    fused_activation_function: Activation = "NONE",
    keep_num_dims: bool = False,
    weights_format: Literal["DEFAULT"] = "DEFAULT",
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    """Unlike the convolutions, the reference kernel rescales in float64 and rounds once."""
    require_storage(x.type, np.int8, np.uint8)
    if w.type.axis not in (None, 0):
        raise Unsupported("the weights' scales must lie along their output channels.")
    real = x.type.scale * w.type.scales.astype(np.float64) / out.scale

    def rescale(sums: Array, bound: int) -> Array:
        rounded = round_away(sums.astype(np.float64) * real)
        return saturate(rounded + out.zero_point, out, fused_activation_function)

    w_zero = w.type.zero_point if w.type.axis is None else 0
    rows = _rows(x.codes, w.codes, keep_num_dims)
    return integer_matmul(rows, x.type.zero_point, w.codes.T, w_zero, bias, ctx.target, rescale)


def _rows(x: Array, w: Array, keep_num_dims: bool) -> Array:
    return x if keep_num_dims else x.reshape(-1, w.shape[-1])
