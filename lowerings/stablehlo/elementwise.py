"""Elementwise ops. LiteRT's kernels for these take a quantized tensor as its bare codes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import exact
from lowerings.context import Context
from lowerings.registry import rule
from lowerings.stablehlo.sort import total_order
from lowerings.types import Array, Codes, TensorType, is_float

_UNARY: dict[str, Callable[[Array], Array]] = {
    "abs": jnp.abs,
    "cbrt": lax.cbrt,
    "cosine": lax.cos,
    "exponential": lax.exp,
    "floor": lax.floor,
    "log": lax.log,
    "logistic": lax.logistic,
    "negate": lax.neg,
    "rsqrt": lax.rsqrt,
    "tanh": lax.tanh,
}
_DIRECTIONS = {
    "EQ": jnp.equal,
    "NE": jnp.not_equal,
    "GE": jnp.greater_equal,
    "GT": jnp.greater,
    "LE": jnp.less_equal,
    "LT": jnp.less,
}


def _register_unary(name: str, function: Callable[[Array], Array]) -> None:
    @rule(f"stablehlo.{name}")
    def unary(x: Array) -> Array:
        return function(x)


for _name, _function in _UNARY.items():
    _register_unary(_name, _function)


@rule("stablehlo.add", symbolic=operator.add)
def add(x: Codes, y: Codes) -> Array:
    return jnp.add(x, y)


@rule("stablehlo.subtract", symbolic=operator.sub)
def subtract(x: Array, y: Array) -> Array:
    return lax.sub(x, y)


@rule("stablehlo.multiply", symbolic=operator.mul)
def multiply(x: Codes, y: Codes) -> Array:
    return jnp.multiply(x, y)


@rule("stablehlo.divide")
def divide(x: Array, y: Array) -> Array:
    """Integers round towards zero, and division by zero sets every bit."""
    return exact.divide(x, y) if is_float(x.dtype) and isinstance(y, np.ndarray) else lax.div(x, y)


@rule("stablehlo.remainder")
def remainder(x: Array, y: Array) -> Array:
    return lax.rem(x, y)


@rule("stablehlo.power")
def power(x: Array, y: Array) -> Array:
    """An integer to a negative power is the exact result rounded towards zero."""
    if x.dtype.kind not in "iu":
        return lax.pow(x, y)
    result, square = jnp.ones_like(x), jnp.asarray(x)
    for bit in range(8 * y.dtype.itemsize):
        result, square = jnp.where((y >> bit) & 1, result * square, result), square * square
    return jnp.where((y < 0) & (jnp.abs(x) != 1), 0, result)


@rule("stablehlo.maximum")
def maximum(x: Codes, y: Codes) -> Array:
    """If either is NaN, LiteRT gives `x`, where the specification has NaN."""
    return jnp.where(x < y, y, x) if is_float(x.dtype) else jnp.maximum(x, y)


@rule("stablehlo.minimum")
def minimum(x: Codes, y: Codes) -> Array:
    """If either is NaN, LiteRT gives `x`, where the specification has NaN."""
    return jnp.where(y < x, y, x) if is_float(x.dtype) else jnp.minimum(x, y)


@rule("stablehlo.and")
def and_(x: Codes, y: Codes) -> Array:
    return lax.bitwise_and(x, y)


@rule("stablehlo.or")
def or_(x: Array, y: Array) -> Array:
    return lax.bitwise_or(x, y)


@rule("stablehlo.shift_left")
def shift_left(x: Codes, count: Codes) -> Array:
    """A count below 0 or past the width gives 0. In LiteRT's C++ it is undefined."""
    return lax.shift_left(x, count)


@rule("stablehlo.clamp")
def clamp(low: Array, x: Array, high: Array, *, ctx: Context) -> Array:
    """JAX's own clamp has the wrong gradient where `low` is above `high`."""
    if x.dtype.kind in "bc" or ctx.target.form != "canonical":
        return jnp.minimum(jnp.maximum(x, low), high)
    return lax.clamp(low, x, high)


@rule("stablehlo.select")
def select(condition: Array, x: Codes, y: Codes) -> Array:
    return lax.select(condition, x, y)


@rule("stablehlo.compare")
def compare(
    x: Array,
    y: Array,
    *,
    comparison_direction: Literal["EQ", "NE", "GE", "GT", "LE", "LT"] = "EQ",
    compare_type: Literal["NOTYPE", "FLOAT", "FLOAT_TOTAL_ORDER", "SIGNED", "UNSIGNED"] = "NOTYPE",
) -> Array:
    if compare_type == "FLOAT_TOTAL_ORDER" and is_float(x.dtype):
        x, y = total_order(x), total_order(y)
    return _DIRECTIONS[comparison_direction](x, y)


@rule("stablehlo.convert")
def convert(x: Array, *, out: TensorType) -> Array:
    """A float out of an integer type's range saturates, and NaN gives 0."""
    real = x.dtype.kind == "c" and out.dtype.kind != "c"
    return lax.convert_element_type(x.real if real else x, out.dtype)


@rule("tf.XlaReducePrecision")
def reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    return lax.reduce_precision(x, exponent_bits, mantissa_bits)
