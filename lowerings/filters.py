"""Resizing by weighted sums of many pixels, one axis at a time, in TensorFlow's float32."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from lowerings.context import Target
from lowerings.host import library
from lowerings.resize import Axis, pick, spread, stored
from lowerings.stepwise import clip, over, quietly, step
from lowerings.types import Array

MAX_UNROLLED_TAPS = 16
_CUBIC_STEPS = 1024
_LEAST_TOTAL = 1000 * np.finfo(np.float32).tiny


class Filter(NamedTuple):
    """[outputs, taps] of positions and their weights. No `inputs` means a tap for every input."""

    inputs: Array | None
    weight: Array


def apply(x: Array, rows: Filter, columns: Filter, target: Target) -> Array:
    return _along(stored(_along(x.astype(np.float32), rows, 1, target), target), columns, 2, target)


def bicubic(axis: Axis) -> Filter:
    """With half-pixel centres, taps outside the image are dropped. Otherwise the edge repeats."""
    xp, position = axis.xp, axis.positions()[:, None] - np.float32(0.5 * axis.half_pixel_centers)
    taps, whole = np.arange(-1, 3, dtype=np.float32), xp.floor(position)
    distance = abs(xp.rint((position - whole) * _CUBIC_STEPS) / _CUBIC_STEPS - taps)
    index = axis.inside(whole + taps)
    if not axis.half_pixel_centers:
        return Filter(index, _cubic(distance, -0.75))
    return Filter(index, _normalized(_cubic(distance, -0.5) * (index == whole + taps)))


@quietly
def area(axis: Axis) -> Filter:
    """What an output covers beyond the image counts for the last pixel."""
    xp, scale = axis.xp, axis.scale()
    place = xp.arange(axis.new, dtype=np.float32)[:, None]
    start, end = step(place * scale), step((place + 1) * scale)

    def weigh(index: Any) -> Array:
        edge = index.astype(np.float32)
        stop = xp.where(index == xp.asarray(axis.old, np.int32) - 1, end, xp.minimum(edge + 1, end))
        return (stop - xp.maximum(edge, start)) / scale

    return _band(axis.old, xp.floor(start), xp.ceil(end) - 1, weigh, None)


@quietly
def windowed(old: Any, new: Any, scale: Any, shift: Any, kernel: str, antialias: bool) -> Filter:
    """The output is the input scaled and then shifted, and 0 beyond it."""
    radius, function = KERNELS[kernel]
    xp, inverse = library(old, new, scale, shift), over(1, scale)
    stretch = xp.maximum(inverse, 1) if antialias else np.float32(1)
    centre = step((xp.arange(new, dtype=np.float32)[:, None] + 0.5) * inverse)
    centre = step(centre - step(inverse * shift))
    seen = (centre >= 0) & (centre <= xp.asarray(old).astype(np.float32))
    reach = step(radius * stretch)
    first, last = xp.ceil(step(centre - reach) - 0.5), xp.floor(step(centre + reach) - 0.5)

    def weigh(index: Any) -> Array:
        return function(abs((index.astype(np.float32) + 0.5 - centre) * over(1, stretch))) * seen

    band = _band(old, first, last, weigh, None if antialias else 2 * int(np.ceil(radius)) + 1)
    return band._replace(weight=_normalized(band.weight))


def _band(old: Any, first: Any, last: Any, weigh: Callable[..., Any], most: int | None) -> Filter:
    """The inputs from `first` to `last`, of which there are at `most` so many, if that is known."""
    xp = library(old, first, last)
    end = xp.asarray(old, np.int32) - 1
    first, last = (clip(bound.astype(np.int32), 0, end) for bound in (first, last))
    if xp is np:
        most = max(int(np.max(last - first)) + 1, 1)
    index = xp.arange(most or old, dtype=np.int32) + (first if most else 0)
    weight = xp.where((index >= first) & (index <= last), weigh(index), 0)
    return Filter(xp.minimum(index, last) if most else None, weight)


@quietly
def _normalized(weight: Any) -> Array:
    total = weight.sum(1, keepdims=True)
    return weight * library(total).where(abs(total) >= _LEAST_TOTAL, 1 / total, 0)


def _along(x: Array, filter: Filter, axis: int, target: Target) -> Array:
    index, weight = filter
    if index is None:
        # In a plain product, one pixel that is not finite would spoil every output.
        def product(x: Array, weight: Array) -> Array:
            y = jnp.tensordot(weight, x, (1, axis), precision=target.dot_precision)
            return jnp.moveaxis(y, 0, axis)

        finite = jnp.isfinite(x)
        spoilt = product((~finite).astype(x.dtype), jnp.abs(weight)) > 0
        return jnp.where(spoilt, np.nan, product(jnp.where(finite, x, 0), weight))
    if index.shape[1] > MAX_UNROLLED_TAPS:
        return jnp.sum(pick(x, index, axis) * weight[(..., *[None] * (3 - axis))], axis + 1)
    taps = range(index.shape[1])
    first, *rest = (pick(x, index[:, k], axis) * spread(weight[:, k], axis) for k in taps)
    return sum(rest, first)


def _cubic(x: Any, a: float) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (x - 1) * (x - 2) * (x - 2)
    return library(x).where(x < 1, near, far * (x < 2))


def _mitchell(x: Any) -> Array:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, (8 - 7 * x) * (x - 2) * (x - 2) / 18
    return library(x).where(x < 1, near, far * (x < 2))


def _lanczos(x: Any, radius: int) -> Array:
    xp, angle = library(x), np.pi * x
    wave = radius * xp.sin(angle) * xp.sin(over(angle, radius)) / (angle * angle)
    return xp.where(x <= 1e-3, 1, wave * (x <= radius))


KERNELS: dict[str, tuple[float, Callable[[Any], Any]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius=radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: library(x).exp(-2 * x * x) * (x < 1.5)),
    "box": (1, lambda x: 0.5 - 0.5 * library(x).sign(x - 0.5)),
    "triangle": (1, lambda x: (1 - x) * (x < 1)),
    "keyscubic": (2, partial(_cubic, a=-0.5)),
    "mitchellcubic": (2, _mitchell),
}
"""Each one's radius, and its weight as a function of distance."""
