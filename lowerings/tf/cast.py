"""Changes of element type.

C++ leaves it undefined what a float becomes if the integer type cannot hold it. The results here
are those of TensorFlow's x86 build on one thread, except far out of range for uint32 and, from
other types than float32, for 8 bits. None relies on how the device overflows.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import shape_arithmetic
from lowerings.context import Context
from lowerings.elementwise import differentiated, namespace
from lowerings.registry import rule
from lowerings.slicing import as_numbers
from lowerings.types import Array, Static, TensorType, is_float

_VECTOR_LENGTHS = {"bfloat16": 8, "float16": 16, "float32": 32, "float64": 16}


@rule("tf.Cast")
def cast(x: Static | Array, *, ctx: Context, out: TensorType, Truncate: bool = False) -> Array:
    """Integers wrap round. A complex number counts as its real part, even as a bool."""
    dtype = out.dtype
    if x.dtype == object:
        return _from_sizes(np.asarray(x), dtype)
    if x.dtype == dtype:
        return x
    length = _VECTOR_LENGTHS.get(x.dtype.name)
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if Truncate and _can_truncate(x.dtype, dtype):
        # From real to complex, TensorFlow counts no digits at all, and so cuts into the exponent.
        x = _truncated(x, -1 if dtype.kind == "c" != x.dtype.kind else jnp.finfo(dtype).nmant)
    if is_float(x.dtype) and jnp.issubdtype(dtype, jnp.integer):
        return _to_integer(x.astype(np.float32) if x.dtype.itemsize < 4 else x, dtype, length)
    if dtype in (np.float16, jnp.bfloat16):
        return _to_half(x.astype(np.float32), dtype, ctx)
    return x.astype(dtype)


def _from_sizes(sizes: np.ndarray, dtype: np.dtype) -> Array:
    if dtype in (np.int32, np.int64):
        return sizes
    if dtype == np.bool_ and (truths := shape_arithmetic.not_equal(sizes, 0)) is not NotImplemented:
        return truths.astype(bool)
    return as_numbers(sizes, TensorType(None, np.dtype(np.int64))).astype(dtype)


def _can_truncate(source: np.dtype, target: np.dtype) -> bool:
    """Other pairs of types ignore `Truncate`."""
    if not all(jnp.issubdtype(dtype, jnp.inexact) for dtype in (source, target)):
        return False
    if target == jnp.bfloat16:
        return source == np.float32
    return jnp.finfo(source).nmant > jnp.finfo(target).nmant


def _truncated(x: Array, mantissa_bits: int) -> Array:
    if x.dtype.kind == "c":
        return lax.complex(_truncated(x.real, mantissa_bits), _truncated(x.imag, mantissa_bits))
    dropped = jnp.finfo(x.dtype).nmant - mantissa_bits

    @differentiated(lambda t, *_: t)
    def cut(x: Array) -> Array:
        bits = x.view(f"u{x.dtype.itemsize}") >> dropped << dropped
        return jnp.where(jnp.isnan(x), x, bits.view(x.dtype))

    return cut(x)


def _to_half(x: Array, dtype: np.dtype, ctx: Context) -> Array:
    """XLA may drop a narrowing that is widened again, but it keeps `reduce_precision`."""
    if isinstance(x, jax.Array) and ctx.target.form != "canonical":
        info = jnp.finfo(dtype)
        x = jnp.where(abs(x) < float(info.tiny), x, lax.reduce_precision(x, info.nexp, info.nmant))
    return x.astype(dtype)


def _to_integer(x: Array, dtype: np.dtype, vector_length: int | None) -> Array:
    """8 and 16 bits saturate in each whole vector of elements, and wrap round in the remainder."""
    xp = namespace(x)
    if dtype == np.uint64:
        upper = (x >= 2.0**63) & (x < 2.0**64)
        return xp.where(upper, x.astype(dtype), _or_lowest(x, np.int64).astype(dtype))
    if dtype.itemsize >= 4:
        return _or_lowest(x, np.int32 if dtype == np.int32 else np.int64).astype(dtype)
    wide = _or_lowest(x, np.int32)
    if vector_length is None:
        return wide.astype(dtype)
    saturated = xp.clip(wide, jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
    if (remainder := x.size % vector_length) == 0:
        return saturated.astype(dtype)
    in_vector = xp.arange(x.size, dtype=np.int64).reshape(x.shape) < x.size - remainder
    return xp.where(in_vector, saturated, wide).astype(dtype)


def _or_lowest(x: Array, dtype: type[np.signedinteger]) -> Array:
    """NaN and whatever does not fit give the lowest integer."""
    lowest = np.iinfo(dtype).min
    xp = namespace(x)
    return xp.where(xp.abs(x) < -float(lowest), x.astype(dtype), dtype(lowest))
