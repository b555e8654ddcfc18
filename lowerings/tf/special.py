"""Special functions, with TensorFlow's values at their poles and outside their domains."""

from __future__ import annotations

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import betaln, ndtri, xlog1py, xlogy

from lowerings import special
from lowerings.elementwise import Function, differentiated, widened
from lowerings.registry import rule
from lowerings.tf.arithmetic import absolute
from lowerings.types import Array


def _unary(op: str, function: Callable[[Array], Array]) -> None:
    @rule(op)
    @widened
    def unary(x: Array) -> Array:
        return function(jnp.asarray(x))


def _for_positive(function: Function, order: int, pole: float) -> Function:
    """The pole's value holds for every negative x too."""
    return lambda x: jnp.where(x <= 0, pole, function(order, x))


def _bessel_k(order: int, x: Array) -> Array:
    return special.bessel_k_scaled(order, x) * jnp.exp(-x)


_unary("tf.Erf", lax.erf)
_unary("tf.Erfc", lax.erfc)
_unary("tf.Erfinv", lax.erf_inv)
_unary("tf.Lgamma", lax.lgamma)
_unary("tf.Digamma", lambda x: jnp.where(x == 0, -np.inf, lax.digamma(x)))
_unary("tf.BesselI0", lambda x: lax.bessel_i0e(x) * jnp.exp(absolute(x)))
_unary("tf.BesselI1", lambda x: lax.bessel_i1e(x) * jnp.exp(absolute(x)))
_unary("tf.BesselI0e", lax.bessel_i0e)
_unary("tf.BesselI1e", lax.bessel_i1e)
_unary("tf.BesselJ0", lambda x: special.bessel_j(0, jnp.abs(x)))
_unary("tf.BesselJ1", lambda x: jnp.where(x < 0, -1, 1) * special.bessel_j(1, jnp.abs(x)))
_unary("tf.BesselY0", _for_positive(special.bessel_y, 0, -np.inf))
_unary("tf.BesselY1", _for_positive(special.bessel_y, 1, -np.inf))
_unary("tf.BesselK0", _for_positive(_bessel_k, 0, np.inf))
_unary("tf.BesselK1", _for_positive(_bessel_k, 1, np.inf))
_unary("tf.BesselK0e", _for_positive(special.bessel_k_scaled, 0, np.inf))
_unary("tf.BesselK1e", _for_positive(special.bessel_k_scaled, 1, np.inf))


@rule("tf.Ndtri")
@differentiated(lambda t, y, _: t * (math.sqrt(2 * math.pi) * jnp.exp(y * y / 2)))
def normal_quantile(p: Array) -> Array:
    return jnp.where((p < 0) | (p > 1), np.nan, ndtri(p))


@rule("tf.Spence")
@differentiated(lambda t, _, x: t * jnp.where(x == 1, -1, jnp.log(x) / (1 - x)))
def spence(x: Array) -> Array:
    return special.spence(x)


@rule("tf.FresnelCos")
@differentiated(lambda t, _, x: t * jnp.cos(math.pi / 2 * x * x))
def fresnel_cos(x: Array) -> Array:
    return special.fresnel(x).real


@rule("tf.FresnelSin")
@differentiated(lambda t, _, x: t * jnp.sin(math.pi / 2 * x * x))
def fresnel_sin(x: Array) -> Array:
    return special.fresnel(x).imag


@rule("tf.Expint")
@differentiated(lambda t, _, x: t * (jnp.exp(x) / x))
def expint(x: Array) -> Array:
    return special.exponential_integral(x)


@rule("tf.Dawsn")
@differentiated(lambda t, y, x: t * (1 - 2 * x * y))
def dawson(x: Array) -> Array:
    return special.dawson(x)


def _zeta_tangent(t: Array, _: Array, x: Array, q: Array) -> Array:
    return t * (-x * zeta(x + 1, q))


@rule("tf.Zeta")
@differentiated(None, _zeta_tangent)
def zeta(x: Array, q: Array) -> Array:
    x, q = jnp.broadcast_arrays(x, q)
    limit = jnp.where(q < 1, np.inf, q**-x)
    return jnp.where(x < 1, np.nan, jnp.where(x == np.inf, limit, lax.zeta(x, q)))


def _polygamma_tangent(t: Array, _: Array, n: Array, x: Array) -> Array:
    return t * polygamma(n + 1, x)


@rule("tf.Polygamma")
@differentiated(None, _polygamma_tangent)
def polygamma(n: Array, x: Array) -> Array:
    return jnp.where((n == 0) & (x == 0), np.nan, lax.polygamma(*jnp.broadcast_arrays(n, x)))


def _lower_gamma(op: str, function: Function, at_infinity: float) -> None:
    @rule(op)
    def lower_gamma(a: Array, x: Array) -> Array:
        y = jnp.where(x == np.inf, at_infinity, function(*jnp.broadcast_arrays(a, x)))
        return jnp.where(x == 0, 0, _in_domain(a, x, jnp.where(a == np.inf, 0, y)))


_lower_gamma("tf.Igamma", lax.igamma, at_infinity=1)
_lower_gamma("tf.IgammaGradA", lax.igamma_grad_a, at_infinity=0)
_lower_gamma("tf.RandomGammaGrad", lax.random_gamma_grad, at_infinity=0)


@rule("tf.Igammac")
def upper_gamma(a: Array, x: Array) -> Array:
    return _in_domain(a, x, jnp.where(x == np.inf, 0, lax.igammac(*jnp.broadcast_arrays(a, x))))


def _in_domain(a: Array, x: Array, y: Array) -> Array:
    return jnp.where((a > 0) & (x >= 0), y, np.nan)


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return jnp.exp(xlog1py(b - 1, -x) + xlogy(a - 1, x) - betaln(a, b))


@rule("tf.Betainc")
@differentiated(None, None, lambda t, _, a, b, x: t * _beta_density(a, b, x))
def betainc(a: Array, b: Array, x: Array) -> Array:
    y = jnp.where(a == 0, 1, jnp.where(b == 0, 0, lax.betainc(*jnp.broadcast_arrays(a, b, x))))
    return jnp.where((a < 0) | (b < 0) | (a + b == 0) | (x < 0) | (x > 1), np.nan, y)
