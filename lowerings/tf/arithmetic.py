"""Sums, products, powers and extremes, with broadcasting. Integers wrap round."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import shape_arithmetic
from lowerings.context import Context
from lowerings.elementwise import differentiated, namespace, widened, wrapping_power
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.types import Array


@rule("tf.Add", "tf.AddV2", symbolic=np.add)
def add(x: Array, y: Array) -> Array:
    return namespace(x, y).add(x, y)


def _sum_of_sizes(*sizes: np.ndarray, shape: Any = None) -> Any:
    return functools.reduce(np.add, sizes)


@rule("tf.AddN", symbolic=_sum_of_sizes)
def add_n(*terms: Array) -> Array:
    return functools.reduce(add, terms)


@rule("tf.AccumulateNV2", symbolic=_sum_of_sizes)
def accumulate_n(*terms: Array, shape: Any) -> Array:
    return add_n(*terms)


@rule("tf.Sub", symbolic=np.subtract)
def subtract(x: Array, y: Array) -> Array:
    return namespace(x, y).subtract(x, y)


@rule("tf.Mul", symbolic=np.multiply)
def multiply(x: Array, y: Array) -> Array:
    return namespace(x, y).multiply(x, y)


@rule("tf.Neg", symbolic=np.negative)
def negative(x: Array) -> Array:
    return -x


@rule("tf.Square", symbolic=np.square)
def square(x: Array) -> Array:
    return x * x


@rule("tf.SquaredDifference", symbolic=lambda x, y: np.square(x - y))
def squared_difference(x: Array, y: Array) -> Array:
    difference = subtract(x, y)
    return difference * difference.conj()


@rule("tf.Sign", symbolic=shape_arithmetic.sign)
@differentiated(None)
def sign(x: Array) -> Array:
    """Both zeros give +0."""
    xp = namespace(x)
    return xp.where(x == 0, 0, xp.sign(x))


@rule("tf.Abs", symbolic=lambda x: shape_arithmetic.maximum(x, -x))
@differentiated(lambda t, _, x: t * jnp.sign(x))
def absolute(x: Array) -> Array:
    return namespace(x).abs(x)


@rule("tf.Maximum", symbolic=shape_arithmetic.maximum)
@differentiated(
    lambda t, _, x, y: jnp.where(x >= y, t, 0), lambda t, _, x, y: jnp.where(x >= y, 0, t)
)
def maximum(x: Array, y: Array) -> Array:
    """At a tie, the whole gradient goes to x."""
    return namespace(x, y).maximum(x, y)


@rule("tf.Minimum", symbolic=shape_arithmetic.minimum)
@differentiated(
    lambda t, _, x, y: jnp.where(x <= y, t, 0), lambda t, _, x, y: jnp.where(x <= y, 0, t)
)
def minimum(x: Array, y: Array) -> Array:
    return namespace(x, y).minimum(x, y)


@rule("tf.ClipByValue", symbolic=shape_arithmetic.clip)
@differentiated(
    lambda t, _, x, low, high: jnp.where((x < low) | (x > high), 0, t),
    lambda t, _, x, low, high: jnp.where(x < low, t, 0),
    lambda t, _, x, low, high: jnp.where(x > high, t, 0),
)
def clip_by_value(x: Array, low: Array, high: Array) -> Array:
    """`low` wins if the bounds cross, and a NaN is no bound. Complex parts are clipped apart."""
    if x.dtype.kind == "c":
        parts = (clip_by_value(part(x), part(low), part(high)) for part in (jnp.real, jnp.imag))
        return lax.complex(*parts)
    xp = namespace(x, low, high)
    capped = xp.where(x > high, high, x)
    return xp.where(capped < low, low, capped)


@rule("tf.Pow", symbolic=shape_arithmetic.power)
def power(x: Array, y: Array, *, ctx: Context) -> Array:
    if not jnp.issubdtype(x.dtype, jnp.integer):
        return _inexact_power(x, y)
    ctx.require(y >= 0, "an integer exponent is negative")
    if namespace(x, y) is np:
        return np.power(x, np.maximum(y, 0))
    largest = y.max(initial=1) if isinstance(y, np.ndarray) else np.iinfo(y.dtype).max
    return wrapping_power(x, y, int(largest).bit_length())


def _log_of_base(x: Array) -> Array:
    """0 where there is no logarithm."""
    return jnp.log(jnp.where(x != 0 if x.dtype.kind == "c" else x > 0, x, 1))


@differentiated(
    lambda t, _, x, y: t * (y * _inexact_power(x, y - 1)),
    lambda t, result, x, _: t * (result * _log_of_base(x)),
)
@widened
def _inexact_power(x: Array, y: Array) -> Array:
    return namespace(x, y).power(x, y)


@rule("tf.NextAfter")
@differentiated(lambda t, *_: t, None)
def next_after(x: Array, towards: Array) -> Array:
    return jnp.nextafter(x, towards)


@rule("tf.Cross")
def cross(a: Array, b: Array) -> Array:
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise Unsupported(
            f"the last axes must have 3 elements, but they are of {a.shape, b.shape}."
        )
    return jnp.cross(a, b)
