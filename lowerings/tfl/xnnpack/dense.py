"""Fully connected layers and matrix products."""

from __future__ import annotations

from typing import Literal

import numpy as np
from ml_dtypes import int2, int4

from lowerings.context import Context
from lowerings.integer_product import integer_matmul
from lowerings.products import matmul
from lowerings.registry import rule
from lowerings.tfl import batch_matmul as batched
from lowerings.tfl import dense
from lowerings.tfl.fused import Activation
from lowerings.tfl.hybrid import channel_scales
from lowerings.tfl.quantized_product import output_scales
from lowerings.tfl.xnnpack import floats, hybrid
from lowerings.tfl.xnnpack.delegate import (
    is_stored,
    takes_activation,
    takes_bias,
    takes_bytes,
    unmatched,
)
from lowerings.tfl.xnnpack.rounding import in_fixed_point, in_float32, scale32
from lowerings.types import Array, QArray, TensorType


@rule("tfl.fully_connected", kernels="xnnpack")
def fully_connected(
    x: Array | QArray,
    w: Array | QArray,
    bias: Array | QArray | None,
    *,
    ctx: Context,
    out: TensorType,
    fused_activation_function: Activation = "NONE",
    keep_num_dims: bool = False,
    weights_format: Literal["DEFAULT", "SHUFFLED4x16INT8"] = "DEFAULT",
    asymmetric_quantize_inputs: bool = False,
    quantized_bias_type: str = "FLOAT32",
    quant_spec: bytes = b"",
    weights_storage: dense.Storage = "DENSE",
) -> Array:
    """The builtin kernel rescales in fixed point, where the reference uses float64."""
    if weights_format != "DEFAULT":
        raise unmatched("shuffled weights")
    if weights_storage != "DENSE" or quant_spec or 0 in w.shape:
        return NotImplemented
    activation, result = fused_activation_function, out.quantization
    rows = dense.as_rows(x.codes if isinstance(x, QArray) else x, w, keep_num_dims)
    addend = dense.flat_bias(bias, w)
    taken = is_stored(ctx, 1, 2) and takes_bias(bias, x) and takes_activation(activation)
    if not isinstance(w, QArray):
        if not (taken and rows.dtype == w.dtype == np.float32):
            return NotImplemented
        y: Array = matmul(rows, w, ctx.target, transposed=True)
        return floats.activate(y if addend is None else y + addend, activation)
    taken = taken and _takes_weights(w)
    if not isinstance(x, QArray):
        if not (taken and rows.dtype in (np.float32, np.float16) and w.type.storage != np.uint8):
            return NotImplemented
        y = hybrid.fully_connected(rows.astype(np.float32), w, addend, ctx.target)
        return floats.activate(y, activation).astype(out.dtype)
    if not result or w.type.bits == 16 or w.type.block_shape:
        return NotImplemented
    if taken and takes_bytes(x.type, result):
        rescale = in_float32(x.type, channel_scales(w, 0), result, activation)
    else:
        wide = addend is not None and addend.dtype == np.int64
        offset = x.type.zero_point or result.zero_point or w.type.zero_points.any()
        if x.type.bits == 16 and (wide or offset):
            return NotImplemented
        rescale = in_fixed_point(output_scales(x.type, w, 0, result), result, activation)
    return dense.multiply_codes(QArray(rows, x.type), w, addend, result, rescale, ctx.target)


@rule("tfl.batch_matmul", kernels="xnnpack")
def batch_matmul(
    x: Array | QArray,
    y: QArray,
    *,
    ctx: Context,
    out: TensorType,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    if y.type.storage != np.int8 or y.type.zero_points.any():
        return NotImplemented
    a, b = batched.as_rows(x.codes if isinstance(x, QArray) else x, y.codes, adj_x), y.codes
    if a.dtype == np.float32:
        if not is_stored(ctx, 1):
            raise unmatched("a product of floats and quantized numbers that are not constant")
        scales = channel_scales(y, batched.column_axis(y, adj_y))
        return hybrid.multiply(a, b, scales, None, ctx.target, adj_y)
    result = out.quantization
    if not (isinstance(x, QArray) and result and takes_bytes(x.type, y.type, result)):
        return NotImplemented
    rescale = in_float32(x.type, scale32(y.type), result, "NONE")
    return integer_matmul(a, x.type.zero_point, b, 0, None, ctx.target, rescale, adj_y)


def _takes_weights(w: QArray) -> bool:
    type = w.type
    if type.block_shape:
        return type.storage == int4 and type.block_shape[-1] % 32 == 0
    if type.storage == np.uint8:
        return not type.scales.ndim
    if type.zero_points.any():
        if type.bits < 8:
            raise unmatched("weights of under 8 bits that have a zero point")
        return False
    if type.storage == int2 and type.scales.size != w.shape[0]:
        return False
    return type.bits <= 8 and w.shape[1] * type.bits % 8 == 0
