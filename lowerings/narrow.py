"""Convolutions of few channels on the CPU, which vectorizes a loop only along its last axis."""

from __future__ import annotations

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Target
from lowerings.products import LANES, matmul, settle
from lowerings.types import Array
from lowerings.window import Window

MIN_COPIED_PADDING = 1 << 13
"""From this many elements, padding by whole rows is worth its extra kernels."""


def padded_rows(x: Array, window: Window, target: Target, fill: int) -> Array:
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


def pixels_at_once(w: Array, window: Window, width: int) -> int:
    """How many neighbouring outputs of a narrow layer to compute as the channels of one."""
    if not isinstance(w, np.ndarray) or window.dilations[1] > 1:
        return 1
    if window.strides[1] > window.sizes[1]:
        return 1
    inputs, outputs = w.shape[-2:]
    fits = [k for k in (2, 4, 8) if k * outputs <= LANES and k * inputs * window.strides[1] <= 32]
    return max((k for k in fits if width % k == 0), default=1)


def runs_dot(x: Array, w: Array, window: Window, target: Target, fill: int, pixels: int) -> Array:
    """`merge_pixels` as a dot, over the run of bytes that the pixels see in each row.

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
    x = padded_rows(x, replace(window, pads=(window.pads[0], (left, right))), target, fill)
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


def merge_pixels(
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
    x = padded_rows(x, replace(window, pads=pads), target, fill)
    return (
        x.reshape(*x.shape[:2], columns, joined * inputs),
        merged.reshape(height, taps, joined * inputs, pixels * outputs),
        Window((height, taps), (window.strides[0], 1), window.dilations, ((0, 0), (0, 0))),
    )
