"""The speech front end. Its kernels work in float64, as this does wherever a device can."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Target
from lowerings.errors import NeedsValue, Unsupported
from lowerings.types import Array

_LEAST_ENERGY = 1e-12


def spectrogram(samples: Array, size: int, stride: int, squared: bool, target: Target) -> Array:
    """[samples, channels] to [channels, frames, bins], through a periodic Hann window."""
    if size < 2 or stride < 1 or samples.ndim != 2:
        raise Unsupported("it needs an input of rank 2, a window of at least 2 and a stride.")
    length = 1 << (size - 1).bit_length()
    count = jax.core.max_dim((samples.shape[0] - size) // stride + 1, 0)
    if count == 0:
        return jnp.zeros((samples.shape[1], 0, length // 2 + 1), np.float32)
    places = lax.iota(np.int32, count)[:, None] * stride + np.arange(size, dtype=np.int32)
    power = _power(jnp.take(samples.T, places, 1, mode="clip"), length, _widest(target))
    return power if squared else jnp.sqrt(power)


def mfcc(
    power: Array, rate: Array, low: float, high: float, bands: int, kept: int, ctx: Context
) -> Array:
    """As in the kernels, the result is 0 if `high` is a bin or more above half the rate."""
    bins, wide = power.shape[-1], _widest(ctx.target)
    if not isinstance(bins, int):
        raise NeedsValue("the number of frequency bins must be known.")
    if not (0 <= low < high and 0 < kept <= bands and bins >= 2):
        raise Unsupported("it needs rising limits, 2 bins, and no more coefficients than channels.")
    ctx.require(rate > 0, "the sample rate is not positive.")
    xp: Any = np if isinstance(rate, np.ndarray) else jnp
    step = 0.5 * xp.maximum(rate.reshape(()), 1).astype(np.float64) / (bins - 1)
    index, last = np.arange(bins), xp.floor(high / step)
    used = (index >= xp.floor(1.5 + low / step)) & (index <= last)

    def mel(hertz: Any) -> Any:
        return xp.log1p(hertz / 700)

    place = (mel(index * step) - mel(low)) / (mel(high) - mel(low)) * (bands + 1)
    triangles = xp.maximum(1 - abs(place[:, None] - np.arange(1, bands + 1)), 0) * used[:, None]
    angles = np.outer(np.arange(bands) + 0.5, np.arange(kept)) * np.pi / bands
    cosines = np.sqrt(2 / bands) * np.cos(angles) * (last < bins)

    def times(x: Array, matrix: Array) -> Array:
        return jnp.matmul(x, matrix.astype(wide), precision=lax.Precision.HIGHEST)

    energies = times(jnp.sqrt(jnp.where(used, power, 1).astype(wide)), triangles)
    return times(jnp.log(jnp.maximum(energies, _LEAST_ENERGY)), cosines).astype(np.float32)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _power(frames: Array, length: int, dtype: type) -> Array:
    spectrum = _spectrum(frames, length, dtype)
    return (spectrum.real**2 + spectrum.imag**2).astype(np.float32)


@_power.defjvp
def _power_slope(length: int, dtype: type, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """In float32: JAX transposes it once 64-bit types are off again."""
    spectrum, change = (_spectrum(x, length, np.float32) for x in (*primals, *tangents))
    slope = 2 * (spectrum.real * change.real + spectrum.imag * change.imag)
    with jax.enable_x64(True):
        return _power(primals[0], length, dtype), slope


def _spectrum(frames: Array, length: int, dtype: type) -> Array:
    size = frames.shape[-1]
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
    return jnp.fft.rfft(frames * window.astype(dtype), length)


def _widest(target: Target) -> type:
    return np.float32 if target.form == "tpu" else np.float64
