"""Functions of two operands that have no fused activation and ignore any quantization."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import shape_arithmetic
from lowerings.context import Context
from lowerings.elementwise import wrapping_power
from lowerings.exact import clamp, round_away
from lowerings.fixed_point import INT32_MAX
from lowerings.registry import rule
from lowerings.tfl.fused import activate
from lowerings.types import Array, Codes, is_float

# For each exponent, the largest base whose power fits int32.
_LARGEST_BASES = np.array([INT32_MAX, *(INT32_MAX ** (1 / n) for n in range(1, 32))], np.int32)


@rule("tfl.maximum", symbolic=shape_arithmetic.maximum)
def maximum(x: Codes, y: Codes) -> Array:
    """If either is NaN, the result is y."""
    return jnp.where(x > y, x, y) if is_float(x.dtype) else jnp.maximum(x, y)


@rule("tfl.minimum", symbolic=shape_arithmetic.minimum)
def minimum(x: Codes, y: Codes) -> Array:
    """If either is NaN, the result is y."""
    return jnp.where(x < y, x, y) if is_float(x.dtype) else jnp.minimum(x, y)


@rule("tfl.atan2")
def atan2(y: Array, x: Array) -> Array:
    return jnp.arctan2(y, x)


@rule("tfl.bitwise_xor")
def bitwise_xor(x: Codes, y: Codes) -> Array:
    return jnp.bitwise_xor(x, y)


@rule("tfl.right_shift", "tf.RightShift")
def right_shift(x: Codes, y: Codes) -> Array:
    """The count is clamped to the type's width."""
    return jnp.right_shift(x, clamp(y, 0, 8 * y.dtype.itemsize - 1))


@rule("tfl.pow")
def power(x: Array, y: Array, *, ctx: Context) -> Array:
    """A single, broadcast exponent within 1e-5 of a positive integer means repeated MUL.

    So there floats stay finite and integers wrap round. Elsewhere an integer that overflows is
    undefined in C++, and is -2^31 as on x86.
    """
    single = y.size == 1 and x.shape != y.shape
    if not is_float(x.dtype):
        ctx.require(y >= 0, "an integer exponent is negative")
    if single and isinstance(y, np.ndarray) and _is_count(y):
        shape = jnp.broadcast_shapes(x.shape, y.shape)
        return _multiplied(jnp.asarray(x), round(y.item())).reshape(shape)
    if not is_float(x.dtype):
        return wrapping_power(x, y, 31) if single else _checked_power(x, y)
    if not single or isinstance(y, np.ndarray):
        return jnp.power(x, y)
    counted = _is_count(y)
    y = y + lax.stop_gradient(jnp.where(counted, round_away(y) - y, 0))
    result = jnp.power(x, y)
    return jnp.where(counted & (y > 1), activate(result, "NONE"), result)


def _is_count(y: Array) -> Array:
    y = clamp(y.astype(np.float32), -1, 2**31)
    whole = round_away(y)
    return (y - whole < 1e-5) & (whole - y < 1e-5) & (whole >= 1) & (whole < 2.0**31)


def _multiplied(x: Array, count: int) -> Array:
    result = x
    for bit in f"{count:b}"[1:]:
        result = activate(result * result, "NONE")
        if bit == "1":
            result = activate(result * x, "NONE")
    return result


def _checked_power(x: Array, y: Array) -> Array:
    # Only -1, 0 and 1 have powers from the 31st on, and for them only the parity matters.
    largest = jnp.asarray(_LARGEST_BASES)[clamp(y, 0, 31)]
    result = wrapping_power(x, jnp.minimum(y, 30 + (y & 1)), 5)
    return jnp.where((y == 0) | ((x >= -largest) & (x <= largest)), result, -INT32_MAX - 1)
