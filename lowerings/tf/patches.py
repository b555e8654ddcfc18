"""Ops on everything that a window sees: patches, and greyscale dilation."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp

from lowerings.errors import Unsupported
from lowerings.pooling import searchable
from lowerings.products import accumulator
from lowerings.reduction import extremes
from lowerings.registry import rule
from lowerings.tf.image_layout import Sliding, require_shape
from lowerings.tf.peaks import add_at, candidates, chosen, first_peak, positions
from lowerings.types import Array
from lowerings.window import Padding


@rule("tf.ExtractImagePatches")
def image_patches(
    x: Array,
    *,
    ksizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: Padding,
) -> Array:
    return _patches(x, ksizes, Sliding.of("NHWC", strides, padding, rates))


@rule("tf.ExtractVolumePatches")
def volume_patches(
    x: Array, *, ksizes: Sequence[int], strides: Sequence[int], padding: Padding
) -> Array:
    return _patches(x, ksizes, Sliding.of("NDHWC", strides, padding))


@rule("tf.Dilation2D")
def dilation(
    x: Array, w: Array, *, strides: Sequence[int], rates: Sequence[int], padding: Padding
) -> Array:
    """The largest of x + w in each window. The search is that of `MaxPool`."""
    sums, _, peaks = _dilation_peaks(x, w, Sliding.of("NHWC", strides, padding, rates))
    return jnp.where(peaks.any(-2), chosen(sums, peaks), extremes(x.dtype, finite=True)[0])


@rule("tf.Dilation2DBackpropInput")
def dilation_backprop_input(
    x: Array, w: Array, dy: Array, *, strides: Sequence[int], rates: Sequence[int], padding: Padding
) -> Array:
    _, places, peaks = _dilation_peaks(x, w, Sliding.of("NHWC", strides, padding, rates))
    places = chosen(places, peaks)
    require_shape(dy, places.shape, "out_backprop")
    return add_at(x.shape, places, dy)


@rule("tf.Dilation2DBackpropFilter")
def dilation_backprop_filter(
    x: Array, w: Array, dy: Array, *, strides: Sequence[int], rates: Sequence[int], padding: Padding
) -> Array:
    _, _, peaks = _dilation_peaks(x, w, Sliding.of("NHWC", strides, padding, rates))
    require_shape(dy, (*peaks.shape[:3], x.shape[-1]), "out_backprop")
    dw = jnp.where(peaks, dy[..., None, :], 0).sum((0, 1, 2), accumulator(dy))
    return dw.reshape(w.shape).astype(w.dtype)


def _patches(x: Array, ksizes: Sequence[int], sliding: Sliding) -> Array:
    return sliding.window(x.shape, sliding.layout.spatial(ksizes, "ksizes")).patches(x, 0)


def _dilation_peaks(x: Array, w: Array, sliding: Sliding) -> tuple[Array, Array, Array]:
    """Every x + w, its position, and the mask of each window's largest."""
    if w.ndim != 3 or w.shape[-1] != x.shape[-1]:
        raise Unsupported(f"a filter of {list(w.shape)} does not fit an input of {list(x.shape)}.")
    window = sliding.window(x.shape, w.shape[:2])
    sums = searchable(candidates(x, window) + w.reshape(w.shape[0] * w.shape[1], w.shape[2]))
    places = positions(x.shape, window)
    return sums, places, first_peak(sums, places >= 0)
