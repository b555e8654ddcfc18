"""Special functions that JAX lacks, accurate to the last digits of float64.

Most are a power series near 0, and elsewhere an integral of something smooth times a Gaussian, for
which the trapezoidal rule needs few points. JAX's own Spence and Fresnel functions break under a
`vmap` without 64-bit types once they have been traced with them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np

from lowerings.elementwise import Function
from lowerings.types import Array

_BESSEL_SERIES_END = 2
_BESSEL_TERMS = 13
_SQUARED_POINTS = np.square(np.arange(27) / 4)
_EVEN_BERNOULLI = (1, 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def bessel_j(order: int, x: Array) -> Array:
    """Like the other Bessel functions, for orders 0 and 1 and positive x."""
    near, far = (lambda x: _bessel_series(order, x, -1)[0]), (lambda x: _hankel(order, x).real)
    return _joined(x, _BESSEL_SERIES_END, near, far)


def bessel_y(order: int, x: Array) -> Array:
    def near(x: Array) -> Array:
        j, rest = _bessel_series(order, x, -1)
        return 2 / math.pi * (jnp.log(x / 2) * j - rest - order / x)

    return _joined(x, _BESSEL_SERIES_END, near, lambda x: _hankel(order, x).imag)


def bessel_k_scaled(order: int, x: Array) -> Array:
    """K times exp(x)."""

    def near(x: Array) -> Array:
        i, rest = _bessel_series(order, x, 1)
        return jnp.exp(x) * ((-1) ** order * (rest - jnp.log(x / 2) * i) + order / x)

    def far(x: Array) -> Array:
        return jnp.sqrt(math.pi / 2 / x) * _hankel_integral(order, 0.5 / x)

    return _joined(x, _BESSEL_SERIES_END, near, far)


def _bessel_series(order: int, x: Array, sign: int) -> tuple[Array, Array]:
    """I or, with a negative sign, J; and the same terms weighted by digammas, for K and Y."""
    ks = np.arange(_BESSEL_TERMS)
    terms = np.array([1 / (math.factorial(k) * math.factorial(k + order)) for k in ks])
    digammas = np.cumsum([-np.euler_gamma, *(1 / (ks + 1))])
    weighted = terms * (digammas[ks] + digammas[ks + order]) / 2
    q, factor = sign * x * x / 4, (x / 2) ** order
    return factor * _series(terms, q), factor * _series(weighted, q)


def _hankel(order: int, x: Array) -> Array:
    """J + iY. The phase is not subtracted from x, which would lose digits."""
    wave = _turn(x) * complex(np.exp(-0.5j * math.pi * (order + 0.5)))
    return jnp.sqrt(2 / math.pi / x) * wave * _hankel_integral(order, 1j * (0.5 / x))


def _hankel_integral(order: int, c: Array) -> Array:
    if order:
        return _gaussian_mean(lambda s2: 2 * s2 * jnp.sqrt(1 + c[..., None] * s2), c.dtype)
    return _gaussian_mean(lambda s2: 1 / jnp.sqrt(1 + c[..., None] * s2), c.dtype)


def fresnel(x: Array) -> Array:
    """C + iS."""

    def near(x: Array) -> Array:
        phase = math.pi / 2 * x * x
        terms = [(-1) ** (k // 2) / (math.factorial(k) * (2 * k + 1)) for k in range(32)]
        return x * (_series(terms[::2], phase**2) + 1j * phase * _series(terms[1::2], phase**2))

    def far(x: Array) -> Array:
        phase = math.pi / 2 * x * x
        c = 1j * (1 / phase[..., None])
        tail = 1j * _turn(phase) * _gaussian_mean(lambda s2: 1 / (1 + c * s2), c.dtype)
        return 0.5 + 0.5j - jnp.where(phase == np.inf, 0, tail / (math.pi * x))

    return jnp.sign(x) * _joined(jnp.abs(x), 1.6, near, far)


def exponential_integral(x: Array) -> Array:
    """Ei. From 40 on, its asymptotic series is exact enough. Scaled terms fit float32."""

    def near(x: Array) -> Array:
        terms = [0, *(32**k / (k * math.factorial(k)) for k in range(1, 105))]
        return np.euler_gamma + jnp.log(x) + _series(terms, x / 32)

    def far(x: Array) -> Array:
        return jnp.exp(x) / x * _series((math.factorial(k) / 40**k for k in range(36)), 40 / x)

    return _joined(x, 40, near, far)


def dawson(x: Array) -> Array:
    """From 1 on, it is Rybicki's sum of Gaussians a half apart."""

    def near(x: Array) -> Array:
        return x * _series(np.cumprod([1, *(-2 / np.arange(3, 41, 2))]), x * x)

    def far(x: Array) -> Array:
        centre, offsets = jnp.round(2 * x) / 2, (np.arange(-27, 28, 2) / 4).astype(x.dtype)
        gaussians = jnp.exp(-jnp.square((x - centre)[..., None] - offsets))
        total = jnp.sum(gaussians / (centre[..., None] + offsets), -1)
        return jnp.where(centre == np.inf, 0, total / (4 * math.sqrt(math.pi)))

    return jnp.sign(x) * _joined(jnp.abs(x), 1, near, far)


def spence(x: Array) -> Array:
    """The dilogarithm of 1 - x: a series in log(x), after reflecting x to between 1/2 and 1."""
    v = jnp.where(x > 1, 1 / x, x)
    u = -jnp.where(v < 0.5, jnp.log1p(-v), jnp.log(v))
    terms = (b / math.factorial(2 * k + 1) for k, b in enumerate(_EVEN_BERNOULLI))
    y = u * _series(terms, u * u) - u * u / 4
    y = jnp.where(v < 0.5, math.pi**2 / 6 + jnp.where(x == 0, 0, jnp.log(v) * u) - y, y)
    return jnp.where(x > 1, -y - jnp.square(jnp.log(x)) / 2, y)


def _joined(x: Array, border: float, near: Function, far: Function) -> Array:
    """Neither part sees the other's inputs, where its slope might not be finite."""
    small = x < border
    return jnp.where(small, near(jnp.where(small, x, border)), far(jnp.where(small, border, x)))


def _series(coefficients: Iterable[float], x: Array) -> Array:
    """From the constant term up."""
    highest_first = [*map(float, coefficients)][::-1]
    return functools.reduce(lambda y, c: y * x + c, highest_first, jnp.zeros_like(x))


def _gaussian_mean(function: Function, dtype: np.dtype) -> Array:
    """The mean of function(s^2) under the weight exp(-s^2). The points are its last axis."""
    weights = np.where(_SQUARED_POINTS == 0, 1, 2) * np.exp(-_SQUARED_POINTS)
    values = function(_SQUARED_POINTS.astype(dtype))
    return jnp.sum((weights / weights.sum()).astype(dtype) * values, -1)


def _turn(angle: Array) -> Array:
    return jnp.cos(angle) + 1j * jnp.sin(angle)
