"""Comparisons, logic on truths and bits, and the ops that choose by them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import shape_arithmetic
from lowerings.context import Context
from lowerings.elementwise import namespace
from lowerings.exact import clamp
from lowerings.registry import rule
from lowerings.types import Array, Codes


def _binary(op: str, name: str, symbolic: Callable[..., Any] | None = None) -> None:
    @rule(op, symbolic=symbolic)
    def binary(x: Array, y: Array) -> Array:
        return getattr(namespace(x, y), name)(x, y)


_binary("tf.Less", "less", shape_arithmetic.less)
_binary("tf.LessEqual", "less_equal", shape_arithmetic.less_equal)
_binary("tf.Greater", "greater", shape_arithmetic.greater)
_binary("tf.GreaterEqual", "greater_equal", shape_arithmetic.greater_equal)
_binary("tf.LogicalAnd", "logical_and")
_binary("tf.LogicalOr", "logical_or")
_binary("tf.BitwiseAnd", "bitwise_and")
_binary("tf.BitwiseOr", "bitwise_or")
_binary("tf.BitwiseXor", "bitwise_xor")


def _equality(op: str, name: str, on_sizes: Callable[..., Any], if_unlike: bool) -> None:
    def symbolic(x: np.ndarray, y: np.ndarray, **_: bool) -> Any:
        return NotImplemented if _cannot_broadcast(x, y) else on_sizes(x, y)

    @rule(op, symbolic=symbolic)
    def equality(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Array:
        if not incompatible_shape_error and _cannot_broadcast(x, y):
            return np.asarray(if_unlike)
        return getattr(namespace(x, y), name)(x, y)


_equality("tf.Equal", "equal", shape_arithmetic.equal, if_unlike=False)
_equality("tf.NotEqual", "not_equal", shape_arithmetic.not_equal, if_unlike=True)


def _cannot_broadcast(x: Array, y: Array) -> bool:
    """Whatever the symbolic dimensions turn out to be."""
    pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
    return any(
        isinstance(m, int) and isinstance(n, int) and m != n and 1 not in (m, n) for m, n in pairs
    )


@rule("tf.ApproximateEqual")
def approximate_equal(x: Array, y: Array, *, tolerance: float = 1e-5) -> Array:
    return abs(x - y) <= np.float32(tolerance).astype(x.dtype)


@rule("tf.IsNan")
def is_nan(x: Array) -> Array:
    return namespace(x).isnan(x)


@rule("tf.IsInf")
def is_inf(x: Array) -> Array:
    return namespace(x).isinf(x)


@rule("tf.IsFinite")
def is_finite(x: Array) -> Array:
    return namespace(x).isfinite(x)


@rule("tf.CheckNumerics", "tf.CheckNumericsV2", effects=True)
def check_numerics(x: Array, *, ctx: Context, message: str) -> Array:
    ctx.require(is_finite(x), f"a tensor holds NaN or an infinity: {message!r}")
    return x


@rule("tf.LogicalNot", "tf.Invert")
def invert(x: Array) -> Array:
    return ~x


@rule("tf.LeftShift")
def left_shift(x: Array, y: Array) -> Array:
    """The count is clamped to the type's width."""
    return namespace(x, y).left_shift(x, clamp(y, 0, 8 * y.dtype.itemsize - 1))


@rule("tf.PopulationCount")
def population_count(x: Array) -> Array:
    return lax.population_count(jnp.asarray(x)).astype(np.uint8)


@rule("tf.Select", moves=True)
def select(condition: Array, x: Codes, y: Codes) -> Array:
    """A vector of conditions chooses along the first axis, not the last."""
    return select_v2(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


@rule("tf.SelectV2", moves=True)
def select_v2(condition: Array, x: Codes, y: Codes) -> Array:
    return namespace(condition, x, y).where(condition, x, y)
