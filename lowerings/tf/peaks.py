"""Which element of each window is the largest. Arrays are [batch, *spatial, channels].

A position counts an image's pixels in row-major order, and is -1 in the padding.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from lowerings.reduction import extremes
from lowerings.types import Array
from lowerings.window import Window


def candidates(x: Array, window: Window, fill: int = 0) -> Array:
    """[batch, *windows, taps, channels]."""
    patches = window.patches(x, fill)
    return patches.reshape(*patches.shape[:-1], math.prod(window.sizes), x.shape[-1])


def positions(shape: Sequence[int], window: Window) -> Array:
    """Of the `candidates`: [1, *windows, taps, 1]."""
    pixels = jnp.arange(math.prod(shape[1:-1]), dtype=np.int32)
    return candidates(pixels.reshape(1, *shape[1:-1], 1), window, -1)


def first_peak(values: Array, inside: Array) -> Array:
    """A mask of the first of the largest candidates that are inside. NaN is the smallest."""
    ranked = jnp.where(inside & (values == values), values, extremes(values.dtype)[0])
    return first(inside & (ranked == ranked.max(-2, keepdims=True)))


def first(mask: Array) -> Array:
    """Keep only the first candidate of a mask."""
    taps = np.arange(mask.shape[-2], dtype=np.int32)[:, None]
    return taps == jnp.where(mask, taps, len(taps)).min(-2, keepdims=True)


def chosen(values: Array, mask: Array) -> Array:
    """The candidate that a mask keeps, or 0."""
    return jnp.where(mask, values, 0).sum(-2, values.dtype)


def peak_positions(x: Array, window: Window) -> Array:
    """Where a search ends that moves only to a larger number, and so never leaves a NaN."""
    values, places = candidates(x, window), positions(x.shape, window)
    stuck = first(places >= 0) & (values != values)
    return chosen(places, stuck | (first_peak(values, places >= 0) & ~stuck.any(-2, keepdims=True)))


def read_at(x: Array, places: Array) -> Array:
    taken = jnp.take_along_axis(_pixels(x), _pixels(places), 1, mode="clip")
    return taken.reshape(places.shape)


def add_at(shape: Sequence[int], places: Array, values: Array) -> Array:
    """The transpose of `read_at`."""
    zeros = jnp.zeros((shape[0], math.prod(shape[1:-1]), shape[-1]), values.dtype)
    if 0 in (*shape, *values.shape):
        return zeros.reshape(shape)
    batch, channels = jnp.arange(shape[0])[:, None, None], jnp.arange(shape[-1])
    return zeros.at[batch, _pixels(places), channels].add(_pixels(values)).reshape(shape)


def _pixels(x: Array) -> Array:
    return x.reshape(x.shape[0], math.prod(x.shape[1:-1]), x.shape[-1])
