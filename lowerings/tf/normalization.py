"""Batch normalization and local response normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.elementwise import differentiated
from lowerings.errors import Unsupported
from lowerings.pooling import channel_sums
from lowerings.reduction import widened
from lowerings.registry import rule
from lowerings.tf.bias import along_channels, other_axes
from lowerings.tf.gradients import stop_gradient
from lowerings.types import Array

Format: TypeAlias = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]


@rule("tf.FusedBatchNorm", "tf.FusedBatchNormV2", "tf.FusedBatchNormV3")
def fused_batch_norm(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    outs: Sequence[Any],
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: Format = "NHWC",
    is_training: bool = True,
) -> list[Array]:
    """y, the running mean and variance, the two that were used, and a spare scalar.

    Only the running variance has Bessel's correction. No gradient reaches the running values.
    """
    wide = x.astype(scale.dtype)
    running = used = [stop_gradient(mean), stop_gradient(variance)]
    if is_training:
        axes, count = other_axes(x, data_format), _sample_count(x, data_format)
        used = [jnp.mean(wide, axes), jnp.var(wide, axes)]
        latest = [used[0], used[1] * (count / jnp.maximum(count - 1, 1))]
        if (share := exponential_avg_factor) != 1:
            latest = [(1 - share) * a + share * b for a, b in zip(running, latest, strict=True)]
        running = latest
    if 0 in x.shape:
        running = [np.full(scale.shape, np.nan, scale.dtype)] * 2
    y = normalize(wide, scale, offset, used[0], used[1], epsilon, data_format).astype(x.dtype)
    return [y, *map(stop_gradient, running + used), np.zeros((), scale.dtype)][: len(outs)]


@rule("tf.FusedBatchNormGrad", "tf.FusedBatchNormGradV2", "tf.FusedBatchNormGradV3")
def fused_batch_norm_grad(
    dy: Array,
    x: Array,
    scale: Array,
    mean: Array,
    variance: Array,
    spare: Array | None,
    *,
    epsilon: float = 1e-4,
    data_format: Format = "NHWC",
    is_training: bool = True,
) -> list[Array]:
    def spread(vector: Array, name: str = "scale") -> Array:
        return along_channels(vector, x, data_format, name)

    axes, dy = other_axes(x, data_format), dy.astype(scale.dtype)
    wide = x.astype(scale.dtype)
    if is_training:  # The saved statistics carry no gradient, but do depend on x.
        following = differentiated(None, lambda t, *_: t)(lambda saved, found: saved)
        mean = following(mean, jnp.mean(wide, axes))
        variance = following(variance, jnp.var(wide, axes))
    inverse = spread(lax.rsqrt(variance + np.float32(epsilon)), "reserve_space_2")
    standard = (wide - spread(mean, "reserve_space_1")) * inverse
    d_scale, d_offset = jnp.sum(dy * standard, axes), jnp.sum(dy, axes)
    if is_training:
        dy = dy - (spread(d_offset) + standard * spread(d_scale)) / _sample_count(x, data_format)
    empty = np.zeros(0, scale.dtype)
    return [(dy * (spread(scale) * inverse)).astype(x.dtype), d_scale, d_offset, empty, empty]


@rule("tf.BatchNormWithGlobalNormalization")
def batch_norm_with_global_normalization(
    x: Array,
    mean: Array,
    variance: Array,
    beta: Array,
    gamma: Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Array:
    scale = gamma if scale_after_normalization else np.ones(gamma.shape, gamma.dtype)
    wide, scale, beta, mean, variance = map(widened, (x, scale, beta, mean, variance))
    return normalize(wide, scale, beta, mean, variance, variance_epsilon).astype(x.dtype)


@rule("tf.LRN")
def lrn(
    x: Array, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Array:
    wide = x.astype(np.float32)
    return (wide * _energy(wide, depth_radius, bias, alpha) ** -beta).astype(x.dtype)


@rule("tf.LRNGrad")
def lrn_grad(
    dy: Array,
    x: Array,
    y: Array,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Array:
    wide, dy, y = (z.astype(np.float32) for z in (x, dy, y))
    energy = _energy(wide, depth_radius, bias, alpha)
    shared = channel_sums(dy * y / energy, depth_radius, depth_radius)
    return (dy * energy**-beta - 2 * alpha * beta * wide * shared).astype(x.dtype)


def normalize(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    epsilon: float,
    data_format: str = "NHWC",
) -> Array:
    vectors = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
    scale, offset, mean, variance = (
        along_channels(vector, x, data_format, name) for name, vector in vectors.items()
    )
    with np.errstate(all="ignore"):
        gain = scale / variance.__array_namespace__().sqrt(variance + epsilon)
    return jnp.subtract(x, mean) * gain + offset


def _sample_count(x: Array, data_format: str) -> Array:
    return jnp.asarray(math.prod(x.shape[axis] for axis in other_axes(x, data_format)), np.float32)


def _energy(x: Array, radius: int, bias: float, alpha: float) -> Array:
    if radius < 0:
        raise Unsupported(f"`depth_radius` is {radius}, but must not be negative.")
    return bias + alpha * channel_sums(x * x, radius, radius)
