"""Reductions over axes, and running sums along one."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings.errors import NeedsValue, Unsupported
from lowerings.fixed_point import Multiplier, multiply_varying
from lowerings.reduction import delayed, integer_mean, on_dimensions, reduced_axes
from lowerings.registry import rule
from lowerings.tfl.fused import requantize, saturate
from lowerings.types import Array, Codes, QArray, QType, Static, is_float, require_storage


@rule("tfl.sum", symbolic=on_dimensions(lambda a, b: a + b))
def reduce_sum(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    _refuse_bare_codes(x)
    return jnp.sum(x, reduced_axes(axes, x.ndim), x.dtype, keepdims=keep_dims)


@rule("tfl.sum")
def sum_quantized(x: QArray, axes: Static, *, out: QType, keep_dims: bool = False) -> Array:
    """The sum of nothing is code 0, whatever the zero point."""
    if x.type.bits > 16:
        return NotImplemented
    total, count = _centered_sum(x, axes, keep_dims)
    if count == 0:
        return total.astype(out.storage)
    return requantize(total, x.type.scale / out.scale, out)


@rule("tfl.mean")
def mean(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    """An integer mean is cut towards zero."""
    _refuse_bare_codes(x)
    over = reduced_axes(axes, x.ndim)
    if is_float(x.dtype):
        return jnp.mean(x, over, keepdims=keep_dims)
    return integer_mean(x, over, keep_dims)


@rule("tfl.mean")
def mean_quantized(x: QArray, axes: Static, *, out: QType, keep_dims: bool = False) -> Array:
    """1/n is folded into the multiplier after that is rounded, and is itself rounded down."""
    if x.type.bits > 16:
        return NotImplemented
    total, count = _centered_sum(x, axes, keep_dims)
    if count == 0:
        return total.astype(out.storage)
    mantissa, exponent = map(int, Multiplier.of(x.type.scale / out.scale))
    if isinstance(count, int):
        spare = min(count.bit_length() - 1, 31 + exponent)
        folded = np.array([(mantissa << spare) // count, exponent - spare], np.int32)
        return requantize(total, Multiplier(*folded), out)
    n = jnp.asarray(count, np.int32)
    spares = jnp.minimum(31 - lax.clz(n), 31 + exponent)
    y = multiply_varying(total, (mantissa << spares.astype(np.int64)) // n, exponent - spares)
    return saturate(y + out.zero_point, out)


@rule("tfl.reduce_prod", symbolic=on_dimensions(lambda a, b: a * b))
def reduce_prod(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    return jnp.prod(x, reduced_axes(axes, x.ndim), x.dtype, keepdims=keep_dims)


@rule("tfl.reduce_prod")
def prod_quantized(x: QArray, axes: Static, *, out: QType, keep_dims: bool = False) -> Array:
    """Each of the n factors, in order, brings an n-th root of the rescale and a rounding.

    The product of nothing is 1, where LiteRT leaves the result unwritten.
    """
    require_storage(x.type, np.int8, np.int16)
    over = reduced_axes(axes, len(x.shape))
    count = math.prod(x.shape[a] for a in over)
    if not isinstance(count, int):
        raise NeedsValue("a quantized product needs the sizes of the axes that it reduces.")
    kept = [n for axis, n in enumerate(x.shape) if axis not in over]
    if count == 0:
        y: Array = jnp.full(kept, min(round(1 / out.scale), 2**16), np.int32)
    else:
        m = Multiplier.of(x.type.scale / out.scale ** (1 / count))
        factors = jnp.moveaxis(x.centered(), over, range(len(over))).reshape(count, *kept)

        def step(product: Any, factor: Array) -> tuple[Any, None]:
            return _multiply_wide(product.astype(np.int64) * factor, m), None

        y = _multiply_wide(lax.scan(step, factors[0], factors[1:])[0].astype(np.int64), m)
    y = saturate(y + out.zero_point, out)
    return jnp.expand_dims(y, over) if keep_dims else y


@rule("tfl.reduce_max", symbolic=on_dimensions(jax.core.max_dim))
def reduce_max(x: Codes, axes: Static, *, keep_dims: bool = False) -> Array:
    return _extreme(x, axes, keep_dims, highest=True)


@rule("tfl.reduce_min", symbolic=on_dimensions(jax.core.min_dim))
def reduce_min(x: Codes, axes: Static, *, keep_dims: bool = False) -> Array:
    return _extreme(x, axes, keep_dims, highest=False)


@rule("tfl.reduce_any")
def reduce_any(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    return jnp.any(x, reduced_axes(axes, x.ndim), keepdims=keep_dims)


@rule("tfl.reduce_all")
def reduce_all(x: Array, axes: Static, *, keep_dims: bool = False) -> Array:
    return jnp.all(x, reduced_axes(axes, x.ndim), keepdims=keep_dims)


@rule("tfl.cumsum")
def cumsum(x: Array, axis: Static, *, exclusive: bool = False, reverse: bool = False) -> Array:
    along = normalize_axis_index(axis.item(), x.ndim)
    x = delayed(x, along, 0, reverse) if exclusive else x
    return lax.cumsum(jnp.asarray(x), along, reverse)


def _extreme(x: Array, axes: np.ndarray, keep_dims: bool, highest: bool) -> Array:
    """The search passes over NaN, starting from the last finite number in the other direction.

    Over all axes it starts from the first element instead, which stays if it is NaN.
    """
    over = reduced_axes(axes, x.ndim)
    search = functools.partial(jnp.max if highest else jnp.min, axis=over, keepdims=keep_dims)
    if x.dtype == bool:
        return search(x, initial=not highest)
    limits: Any = jnp.finfo(x.dtype) if is_float(x.dtype) else jnp.iinfo(x.dtype)
    start = limits.min if highest else limits.max
    if not is_float(x.dtype) or x.size == 0:
        return search(x, initial=start)
    if len(over) == x.ndim:
        start = x[(0,) * x.ndim]
    y = search(jnp.where(x > start if highest else x < start, x, start))
    return jnp.where(jnp.isnan(start), start, y) if len(over) == x.ndim else y


def _centered_sum(x: QArray, axes: np.ndarray, keep_dims: bool) -> tuple[Array, Any]:
    """The int32 sum of codes less their zero point, and how many terms it has."""
    over = reduced_axes(axes, len(x.shape))
    total = jnp.sum(x.centered(), over, np.int32, keepdims=keep_dims)
    return total, math.prod(x.shape[a] for a in over)


def _multiply_wide(x: Array, m: Multiplier) -> Array:
    """int64 x times m, with m rounded to 16 bits and ties going up, as int32."""
    mantissa, shift = min((int(m.mantissa) + 2**15) >> 16, 2**15 - 1), 15 - int(m.exponent)
    if shift < 1:
        raise Unsupported("the input's scale is too large for the result's.")
    return ((x * mantissa + (1 << (shift - 1))) >> shift).astype(np.int32)


def _refuse_bare_codes(x: Array) -> None:
    """LiteRT takes these types for quantized, and divides one absent scale by the other."""
    if x.dtype in (np.int8, np.uint8, np.int16):
        raise Unsupported(f"{x.dtype} needs a scale and a zero point. Cast it to int32 first.")
