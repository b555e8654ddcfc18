"""Matrix products that broadcast over their leading axes."""

from __future__ import annotations

import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.exact import unfused
from lowerings.integer_product import column_sums, integer_matmul
from lowerings.products import matmul
from lowerings.registry import rule
from lowerings.tfl.hybrid import channel_scales, quantize_rows, weight_codes
from lowerings.tfl.quantized_product import output_scales, requantize_sums, require_operands
from lowerings.types import Array, Codes, QArray, QType, TensorType, is_float, require_storage


@rule("tfl.batch_matmul")
def batch_matmul(
    x: Codes,
    y: Codes,
    *,
    ctx: Context,
    out: TensorType,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    """Floats, or int8 to int32, which is the product of the codes without their zero points."""
    floats = is_float(x.dtype) and is_float(y.dtype)
    if not floats and (x.dtype, y.dtype, out.dtype) != (np.int8, np.int8, np.int32):
        raise Unsupported("integer operands need a scale and a zero point, or an int32 result.")
    return matmul(as_rows(x, y, adj_x), y, ctx.target, adj_y).astype(out.dtype)


@rule("tfl.batch_matmul")
def batch_matmul_quantized(
    x: QArray,
    y: QArray,
    *,
    ctx: Context,
    out: QType,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    if out.storage == np.int32:
        return NotImplemented
    require_operands(x.type, y.type, wide_weights=True)
    require_storage(out, x.type.storage)
    real = output_scales(x.type, y, column_axis(y, adj_y), out)
    a, b = as_rows(x.codes, y.codes, adj_x), y.codes

    def to_codes(sums: Array, bound: int) -> Array:
        return requantize_sums(sums, real, out, "NONE", bound)

    return integer_matmul(
        a, x.type.zero_point, b, y.type.zero_point, None, ctx.target, to_codes, adj_y
    )


@rule("tfl.batch_matmul")
def batch_matmul_hybrid(
    x: Array,
    y: QArray,
    *,
    ctx: Context,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    """Every row keeps its own scale. LiteRT mixes them up if two leading axes exceed 1."""
    if not is_float(x.dtype):
        return NotImplemented
    scales = channel_scales(y, column_axis(y, adj_y))
    a, b = as_rows(x, y.codes, adj_x), weight_codes(y)
    codes, scale, zero_point = quantize_rows(a, asymmetric_quantize_inputs)
    sums = matmul(codes, b, ctx.target, adj_y).astype(np.float32)
    if zero_point is not None:
        totals = column_sums(b, ctx.target, adj_y).astype(np.float32)
        sums = sums - unfused(totals * zero_point.astype(np.float32))
    return unfused(sums * unfused(scale * scales))


def column_axis(y: QArray, adj_y: bool) -> int:
    return len(y.shape) - (2 if adj_y else 1)


def as_rows(x: Array, y: Array, adj_x: bool) -> Array:
    shapes = f"{list(x.shape)} and {list(y.shape)}"
    if min(x.ndim, y.ndim) < 2:
        raise Unsupported(f"the operands must have at least two axes, but are {shapes}.")
    leading = zip(x.shape[-3::-1], y.shape[-3::-1], strict=False)
    if any(a != b and 1 not in (a, b) for a, b in leading):
        raise Unsupported(f"the leading axes of {shapes} do not broadcast.")
    return x.swapaxes(-1, -2) if adj_x else x
