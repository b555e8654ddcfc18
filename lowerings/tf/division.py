"""Quotients and remainders, and the ops for which a zero operand outranks a NaN.

Where TensorFlow raises on a zero divisor, lowered text gives any value.
"""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import exact, shape_arithmetic
from lowerings.context import Context
from lowerings.elementwise import differentiated, finite, namespace, widened
from lowerings.registry import rule
from lowerings.types import Array


@differentiated(lambda t, _, x, y: t / y, lambda t, result, x, y: t * (-result / y))
def quotient(x: Array, y: Array) -> Array:
    xp = namespace(x, y)
    return xp.divide(x, y) if xp is np or x.dtype.kind == "c" else exact.divide(x, y)


@rule("tf.Div", "tf.RealDiv", symbolic=shape_arithmetic.divide)
def divide(x: Array, y: Array, *, ctx: Context) -> Array:
    """Integers round towards zero."""
    _require_divisor(y, ctx)
    if x.dtype.kind not in "iu":
        return quotient(x, y)
    if namespace(x, y) is np:
        return (x - np.fmod(x, y)) // y
    return lax.div(*jnp.broadcast_arrays(x, y))


@rule("tf.TruncateDiv", symbolic=shape_arithmetic.divide)
def truncate_divide(x: Array, y: Array, *, ctx: Context) -> Array:
    result = divide(x, y, ctx=ctx)
    return result if x.dtype.kind in "iu" else jnp.trunc(result)


@rule("tf.FloorDiv", symbolic=shape_arithmetic.floor_divide)
def floor_divide(x: Array, y: Array, *, ctx: Context) -> Array:
    """The floor of the rounded quotient, so that 1 // 0.1 is 10."""
    _require_divisor(y, ctx)
    xp = namespace(x, y)
    return xp.floor_divide(x, y) if x.dtype.kind in "iu" else xp.floor(quotient(x, y))


@rule("tf.FloorMod", symbolic=shape_arithmetic.floor_mod)
def floor_mod(x: Array, y: Array, *, ctx: Context) -> Array:
    _require_divisor(y, ctx)
    return namespace(x, y).remainder(x, y)


@rule("tf.Mod", "tf.TruncateMod", symbolic=shape_arithmetic.truncate_mod)
def truncate_mod(x: Array, y: Array, *, ctx: Context) -> Array:
    _require_divisor(y, ctx)
    return namespace(x, y).fmod(x, y)


def _require_divisor(y: Array, ctx: Context) -> None:
    if y.dtype.kind in "iu":
        ctx.require(y != 0, "integer division by zero")


def _over(x: Array, y: Array, unless: Array) -> Array:
    """x / y or 0, with no NaN in its own derivatives."""
    return jnp.where(unless, 0, x) / jnp.where(unless, 1, y)


@rule("tf.DivNoNan")
@differentiated(
    lambda t, _, x, y: _over(t, y, unless=y == 0),
    lambda t, result, x, y: t * _over(-result, y, unless=y == 0),
)
def divide_no_nan(x: Array, y: Array) -> Array:
    """A complex quotient is also 0 if x times the conjugate of y underflows."""
    zero = (y == 0) | (x * y.conj() == 0) if x.dtype.kind == "c" else y == 0
    return namespace(x, y).where(zero, 0, quotient(x, y))


@rule("tf.MulNoNan")
@differentiated(lambda t, _, x, y: t * y, lambda t, _, x, y: t * finite(x))
def multiply_no_nan(x: Array, y: Array) -> Array:
    return jnp.where(y == 0, 0, jnp.multiply(x, y))


@rule("tf.Xdivy")
@differentiated(
    lambda t, _, x, y: _over(t, y, unless=x == 0),
    lambda t, result, x, y: t * _over(-result, y, unless=x == 0),
)
def x_divide_y(x: Array, y: Array) -> Array:
    return jnp.where(x == 0, 0, quotient(x, y))


@rule("tf.Xlogy")
@differentiated(lambda t, _, x, y: t * jnp.log(y), lambda t, _, x, y: t * x_divide_y(x, y))
def x_log_y(x: Array, y: Array) -> Array:
    return jnp.where(x == 0, 0, x * widened(jnp.log)(y))


@rule("tf.Xlog1py")
@differentiated(lambda t, _, x, y: t * jnp.log1p(y), lambda t, _, x, y: t * x_divide_y(x, y + 1))
def x_log1p_y(x: Array, y: Array) -> Array:
    return jnp.where(x == 0, 0, x * widened(jnp.log1p)(y))
