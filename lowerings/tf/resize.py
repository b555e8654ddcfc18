"""Resizing NHWC images. All but the nearest neighbour give float32, whatever they are given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lowerings import filters, resize
from lowerings.context import Context, Target
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.resize import Axis, lerp, pick, spread, stored
from lowerings.stepwise import fixed
from lowerings.types import Array, Static


@rule("tf.ResizeNearestNeighbor")
def resize_nearest_neighbor(
    x: Array, size: Static, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    return resize.nearest(x, *image_axes(x, size, align_corners, half_pixel_centers))


@rule("tf.ResizeBilinear")
def resize_bilinear(
    x: Array,
    size: Static,
    *,
    ctx: Context,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Array:
    axes = image_axes(x, size, align_corners, half_pixel_centers)
    return _bilinear(x.astype(np.float32), axes, ctx.target)


@rule("tf.ResizeBicubic")
def resize_bicubic(
    x: Array,
    size: Static,
    *,
    ctx: Context,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Array:
    rows, columns = image_axes(x, size, align_corners, half_pixel_centers)
    return filters.apply(x, filters.bicubic(rows), filters.bicubic(columns), ctx.target)


@rule("tf.ResizeArea")
def resize_area(x: Array, size: Static, *, ctx: Context, align_corners: bool = False) -> Array:
    rows, columns = image_axes(x, size, align_corners)
    return filters.apply(x, filters.area(rows), filters.area(columns), ctx.target)


@rule("tf.ScaleAndTranslate")
def scale_and_translate(
    x: Array,
    size: Static,
    scale: Array,
    translation: Array,
    *,
    ctx: Context,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Array:
    if (kernel := kernel_type.lower()) not in filters.KERNELS:
        raise Unsupported(f"the kernel {kernel_type!r} is not one of {', '.join(filters.KERNELS)}.")
    ctx.require(scale > 0, "the scale must be positive.")
    scale, translation = fixed(scale), fixed(translation)
    rows, columns = (
        filters.windowed(axis.old, axis.new, scale[k], translation[k], kernel, antialias)
        for k, axis in enumerate(image_axes(x, size))
    )
    return filters.apply(x, rows, columns, ctx.target)


@rule("tf.ResizeNearestNeighborGrad")
def resize_nearest_neighbor_grad(
    gradient: Array, size: Static, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    axes = image_axes(gradient, size, align_corners, half_pixel_centers)
    rows, columns = (axis._replace(old=axis.new, new=axis.old).nearest() for axis in axes)
    zeros = jnp.zeros((gradient.shape[0], *size.tolist(), gradient.shape[3]), gradient.dtype)
    return zeros.at[:, rows[:, None], columns].add(gradient)


@rule("tf.ResizeBilinearGrad")
def resize_bilinear_grad(
    gradient: Array,
    x: Array,
    *,
    ctx: Context,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Array:
    options = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    return _adjoint(resize_bilinear, gradient, x, ctx=ctx, **options)


@rule("tf.ResizeBicubicGrad")
def resize_bicubic_grad(
    gradient: Array,
    x: Array,
    *,
    ctx: Context,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Array:
    options = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    return _adjoint(resize_bicubic, gradient, x, ctx=ctx, **options)


def image_axes(
    x: Array, size: np.ndarray, align_corners: bool = False, half_pixel_centers: bool = False
) -> list[Axis]:
    if align_corners and half_pixel_centers:
        raise Unsupported("align_corners and half_pixel_centers cannot both be set.")
    return resize.checked_axes(x, size, 1, align_corners, half_pixel_centers)


def _bilinear(x: Array, axes: Sequence[Axis], target: Target) -> Array:
    """Bit for bit, since a cast or a quantizer often comes next."""
    rows, columns = axes

    def blend(x: Array, axis: Axis, k: int) -> Array:
        low, high, weight = axis.taps()
        return lerp(pick(x, low, k), pick(x, high, k), spread(weight, k).astype(x.dtype))

    if (rows.old, columns.old) == (rows.new, columns.new):
        return x
    return blend(stored(blend(x, columns, 2), target), rows, 1)


def _adjoint(forward: Callable[..., Array], gradient: Array, x: Array, **options: Any) -> Array:
    size = np.array(gradient.shape[1:3], object)
    _, back = jax.vjp(lambda x: forward(x, size, **options), jnp.zeros(x.shape, np.float32))
    return back(gradient)[0].astype(x.dtype)
