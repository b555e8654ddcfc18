"""Transposed convolutions, and MediaPipe's custom one."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import jax

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.tfl.conv_layers import Convolution
from lowerings.tfl.fused import Activation
from lowerings.transposed_convolution import convolve_transposed
from lowerings.types import Array, QArray, Static, TensorType
from lowerings.window import Padding

_MEDIAPIPE_PADDINGS: dict[int, Padding] = {1: "SAME", 2: "VALID"}


@rule("tfl.transpose_conv")
def transpose_conv(
    output_shape: Static,
    w: Array | QArray,
    x: Array | QArray,
    bias: Array | None,
    *,
    ctx: Context,
    out: TensorType,
    padding: Padding,
    stride_h: int,
    stride_w: int,
    fused_activation_function: Activation = "NONE",
    quantized_bias_type: str = "FLOAT32",
) -> Array:
    """Weights are OHWI. The result has the batch size of `x`, whatever `output_shape` says.

    With a float input and int8 weights the sums are exact, where LiteRT rounds every product.
    """
    op = Convolution(
        "transposed", x, w, (1, 2, 3, 0), bias, fused_activation_function, out, ctx.target
    )
    sizes = spatial_sizes(output_shape, op)
    return apply(op, sizes, (stride_h, stride_w), padding, (1, 1), quantized_bias_type)


@rule("tfl.conv_3d_transpose")
def conv_3d_transpose(
    output_shape: Static,
    w: Array,
    x: Array,
    bias: Array | None,
    *,
    ctx: Context,
    out: TensorType,
    padding: Padding,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int = 1,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    fused_activation_function: Activation = "NONE",
) -> Array:
    """Weights are DHWOI."""
    op = Convolution(
        "transposed", x, w, (0, 1, 2, 4, 3), bias, fused_activation_function, out, ctx.target
    )
    strides = (stride_d, stride_h, stride_w)
    dilations = (dilation_d_factor, dilation_h_factor, dilation_w_factor)
    return apply(op, spatial_sizes(output_shape, op), strides, padding, dilations)


@rule("tfl.custom.Convolution2DTransposeBias")
def convolution_2d_transpose_bias(
    x: Array, w: Array, bias: Array, *, ctx: Context, out: TensorType, custom_option: bytes
) -> Array:
    """The options are a C struct: the padding, then the strides along width and height.

    XNNPACK takes the result's size from the file. Where that does not fit the input, it is the
    size that MediaPipe's own kernel works out.
    """
    code, stride_w, stride_h = struct.unpack_from("<3i", custom_option.ljust(12, b"\0"))
    if code not in _MEDIAPIPE_PADDINGS or min(stride_h, stride_w) < 1:
        raise Unsupported("its options must hold a padding and two positive strides.")
    op = Convolution("transposed", x, w, (1, 2, 3, 0), bias, "NONE", out, ctx.target)
    padding, strides = _MEDIAPIPE_PADDINGS[code], (stride_h, stride_w)
    declared = out.shape[1:3] if out.shape and len(out.shape) == 4 else (None, None)
    sizes = []
    for n, m, size, stride in zip(x.shape[1:3], declared, w.shape[1:3], strides, strict=False):
        reach = 1 if padding == "SAME" else size
        if m is None or (m - reach) // stride + 1 != n:
            excess = jax.core.max_dim(size - 1 - (n - 1) % stride, 0) if padding == "SAME" else 0
            m = (n - 1) * stride + size - excess
        sizes.append(m)
    return apply(op, sizes, strides, padding, (1, 1))


def spatial_sizes(output_shape: Static, op: Convolution) -> list[int]:
    shape, channels = output_shape.ravel().tolist(), op.w.shape[op.order[-1]]
    if len(shape) != len(op.order) or shape[-1] != channels:
        raise Unsupported(
            f"the output shape must have {len(op.order)} sizes and end in {channels}, not {shape}."
        )
    return list(shape[1:-1])


def apply(
    op: Convolution,
    sizes: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    quantized_bias_type: str = "FLOAT32",
) -> Array:
    layer = op.layer(quantized_bias_type)
    return convolve_transposed(
        layer, op.x.shape, op.weights, sizes, strides, padding, dilations, op.target
    )
