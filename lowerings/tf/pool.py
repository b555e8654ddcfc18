"""Pooling. Padding never counts as part of a window."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax

from lowerings.context import Context, Target
from lowerings.elementwise import differentiated
from lowerings.errors import Unsupported
from lowerings.pooling import searchable, window_count, window_max, window_sum
from lowerings.products import settle
from lowerings.reduction import widened
from lowerings.registry import rule
from lowerings.tf.image_layout import AnyPadding, Format2D, Format3D, Layout, Sliding
from lowerings.tf.peaks import candidates, peak_positions, read_at
from lowerings.types import Array, Static, TensorType
from lowerings.window import Padding, Window

TIE_3D = 1e-5
"""The gradient of a 3-D maximum goes, undivided, to every element that is this close to it."""


@rule("tf.MaxPool")
def max_pool(
    x: Array,
    *,
    ctx: Context,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: AnyPadding,
    explicit_paddings: Sequence[int] = (),
    data_format: Format2D = "NHWC",
) -> Array:
    """The search starts from the lowest finite number and passes over NaN. The first tie wins."""
    layout = Layout.of(data_format)
    if layout.ordered(ksize, "ksize")[-1] != 1:
        return layout.outward(_across_channels(layout.inward(x), layout, ksize, strides))
    window = pool_window(x.shape, data_format, ksize, strides, padding, explicit_paddings)

    @differentiated(lambda dx, y, x: read_at(dx, peak_positions(x, window)))
    def pooled(x: Array) -> Array:
        return window_max(searchable(_source(x, window, ctx.target)), window, ctx.target)

    return layout.outward(pooled(layout.inward(x)))


@rule("tf.MaxPoolV2")
def max_pool_v2(
    x: Array,
    ksize: Static,
    strides: Static,
    *,
    ctx: Context,
    padding: Padding,
    data_format: Format2D = "NHWC",
) -> Array:
    sizes, steps = ksize.tolist(), strides.tolist()
    return max_pool(
        x, ctx=ctx, ksize=sizes, strides=steps, padding=padding, data_format=data_format
    )


@rule("tf.MaxPool3D")
def max_pool_3d(
    x: Array,
    *,
    ctx: Context,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    data_format: Format3D = "NDHWC",
) -> Array:
    """NaN wins. In TensorFlow that depends on its place in the window."""
    layout = Layout.of(data_format)
    window = pool_window(x.shape, data_format, ksize, strides, padding)

    @differentiated(lambda dx, y, x: sum_at_ties(x, y, dx, window))
    def pooled(x: Array) -> Array:
        return window_max(_source(x, window, ctx.target), window, ctx.target)

    return layout.outward(pooled(layout.inward(x)))


@rule("tf.MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Array,
    *,
    outs: Sequence[TensorType],
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    include_batch_in_index: bool = False,
) -> list[Array]:
    """The indices are into the flattened image, or the flattened batch."""
    places = peak_positions(x, pool_window(x.shape, "NHWC", ksize, strides, padding))
    dtype = outs[1].dtype
    index = places.astype(dtype) * x.shape[-1] + lax.broadcasted_iota(dtype, places.shape, 3)
    if include_batch_in_index:
        index += lax.broadcasted_iota(dtype, places.shape, 0) * math.prod(x.shape[1:])
    return [read_at(x, places), index.astype(dtype)]


@rule("tf.AvgPool")
def avg_pool(
    x: Array,
    *,
    ctx: Context,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    data_format: Format2D = "NHWC",
) -> Array:
    return average(x, data_format, ksize, strides, padding, ctx.target)


@rule("tf.AvgPool3D")
def avg_pool_3d(
    x: Array,
    *,
    ctx: Context,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    data_format: Format3D = "NDHWC",
) -> Array:
    return average(x, data_format, ksize, strides, padding, ctx.target)


def average(
    x: Array,
    data_format: str,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    target: Target,
) -> Array:
    layout = Layout.of(data_format)
    window = pool_window(x.shape, data_format, ksize, strides, padding)
    wide = widened(_source(layout.inward(x), window, target))
    y = window_sum(wide, window, target) / window_count(wide.shape, window).astype(wide.dtype)
    return layout.outward(y.astype(x.dtype))


def pool_window(
    shape: Sequence[int],
    data_format: str,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: AnyPadding,
    explicit_paddings: Sequence[int] = (),
) -> Window:
    """`shape` is in `data_format`, but the window is for channels that come last."""
    sliding = Sliding.of(data_format, strides, padding, (), explicit_paddings)
    sizes = sliding.layout.spatial(ksize, "ksize")
    window = sliding.window(sliding.layout.ordered(shape, "input"), sizes)
    if padding == "EXPLICIT" and any(max(p) >= n for p, n in zip(window.pads, sizes, strict=True)):
        raise Unsupported(f"its padding must be smaller than its window, {list(sizes)}.")
    return window


def sum_at_ties(x: Array, y: Array, dx: Array, window: Window) -> Array:
    """For each window, the sum of `dx` where `x` comes within `TIE_3D` of the maximum `y`."""
    ties = jnp.abs(candidates(x, window) - y[..., None, :]) < TIE_3D
    return jnp.where(ties, candidates(dx, window), 0).sum(-2, dx.dtype)


def _source(x: Array, window: Window, target: Target) -> Array:
    """Where windows overlap, each would otherwise repeat the elementwise work that made `x`."""
    pairs = zip(window.sizes, window.strides, strict=True)
    overlap = window.sizes != x.shape[1:-1] and any(size != stride for size, stride in pairs)
    return settle(x, target) if overlap else x


def _across_channels(
    x: Array, layout: Layout, ksize: Sequence[int], strides: Sequence[int]
) -> Array:
    *others, size = layout.ordered(ksize, "ksize")
    if set(others) != {1} or tuple(ksize) != tuple(strides) or size < 1 or x.shape[-1] % size:
        raise Unsupported(
            "a window across channels must span nothing else, equal its strides and divide the "
            f"{x.shape[-1]} channels, but is {list(ksize)} with the strides {list(strides)}."
        )
    return jnp.max(x.reshape(*x.shape[:-1], x.shape[-1] // size, size), -1)
