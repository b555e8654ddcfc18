"""Colour spaces and adjustments. Channels are the last axis, and hue is in turns."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.stepwise import over, step
from lowerings.types import Array


@rule("tf.RGBToHSV")
def rgb_to_hsv(x: Array) -> Array:
    hue, low, high = _hue_and_range(x)
    return jnp.concatenate([hue, _saturation(low, high), high], -1)


@rule("tf.HSVToRGB")
def hsv_to_rgb(x: Array) -> Array:
    hue, saturation, value = _channels(x)
    return (step(1 - saturation) + step(saturation * _pure(hue))) * value


@rule("tf.AdjustHue")
def adjust_hue(x: Array, delta: Array) -> Array:
    hue, low, high = _hue_and_range(x.astype(np.float32))
    return (low + (high - low) * _pure((hue + delta) % 1)).astype(x.dtype)


@rule("tf.AdjustSaturation")
def adjust_saturation(x: Array, scale: Array) -> Array:
    hue, low, high = _hue_and_range(x.astype(np.float32))
    chroma = jnp.clip(_saturation(low, high) * scale, 0, 1) * high
    return (high - chroma + chroma * _pure(hue)).astype(x.dtype)


@rule("tf.AdjustContrastv2")
def adjust_contrast(x: Array, factor: Array) -> Array:
    if x.ndim < 3:
        raise Unsupported(f"it takes images of rank 3 or more, but has {x.shape}.")
    mean = jnp.mean(x, (-3, -2), np.float32, keepdims=True)
    return ((x - mean) * factor + mean).astype(x.dtype)


def _channels(x: Array) -> list[Array]:
    if x.shape[-1:] != (3,):
        raise Unsupported(f"it takes 3 channels, but its input is {x.shape}.")
    return [*jnp.split(x, 3, -1)]


def _hue_and_range(x: Array) -> tuple[Array, Array, Array]:
    """Of equal channels, the gradient takes the first as the highest and the last as the lowest."""
    r, g, b = _channels(x)
    high = jnp.where((r >= g) & (r >= b), r, jnp.where(g >= b, g, b))
    low = jnp.where((b <= r) & (b <= g), b, jnp.where(g <= r, g, r))
    sixth, third, two_thirds = (np.asarray(k / 6, x.dtype) for k in (1, 2, 4))
    unit = step(over(1, jnp.where(high > low, high - low, 1)) * sixth)
    rest = jnp.where(g == high, step(unit * (b - r)) + third, step(unit * (r - g)) + two_thirds)
    hue = jnp.where(high > low, jnp.where(r == high, unit * (g - b), rest), 0)
    return jnp.where(hue < 0, hue + 1, hue), low, high


def _saturation(low: Array, high: Array) -> Array:
    """As in TensorFlow, a channel that is not positive gets no gradient from it."""
    spread = high - jnp.where(low > 0, low, lax.stop_gradient(low))
    return jnp.where(high > 0, spread / jnp.where(high > 0, high, 1), 0)


def _pure(hue: Array) -> Array:
    """The fully saturated colour."""
    centre, sign, level = np.array([[3, 2, 4], [1, -1, -1], [-1, 2, 2]], hue.dtype)
    return jnp.clip(abs(step(hue * 6) - centre) * sign + level, 0, 1)
