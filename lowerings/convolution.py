"""Convolution and matrix product, in the form that suits each target.

Inputs are [batch, *spatial, channels] and weights [*spatial, in / groups, out]. The forms for
the CPU follow what XLA does there: it has a fast library for dots and for ungrouped convolutions
of more than 16 channels, and vectorizes an elementwise loop only along its last axis.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Target
from lowerings.errors import Unsupported
from lowerings.types import Array, is_float
from lowerings.window import Window

Finish: TypeAlias = Callable[[Array], Array]
"""Elementwise work on the sums, whose last axis may hold several pixels: see `per_channel`."""

LANES = 64
"""A last axis this long keeps the CPU's vector units full."""

MIN_LIBRARY_WEIGHTS = 1 << 11
MIN_COPIED_PADDING = 1 << 13
"""From this many elements, padding by whole rows is worth its extra kernels."""


def per_channel(values: Any, sums: Array) -> Any:
    """Repeat a vector over channels so that it lines up with the last axis of `sums`."""
    if values.ndim == 0 or values.shape[-1] in (1, sums.shape[-1]):
        return values
    return values.__array_namespace__().tile(values, sums.shape[-1] // values.shape[-1])


def accumulator(x: Array) -> np.dtype:
    """The type in which products of `x` are summed."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return np.promote_types(x.dtype, np.float32)
    return np.dtype(np.int32 if x.dtype.itemsize == 1 else np.int64)


def matmul(x: Array, w: Array, target: Target, transposed: bool = False) -> jax.Array:
    """[..., k] by [k, n], or a broadcasting [..., m, k] by [..., k, n], in `accumulator(x)`.

    `transposed` weights are [..., n, k]. An explicit transpose of run-time int8 weights would
    keep the product from the CPU's library.
    """
    if transposed and isinstance(w, np.ndarray):
        w, transposed = w.swapaxes(-1, -2), False
    depth = w.shape[-1 if transposed else -2]
    if x.shape[-1] != depth:
        raise Unsupported(f"rows of {x.shape[-1]} elements cannot meet columns of {depth}.")
    w = w if w.dtype == x.dtype else w.astype(x.dtype)
    options: dict[str, Any] = {
        "precision": target.dot_precision if jnp.issubdtype(x.dtype, jnp.inexact) else None,
        "preferred_element_type": accumulator(x),
    }
    if w.ndim == 2 and x.size == depth and target.unbatched and w.size >= MIN_LIBRARY_WEIGHTS:
        # For one row XLA has only a scalar loop, up to 20 times slower than its library on two.
        rows = settle(jnp.broadcast_to(x.reshape(1, depth), (2, depth)), target)
        return settle(matmul(rows, w, target, transposed), target)[0].reshape(*x.shape[:-1], -1)
    if w.ndim == 2:
        return lax.dot_general(x, w, (((x.ndim - 1,), (int(transposed),)), ((), ())), **options)
    if x.dtype == np.int8 and target.form == "cpu":
        # Flattened, an operand cannot keep the layout of a transpose that produced it.
        x, w = (settle(a.ravel(), target).reshape(a.shape) for a in (x, w))
    return jnp.einsum("...mk,...nk->...mn" if transposed else "...mk,...kn->...mn", x, w, **options)


def convolve(
    x: Array, w: Array, window: Window, target: Target, finish: Finish, fill: int = 0
) -> Array:
    """finish(x * w), with x padded by `fill` and the sums in `accumulator(x)`."""
    groups = group_count(x, w)
    counts = window.output_sizes(x.shape)
    if 0 in (*counts, *x.shape, *w.shape):
        return finish(jnp.zeros((x.shape[0], *counts, w.shape[-1]), accumulator(x)))
    static = all(isinstance(n, int) for n in x.shape[1:])
    if target.form == "canonical" or (is_float(x.dtype) and (target.form != "cpu" or not static)):
        return finish(_convolution(x, w, window, target, fill))
    if groups > 1 and w.shape[-2] == 1:
        return _depthwise(x, w, window, target, finish, fill)
    if groups > 1:
        parts = zip(jnp.split(x, groups, -1), _split(w, groups), strict=True)
        sums = [convolve(a, b, window, target, lambda y: y, fill) for a, b in parts]
        return finish(jnp.concatenate(sums, -1))
    if target.form == "cpu" and static and x.ndim == 5:
        return _as_planar(x, w, window, target, finish, fill)
    if target.form != "cpu" or not static or x.ndim != 4 or window.gaps:
        return finish(_patch_dot(x, w, window, target, fill))
    return _dense_on_cpu(x, w, window, target, finish, fill)


def group_count(x: Array, w: Array) -> int:
    groups = x.shape[-1] // max(w.shape[-2], 1)
    if groups == 0 or groups * w.shape[-2] != x.shape[-1] or w.shape[-1] % groups:
        raise Unsupported(
            f"a filter from {w.shape[-2]} to {w.shape[-1]} channels does not fit an input of "
            f"{x.shape[-1]} channels."
        )
    return groups


def _split(w: Array, groups: int) -> list[Array]:
    size = w.shape[-1] // groups
    return [w[..., g * size : (g + 1) * size] for g in range(groups)]


def _convolution(x: Array, w: Array, window: Window, target: Target, fill: int) -> jax.Array:
    if fill or not all(isinstance(size, int) for pad in window.pads for size in pad):
        x, window = window.pad(x, fill), window.unpadded
    if x.dtype != w.dtype:
        common = jnp.promote_types(x.dtype, w.dtype)
        x, w = x.astype(common), w.astype(common)
    spatial = "DHW"[-len(window.pads) :]
    return lax.conv_general_dilated(
        jnp.asarray(x),
        jnp.asarray(w),
        window.strides,
        window.pads,
        lhs_dilation=window.gaps and [gap + 1 for gap in window.gaps],
        rhs_dilation=window.dilations,
        dimension_numbers=(f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"),
        feature_group_count=group_count(x, w),
        precision=target.dot_precision if is_float(x.dtype) else None,
        preferred_element_type=accumulator(x),
    )


def _patch_dot(x: Array, w: Array, window: Window, target: Target, fill: int) -> jax.Array:
    return matmul(window.patches(x, fill), w.reshape(-1, w.shape[-1]), target)


def _depthwise(
    x: Array, w: Array, window: Window, target: Target, finish: Finish, fill: int
) -> Array:
    """A sum of shifted slices, about 100 times faster on the CPU than a grouped convolution."""
    if x.shape[-1] == 1 or x.shape[-1] != w.shape[-1]:
        x = jnp.repeat(x, w.shape[-1] // x.shape[-1], -1)
    shape = (x.shape[0], *window.output_sizes(x.shape), x.shape[-1])
    channels, wide = x.shape[-1], accumulator(x)
    if (x.dtype, w.dtype) == (np.int16, np.int8) and math.prod(window.sizes) < 2**9:
        wide = np.dtype(np.int32)
    if channels < LANES and window.strides[-1] == 1 and isinstance(x.shape[-2], int):
        # A row of pixels is one long vector, in which a neighbour lies `channels` further on.
        x = _padded_rows(x, window, target, fill)[..., None]
        dilations = (*window.dilations[:-1], window.dilations[-1] * channels)
        window = replace(window.unpadded, dilations=dilations)
        taps = [lax.squeeze(tap, [-1]) for tap in window.taps(x, fill)]
    else:
        if isinstance(x.shape[-2], int):
            x = _padded_rows(x, window, target, fill).reshape(window.padded_shape(x.shape))
            window = window.unpadded
        taps = list(window.taps(x, fill))
    weights = w.astype(wide).reshape(-1, channels)
    terms = (tap.astype(wide) * per_channel(weights[k], tap) for k, tap in enumerate(taps))
    sums = functools.reduce(lax.add, terms).astype(accumulator(x))
    return settle(finish(sums), target).reshape(shape)


def _padded_rows(x: Array, window: Window, target: Target, fill: int) -> Array:
    """`window.pad(x)` with the last two axes as one, along which the CPU can use its vectors."""
    sizes = (*x.shape[1:], *(size for pad in window.pads for size in pad))
    plain = (
        window.is_padded and not window.gaps and all(isinstance(n, int) and n >= 0 for n in sizes)
    )
    if target.form != "cpu" or not plain or math.prod(x.shape[1:]) < MIN_COPIED_PADDING:
        x = window.pad(x, fill)
        return x.reshape(*x.shape[:-2], -1)
    *outer, (left, right) = window.pads
    widths = [*outer, (left * x.shape[-1], right * x.shape[-1])]
    rows = settle(x.reshape(*x.shape[:-2], -1), target)
    for axis, sides in reversed([*enumerate(widths, 1)]):
        # XLA pads element by element, but joins by copying rows.
        shapes = ((*rows.shape[:axis], n, *rows.shape[axis + 1 :]) for n in sides)
        before, after = (settle(jnp.full(shape, fill, x.dtype), target) for shape in shapes)
        rows = settle(lax.concatenate([before, rows, after], axis), target)
    return rows


def _as_planar(
    x: Array, w: Array, window: Window, target: Target, finish: Finish, fill: int
) -> Array:
    """A 3-D convolution as a 2-D one, whose channels hold the taps along the depth."""
    shape = (x.shape[0], *window.output_sizes(x.shape), w.shape[-1])
    x, window = window.pad(x, fill), window.unpadded
    size, stride, dilation = window.sizes[0], window.strides[0], window.dilations[0]
    along_depth = Window((size, 1, 1), (stride, 1, 1), (dilation, 1, 1), window.pads)
    x = lax.concatenate(list(along_depth.taps(x, fill)), 4)
    w = w.transpose(1, 2, 0, 3, 4).reshape(*w.shape[1:3], -1, w.shape[-1])
    planar = Window(window.sizes[1:], window.strides[1:], window.dilations[1:], window.pads[1:])
    return convolve(x.reshape(-1, *x.shape[2:]), w, planar, target, finish).reshape(shape)


def _dense_on_cpu(
    x: Array, w: Array, window: Window, target: Target, finish: Finish, fill: int
) -> Array:
    shape = (x.shape[0], *window.output_sizes(x.shape), w.shape[-1])
    pixels = _pixels_at_once(w, window, shape[2]) if not is_float(x.dtype) else 1
    if pixels > 2 and target.unbatched and window.sizes[1] > 1:
        return settle(finish(_runs_dot(x, w, window, target, fill, pixels)), target).reshape(shape)
    if pixels > 1:
        x, w, window = _merge_pixels(x, w, window, target, fill, pixels)
    if any(sum(pad) >= size for pad, size in zip(window.pads, window.sizes, strict=True)):
        # The library takes no more padding than SAME gives.
        x, window = settle(window.pad(x, fill), target), window.unpadded
    patch_dot, convolution = (
        functools.partial(form, w=w, window=window, target=target, fill=fill)
        for form in (_patch_dot, _convolution)
    )
    if window.sizes == x.shape[1:3] and not window.is_padded:
        sums: Array = matmul(x.reshape(x.shape[0], -1), w.reshape(-1, w.shape[-1]), target)
    elif math.prod(window.sizes) == 1 or x.shape[-1] <= 16 or x.dtype not in (np.int8, np.float32):
        sums = patch_dot(x)
    elif is_float(x.dtype):
        sums = convolution(x)
    else:  # A JAX caller may yet compile this for a GPU, which gets integer convolutions wrong.
        sums = lax.platform_dependent(x, cpu=convolution, default=patch_dot)
    return settle(finish(sums), target).reshape(shape)


def _pixels_at_once(w: Array, window: Window, width: int) -> int:
    """How many neighbouring outputs of a narrow layer to compute as the channels of one."""
    if not isinstance(w, np.ndarray) or window.dilations[1] > 1:
        return 1
    if window.strides[1] > window.sizes[1]:
        return 1
    inputs, outputs = w.shape[-2:]
    fits = [k for k in (2, 4, 8) if k * outputs <= LANES and k * inputs * window.strides[1] <= 32]
    return max((k for k in fits if width % k == 0), default=1)


def _runs_dot(x: Array, w: Array, window: Window, target: Target, fill: int, pixels: int) -> Array:
    """`_merge_pixels` as a dot, over the run of bytes that the pixels see in each row.

    That beats the library's convolution on a few channels, but not under `vmap`.
    """
    height, width, inputs, outputs = w.shape
    step, (rows, columns) = window.strides[1] * inputs, window.output_sizes(x.shape)
    run = -(-((pixels - 1) * step + width * inputs) // 16) * 16
    merged = np.zeros((height, run, pixels, outputs), w.dtype)
    for k in range(pixels):
        merged[:, k * step : k * step + width * inputs, k] = w.reshape(height, -1, outputs)
    left = window.pads[1][0]
    right = -(-((columns - pixels) * step + run) // inputs) - x.shape[2] - left
    x = _padded_rows(x, replace(window, pads=(window.pads[0], (left, right))), target, fill)
    lines = (
        np.arange(rows)[:, None, None] * window.strides[0] + np.arange(height) * window.dilations[0]
    )
    starts = lines * x.shape[-1] + np.arange(0, columns, pixels)[:, None] * step
    numbers = lax.GatherDimensionNumbers((0, 2), (), (1,))
    runs = lax.gather(
        x.reshape(x.shape[0], -1),
        starts.reshape(-1, 1).astype(np.int32),
        numbers,
        (x.shape[0], run),
        mode="promise_in_bounds",
    )
    patches = settle(runs, target).reshape(x.shape[0], -1, height * run)
    return matmul(patches, merged.reshape(height * run, -1), target)


def _merge_pixels(
    x: Array, w: Array, window: Window, target: Target, fill: int, pixels: int
) -> tuple[Array, np.ndarray, Window]:
    """The same convolution on a view of `x` that joins neighbours, giving `pixels` at a time.

    The new weights hold zeros, so this is for integers: a float infinity would spread.
    """
    height, width, inputs, outputs = w.shape
    stride = window.strides[1]
    joined = pixels * stride
    taps = -(-((pixels - 1) * stride + width) // joined)
    merged = np.zeros((height, taps * joined, inputs, pixels, outputs), w.dtype)
    for k in range(pixels):
        merged[:, k * stride : k * stride + width, :, k] = w
    columns = window.output_sizes(x.shape)[1] // pixels + taps - 1
    left = window.pads[1][0]
    pads = (window.pads[0], (left, columns * joined - x.shape[2] - left))
    x = _padded_rows(x, replace(window, pads=pads), target, fill)
    return (
        x.reshape(*x.shape[:2], columns, joined * inputs),
        merged.reshape(height, taps, joined * inputs, pixels * outputs),
        Window((height, taps), (window.strides[0], 1), window.dilations, ((0, 0), (0, 0))),
    )


def settle(y: Array, target: Target) -> Array:
    """Keep a layer's loop in the shape chosen for it, and out of the next layer's many taps."""
    return lax.optimization_barrier(y) if target.form == "cpu" else y
