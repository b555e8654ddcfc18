"""The gradients of the pools, and the gradients of those. `x` and `y` are the pool's own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from lowerings.context import Context, Target
from lowerings.registry import rule
from lowerings.slicing import sizes_from
from lowerings.tf.image_layout import (
    AnyPadding,
    Format2D,
    Format3D,
    Layout,
    pull_back,
    require_shape,
)
from lowerings.tf.peaks import add_at, candidates, chosen, first, peak_positions, positions
from lowerings.tf.pool import average, pool_window, sum_at_ties
from lowerings.types import Array, Static
from lowerings.window import Padding, Window


@rule("tf.MaxPoolGrad")
def max_pool_grad(
    x: Array,
    y: Array,
    dy: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: AnyPadding,
    explicit_paddings: Sequence[int] = (),
    data_format: Format2D = "NHWC",
) -> Array:
    """It finds the maxima anew."""
    layout = Layout.of(data_format)
    window = pool_window(x.shape, data_format, ksize, strides, padding, explicit_paddings)
    x, dy = layout.inward(x), layout.inward(dy)
    _require_pooled(dy, x, window, "grad")
    return layout.outward(add_at(x.shape, peak_positions(x, window), dy))


@rule("tf.MaxPoolGradV2")
def max_pool_grad_v2(
    x: Array,
    y: Array,
    dy: Array,
    ksize: Static,
    strides: Static,
    *,
    padding: Padding,
    data_format: Format2D = "NHWC",
) -> Array:
    sizes, steps = ksize.tolist(), strides.tolist()
    return max_pool_grad(
        x, y, dy, ksize=sizes, strides=steps, padding=padding, data_format=data_format
    )


@rule("tf.MaxPool3DGrad")
def max_pool_3d_grad(
    x: Array,
    y: Array,
    dy: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    data_format: Format3D = "NDHWC",
) -> Array:
    layout = Layout.of(data_format)
    window = pool_window(x.shape, data_format, ksize, strides, padding)
    x, y, dy = map(layout.inward, (x, y, dy))
    _require_pooled(y, x, window, "orig_output")
    return layout.outward(pull_back(lambda dx: sum_at_ties(x, y, dx, window), x.shape, dy))


@rule("tf.MaxPoolGradWithArgmax")
def max_pool_grad_with_argmax(
    x: Array,
    dy: Array,
    argmax: Array,
    *,
    ctx: Context,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    include_batch_in_index: bool = False,
) -> Array:
    _require_pooled(dy, x, pool_window(x.shape, "NHWC", ksize, strides, padding), "grad")
    images, index = _image_indices(x, argmax, include_batch_in_index, ctx)
    zeros = jnp.zeros((x.shape[0], math.prod(x.shape[1:])), dy.dtype)
    return zeros.at[images, index].add(dy).reshape(x.shape)


@rule("tf.MaxPoolGradGradWithArgmax")
def max_pool_grad_grad_with_argmax(
    x: Array,
    ddx: Array,
    argmax: Array,
    *,
    ctx: Context,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    include_batch_in_index: bool = False,
) -> Array:
    images, index = _image_indices(x, argmax, include_batch_in_index, ctx)
    return jnp.reshape(ddx, (x.shape[0], math.prod(x.shape[1:])))[images, index]


@rule("tf.MaxPoolGradGrad")
def max_pool_grad_grad(
    x: Array,
    y: Array,
    ddx: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    data_format: Format2D = "NHWC",
) -> Array:
    window = pool_window(x.shape, data_format, ksize, strides, padding)
    return _at_first_match(x, y, ddx, window, Layout.of(data_format))


@rule("tf.MaxPoolGradGradV2")
def max_pool_grad_grad_v2(
    x: Array,
    y: Array,
    ddx: Array,
    ksize: Static,
    strides: Static,
    *,
    padding: Padding,
    data_format: Format2D = "NHWC",
) -> Array:
    window = pool_window(x.shape, data_format, ksize.tolist(), strides.tolist(), padding)
    return _at_first_match(x, y, ddx, window, Layout.of(data_format))


@rule("tf.MaxPool3DGradGrad")
def max_pool_3d_grad_grad(
    x: Array,
    y: Array,
    ddx: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    data_format: Format3D = "NDHWC",
) -> Array:
    window = pool_window(x.shape, data_format, ksize, strides, padding)
    return _at_first_match(x, y, ddx, window, Layout.of(data_format))


@rule("tf.AvgPoolGrad")
def avg_pool_grad(
    shape: Static,
    dy: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    data_format: Format2D = "NHWC",
) -> Array:
    sizes = sizes_from(shape, "orig_input_shape")
    return pull_back(
        lambda x: average(x, data_format, ksize, strides, padding, Target()), sizes, dy
    )


@rule("tf.AvgPool3DGrad")
def avg_pool_3d_grad(
    shape: Static,
    dy: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    data_format: Format3D = "NDHWC",
) -> Array:
    sizes = sizes_from(shape, "orig_input_shape")
    return pull_back(
        lambda x: average(x, data_format, ksize, strides, padding, Target()), sizes, dy
    )


def _at_first_match(x: Array, y: Array, ddx: Array, window: Window, layout: Layout) -> Array:
    """For each window, `ddx` where `x` first equals `y`."""
    require_shape(ddx, x.shape, "grad")
    x, y, ddx = map(layout.inward, (x, y, ddx))
    _require_pooled(y, x, window, "orig_output")
    matches = (candidates(x, window) == y[..., None, :]) & (positions(x.shape, window) >= 0)
    return layout.outward(chosen(candidates(ddx, window), first(matches)))


def _image_indices(x: Array, argmax: Array, with_batch: bool, ctx: Context) -> tuple[Any, Any]:
    """Which image each index is in, and where in it."""
    images, size = jnp.arange(x.shape[0]).reshape(-1, 1, 1, 1), math.prod(x.shape[1:])
    index = argmax - images * size if with_batch else argmax
    ctx.require((index >= 0) & (index < jnp.asarray(size)), "`argmax` is out of range.")
    return images, index


def _require_pooled(y: Array, x: Array, window: Window, name: str) -> None:
    require_shape(y, (x.shape[0], *window.output_sizes(x.shape), x.shape[-1]), name)
