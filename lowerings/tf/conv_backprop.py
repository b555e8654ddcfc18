"""The gradients of convolutions. That of the input is also the transposed convolution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp

from lowerings.context import Context, Target
from lowerings.convolution import convolve
from lowerings.errors import Unsupported
from lowerings.products import settle
from lowerings.reduction import widened
from lowerings.registry import rule
from lowerings.slicing import sizes_from
from lowerings.tf.conv import as_grouped, convolution
from lowerings.tf.image_layout import (
    AnyPadding,
    Format2D,
    Format3D,
    Sliding,
    pull_back,
    require_shape,
)
from lowerings.transposed_convolution import convolve_transposed
from lowerings.types import Array, Static
from lowerings.window import Padding, Window


@rule("tf.Conv2DBackpropInput")
def conv_2d_backprop_input(
    input_sizes: Static,
    w: Array,
    dy: Array,
    *,
    ctx: Context,
    strides: Sequence[int],
    padding: AnyPadding,
    explicit_paddings: Sequence[int] = (),
    data_format: Format2D = "NHWC",
    dilations: Sequence[int] = (1, 1, 1, 1),
    use_cudnn_on_gpu: bool = True,
) -> Array:
    """`input_sizes` may be just the height and the width."""
    sliding = Sliding.of(data_format, strides, padding, dilations, explicit_paddings)
    sizes = sizes_from(input_sizes, "input_sizes")
    if len(sizes) == 2:
        sizes.insert(0 if sliding.layout.channels_first else 2, w.shape[-2])
        sizes.insert(0, dy.shape[0])
    return _input_gradient(sizes, w, dy, sliding, ctx.target)


@rule("tf.Conv3DBackpropInputV2")
def conv_3d_backprop_input(
    input_sizes: Static,
    w: Array,
    dy: Array,
    *,
    ctx: Context,
    strides: Sequence[int],
    padding: Padding,
    data_format: Format3D = "NDHWC",
    dilations: Sequence[int] = (1, 1, 1, 1, 1),
) -> Array:
    sliding = Sliding.of(data_format, strides, padding, dilations)
    return _input_gradient(sizes_from(input_sizes, "input_sizes"), w, dy, sliding, ctx.target)


@rule("tf.DepthwiseConv2dNativeBackpropInput")
def depthwise_backprop_input(
    input_sizes: Static,
    w: Array,
    dy: Array,
    *,
    ctx: Context,
    strides: Sequence[int],
    padding: AnyPadding,
    explicit_paddings: Sequence[int] = (),
    data_format: Format2D = "NHWC",
    dilations: Sequence[int] = (1, 1, 1, 1),
) -> Array:
    sliding = Sliding.of(data_format, strides, padding, dilations, explicit_paddings)
    sizes = sizes_from(input_sizes, "input_sizes")
    return _input_gradient(sizes, as_grouped(w, sizes, sliding), dy, sliding, ctx.target)


@rule("tf.Conv2DBackpropFilter")
def conv_2d_backprop_filter(
    x: Array,
    filter_sizes: Static,
    dy: Array,
    *,
    ctx: Context,
    strides: Sequence[int],
    padding: AnyPadding,
    explicit_paddings: Sequence[int] = (),
    data_format: Format2D = "NHWC",
    dilations: Sequence[int] = (1, 1, 1, 1),
    use_cudnn_on_gpu: bool = True,
) -> Array:
    sliding = Sliding.of(data_format, strides, padding, dilations, explicit_paddings)
    return _filter_gradient(x, sizes_from(filter_sizes, "filter_sizes"), dy, sliding, ctx.target)


@rule("tf.Conv3DBackpropFilterV2")
def conv_3d_backprop_filter(
    x: Array,
    filter_sizes: Static,
    dy: Array,
    *,
    ctx: Context,
    strides: Sequence[int],
    padding: Padding,
    data_format: Format3D = "NDHWC",
    dilations: Sequence[int] = (1, 1, 1, 1, 1),
) -> Array:
    sliding = Sliding.of(data_format, strides, padding, dilations)
    return _filter_gradient(x, sizes_from(filter_sizes, "filter_sizes"), dy, sliding, ctx.target)


@rule("tf.DepthwiseConv2dNativeBackpropFilter")
def depthwise_backprop_filter(
    x: Array,
    filter_sizes: Static,
    dy: Array,
    *,
    ctx: Context,
    strides: Sequence[int],
    padding: AnyPadding,
    explicit_paddings: Sequence[int] = (),
    data_format: Format2D = "NHWC",
    dilations: Sequence[int] = (1, 1, 1, 1),
) -> Array:
    sliding = Sliding.of(data_format, strides, padding, dilations, explicit_paddings)
    sizes = sizes_from(filter_sizes, "filter_sizes")
    grouped = as_grouped(jnp.zeros(sizes, x.dtype), x.shape, sliding).shape
    return _filter_gradient(x, grouped, dy, sliding, ctx.target).reshape(sizes)


def _input_gradient(
    sizes: Sequence[int], w: Array, dy: Array, sliding: Sliding, target: Target
) -> Array:
    layout = sliding.layout
    shape, dy = layout.ordered(sizes, "input_sizes"), settle(layout.inward(dy), target)
    *taps, inputs, outputs = w.shape
    counts = sliding.window(shape, taps).output_sizes(shape)
    require_shape(dy, (shape[0], *counts, outputs), "out_backprop")
    if 0 in (*shape, *dy.shape):
        return jnp.zeros(sizes, dy.dtype)
    groups = shape[-1] // max(inputs, 1)
    if groups * inputs != shape[-1] or outputs % groups:
        raise Unsupported(f"a filter of {list(w.shape)} does not fit an input of {list(sizes)}.")
    # The channels of a depthwise op stay apart until the end, as that form is the fast one.
    shares = outputs // groups if inputs == 1 < groups else 1
    groups *= shares
    w = w.reshape(*taps, inputs, groups, outputs // groups).swapaxes(-1, -3)
    w = w.reshape(*taps, outputs // groups, groups * inputs)

    def layer(w: Array, window: Window) -> Array:
        return convolve(dy, w, window, target, lambda sums: sums)

    geometry = (shape[1:-1], sliding.strides, sliding.padding, sliding.dilations)
    dx = convolve_transposed(layer, dy.shape, w, *geometry, target, groups)
    if shares > 1:
        dx = dx.reshape(*dx.shape[:-1], shape[-1], shares).sum(-1)
    return layout.outward(dx.astype(dy.dtype))


def _filter_gradient(
    x: Array, sizes: Sequence[int], dy: Array, sliding: Sliding, target: Target
) -> Array:
    x, shape = widened(x), sliding.layout.ordered(x.shape, "input")
    if all(isinstance(n, int) for n in shape[1:-1]):
        return pull_back(lambda w: convolution(x, w, sliding, target), sizes, dy)
    # A convolution's own gradient would have symbolic padding, which JAX does not take.
    x, dy = sliding.layout.inward(x), sliding.layout.inward(dy)
    window, groups = sliding.window(shape, sizes[:-2]), shape[-1] // sizes[-2]
    patches = window.patches(x, 0).reshape(-1, math.prod(window.sizes), groups, sizes[-2])
    rows = widened(dy).reshape(-1, groups, sizes[-1] // groups)
    dw = jnp.einsum("ntgi,ngo->tigo", patches, rows, precision=target.dot_precision)
    return dw.reshape(sizes).astype(dy.dtype)
