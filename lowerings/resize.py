"""Resizing NHWC images, with the float32 coordinates of TensorFlow and LiteRT.

Indices and weights are NumPy if both sizes are known, and are computed on the device if not.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Target
from lowerings.errors import Unsupported
from lowerings.exact import round_away, rounded
from lowerings.stepwise import over, step
from lowerings.types import Array


class Taps(NamedTuple):
    """For each output position, the two inputs that it lies between and the weight of `high`."""

    low: Array
    high: Array
    weight: Array


class Axis(NamedTuple):
    """One axis of a resize. Either size may be symbolic."""

    old: Any
    new: Any
    align_corners: bool
    half_pixel_centers: bool

    @property
    def xp(self) -> Any:
        return jnp if any(map(jax.export.is_symbolic_dim, (self.old, self.new))) else np

    def spans(self) -> tuple[Array, Array]:
        """An input length and the output length that covers it, as int32."""
        old, new = self.xp.asarray(self.old, np.int32), self.xp.asarray(self.new, np.int32)
        less = (self.align_corners & (new > 1)).astype(np.int32)
        return old - less, self.xp.maximum(new - less, 1)

    def inside(self, index: Array) -> Array:
        return self.xp.clip(index.astype(np.int32), 0, self.xp.asarray(self.old, np.int32) - 1)

    def nearest(self) -> Array:
        position = self.positions()
        return self.inside(round_away(position) if self.align_corners else self.xp.floor(position))

    def taps(self) -> Taps:
        position = self.positions() - np.float32(0.5 * self.half_pixel_centers)
        low, high = self.inside(self.xp.floor(position)), self.inside(self.xp.ceil(position))
        return Taps(low, high, position - low.astype(np.float32))

    def scale(self) -> Array:
        return over(*(span.astype(np.float32) for span in self.spans()))

    def positions(self) -> Array:
        centres = self.xp.arange(self.new, dtype=np.float32) + 0.5 * self.half_pixel_centers
        return rounded(centres * self.scale())


def axes(x: Array, size: Sequence[Any], *options: bool) -> list[Axis]:
    """The rows and the columns, given `align_corners` and `half_pixel_centers`."""
    return [Axis(old, new, *options) for old, new in zip(x.shape[1:3], size, strict=True)]


def checked_axes(x: Array, size: np.ndarray, least: int, *options: bool) -> list[Axis]:
    """`axes` from an operand, whose sizes must be at `least` this."""
    if x.ndim != 4 or size.shape != (2,):
        raise Unsupported(f"it takes a 4-D image and 2 sizes, but has {x.shape} and {size.shape}.")
    found = axes(x, size.tolist(), *options)
    for old, new, *_ in found:
        if not jax.export.is_symbolic_dim(new) and (new < least or (new and old == 0)):
            raise Unsupported(f"it cannot resize an axis from {old} to {new}.")
    return found


def pick(x: Array, index: Array, axis: int) -> Array:
    """x at these positions along `axis`: a broadcast, if they only repeat each element."""
    old, new = x.shape[axis], index.shape[0]
    if isinstance(index, np.ndarray) and old and new and new % old == 0:
        factor = new // old
        if np.array_equal(index, np.arange(new) // factor):
            return x if factor == 1 else jnp.repeat(x, factor, axis)
    where = (*[slice(None)] * axis, index)
    return jnp.asarray(x).at[where].get(mode="promise_in_bounds", wrap_negative_indices=False)


def spread(weight: Array, axis: int) -> Array:
    """Weights along one axis of an image."""
    return weight.reshape(weight.shape[0], *[1] * (3 - axis))


def blend(x: Array, taps: Taps, axis: int, one: int = 1) -> Array:
    """Interpolate along one axis, in the weights' type. The two weights add up to `one`."""
    weight = spread(taps.weight, axis)
    low, high = (pick(x, index, axis).astype(weight.dtype) for index in (taps.low, taps.high))
    return low * (one - weight) + high * weight


def lerp(low: Array, high: Array, weight: Array) -> Array:
    """TensorFlow's form of interpolation, with its roundings. It leaves a flat region exact."""
    return low + step((high - low) * weight)


def stored(x: Array, target: Target) -> Array:
    """Ask that x be computed once, and not again for each row that reads it."""
    return x if target.form == "canonical" else lax.optimization_barrier(x)


def nearest(x: Array, rows: Axis, columns: Axis) -> Array:
    return pick(pick(x, columns.nearest(), 2), rows.nearest(), 1)


def bilinear(x: Array, rows: Taps, columns: Taps, target: Target, one: int = 1) -> Array:
    """Columns go first, so that the larger step of an enlargement works on whole rows."""
    return blend(stored(blend(x, columns, 2, one), target), rows, 1, one)
