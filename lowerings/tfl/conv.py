"""Two-dimensional convolutions."""

from __future__ import annotations

import numpy as np

from lowerings.context import Context
from lowerings.convolution import convolve, per_channel
from lowerings.errors import Unsupported
from lowerings.integer_product import integer_convolution
from lowerings.registry import rule
from lowerings.tfl.fused import Activation, activate, requantize
from lowerings.types import Array, QArray, QType, TensorType, is_float, require_storage
from lowerings.window import Padding, Window


@rule("tfl.conv_2d")
def conv_2d(
    x: Array | QArray,
    w: Array | QArray,
    bias: Array | None,
    *,
    ctx: Context,
    out: TensorType,
    padding: Padding,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    fused_activation_function: Activation = "NONE",
) -> Array:
    """Weights are OHWI. Fewer input channels in them than in `x` make the convolution grouped."""
    strides, dilations = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    window = Window.over(x.shape, w.shape[1:3], strides, padding, dilations)
    return _convolve(x, w, (1, 2, 3, 0), bias, window, fused_activation_function, out, ctx)


@rule("tfl.depthwise_conv_2d")
def depthwise_conv_2d(
    x: Array | QArray,
    w: Array | QArray,
    bias: Array | None,
    *,
    ctx: Context,
    out: TensorType,
    padding: Padding,
    stride_h: int,
    stride_w: int,
    depth_multiplier: int = 1,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    fused_activation_function: Activation = "NONE",
) -> Array:
    """Weights are 1HWO. As in LiteRT, the shapes overrule `depth_multiplier`."""
    strides, dilations = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    window = Window.over(x.shape, w.shape[1:3], strides, padding, dilations)
    return _convolve(x, w, (1, 2, 0, 3), bias, window, fused_activation_function, out, ctx)


def _convolve(
    x: Array | QArray,
    w: Array | QArray,
    to_hwio: tuple[int, ...],
    bias: Array | None,
    window: Window,
    activation: Activation,
    out: TensorType,
    ctx: Context,
) -> Array:
    if isinstance(x, QArray) and isinstance(w, QArray) and out.quantization:
        return _quantized(x, w, to_hwio, bias, window, activation, out.quantization, ctx)
    if isinstance(x, QArray) or isinstance(w, QArray) or not is_float(w.dtype):
        raise Unsupported("the input and the weights must be both float or both quantized.")

    def finish(sums: Array) -> Array:
        return activate(sums if bias is None else sums + per_channel(bias, sums), activation)

    return convolve(x, w.transpose(to_hwio), window, ctx.target, finish)


def _quantized(
    x: QArray,
    w: QArray,
    to_hwio: tuple[int, ...],
    bias: Array | None,
    window: Window,
    activation: Activation,
    out: QType,
    ctx: Context,
) -> Array:
    """The int8 kernels take the weights' zero point to be 0, whatever the file says."""
    require_storage(x.type, np.int8, np.uint8)
    if w.type.axis not in (None, to_hwio[-1]):
        raise Unsupported("the weights' scales must lie along their output channels.")
    real = x.type.scale * w.type.scales.astype(np.float64) / out.scale
    return integer_convolution(
        x.codes,
        x.type.zero_point,
        w.codes.transpose(to_hwio),
        w.type.zero_point if w.type.storage == np.uint8 else 0,
        bias,
        window,
        ctx.target,
        lambda sums, bound: requantize(sums, real, out, activation, bound),
    )
