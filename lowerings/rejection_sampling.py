"""Distributions with parameters, which TensorFlow draws by rejection."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtr, ndtri

from lowerings import sampling
from lowerings.context import Context
from lowerings.random_bits import Stream
from lowerings.types import Array

_DOUBLE = np.dtype(np.float64)
_FAR_TAIL = 30.0
"""Further out than this many deviations, the normal's distribution function nears underflow."""


class _Draws(NamedTuple):
    """Where each sample stands in its stretch of the stream.

    A block gives two uniform or two normal doubles. The second is used first, and the other waits
    here, which is NaN otherwise.
    """

    offset: jax.Array
    uniform: jax.Array
    normal: jax.Array

    def next(self, stream: Stream, kind: str, wanted: Array) -> tuple[jax.Array, _Draws]:
        convert = sampling.fractions if kind == "uniform" else sampling.box_muller
        pair, waiting = convert(stream.at(self.offset), _DOUBLE), getattr(self, kind)
        fresh = jnp.isnan(waiting)
        left = jnp.where(wanted, jnp.where(fresh, pair[..., 0], np.nan), waiting)
        moved = self._replace(offset=self.offset + (wanted & fresh), **{kind: left})
        return jnp.where(fresh, pair[..., 1], waiting), moved


def gamma(stream: Stream, alpha: Array, outer: Sequence[Any]) -> Array:
    """[*outer, *alpha.shape], by Marsaglia and Tsang. The gradient is the implicit one."""
    count, kinds = math.prod(outer), math.prod(alpha.shape)
    serials = lax.iota(np.uint64, kinds * count).reshape(kinds, count).T
    alphas = jnp.broadcast_to(alpha.reshape(kinds).astype(_DOUBLE), serials.shape)
    samples = _gamma(stream, serials * sampling.BLOCKS_PER_SAMPLE, alphas)
    return samples.reshape(*outer, *alpha.shape).astype(alpha.dtype)


def normal_within(ctx: Context, stream: Stream, shape: Sequence[Any], *parameters: Array) -> Array:
    """From a mean, a deviation and two bounds that broadcast to `shape`.

    This inverts the distribution function. TensorFlow's numbers are others: they depend on how it
    shares the work among its threads.
    """
    mean, deviation, low, high = (jnp.asarray(x).astype(_DOUBLE) for x in parameters)
    valid = (deviation > 0) & (low < high) & (jnp.isfinite(low) | jnp.isfinite(high))
    ctx.require(valid, "it needs a positive deviation, and bounds in order of which one is finite.")

    def standard(bound: Array) -> Array:
        finite = jnp.isfinite(bound)
        return jnp.where(finite, (jnp.where(finite, bound, 0) - mean) / deviation, bound)

    a, b = jnp.clip(standard(low), -1e100, 1e100), jnp.clip(standard(high), -1e100, 1e100)
    sign = jnp.where(a + b > 0, -1.0, 1.0)  # The function is precise in its lower tail.
    a, b = jnp.where(sign < 0, -b, a), jnp.where(sign < 0, -a, b)
    u = sampling.fill(sampling.uniform, stream, shape, _DOUBLE) + 2.0**-53
    far = b < -_FAR_TAIL
    near = ndtri(jnp.where(far, 0.5, ndtr(a) + u * (ndtr(b) - ndtr(a))))
    excess = jnp.log1p((1 - u) * jnp.expm1((b * b - a * a) / 2))
    z = jnp.where(far, -jnp.sqrt(jnp.where(far, b * b - 2 * excess, 1)), near)
    x = jnp.clip(mean + sign * deviation * z, low, high)
    return jnp.broadcast_to(x, shape).astype(parameters[0].dtype)


@jax.custom_jvp
def _gamma(stream: Stream, offsets: jax.Array, alpha: jax.Array) -> jax.Array:
    d = alpha + jnp.where(alpha < 1, 2 / 3, -1 / 3)
    c = 1 / 3 / jnp.sqrt(d)

    def attempt(carry: Any) -> Any:
        open, result, draws = carry
        x, draws = draws.next(stream, "normal", open)
        v = (1 + c * x) ** 3
        tried = open & ~(v <= 0)
        u, draws = draws.next(stream, "uniform", tried)
        good = (u < 1 - 0.0331 * x**4) | (jnp.log(u) < x * x / 2 + d * (1 - v + jnp.log(v)))
        return open & ~(tried & good), jnp.where(open, d * v, result), draws

    empty = jnp.full_like(alpha, np.nan)
    start = alpha != 1, empty, _Draws(offsets, empty, empty)
    _, result, draws = lax.while_loop(lambda carry: carry[0].any(), attempt, start)
    u, _ = draws.next(stream, "uniform", alpha <= 1)
    boosted = jnp.where(alpha < 1, result * u ** (1 / alpha), result)
    return jnp.where(alpha == 1, -jnp.log(1 - u), boosted)


@_gamma.defjvp
def _gamma_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    samples = _gamma(*primals)
    return samples, tangents[2] * lax.random_gamma_grad(primals[2], samples)
