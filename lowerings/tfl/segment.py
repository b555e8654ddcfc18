"""Reductions over the rows that share an id."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.types import Array, Padded, Static, is_float


@rule("tfl.segment_sum")
def segment_sum(x: Array, ids: Array, *, ctx: Context) -> Array | Padded:
    """The last id decides how many rows the result has."""
    if ids.shape != x.shape[:1] or not x.ndim:
        raise Unsupported(f"it needs one id for each row of {list(x.shape)}.")
    if x.shape[0] == 0:
        return x
    xp = ids.__array_namespace__()
    steps = ids[1:] - ids[:-1]
    in_order = (ids[0] == 0) & xp.all((steps == 0) | (steps == 1))
    ctx.require(in_order, "segment ids must start at 0 and rise by 0 or 1")
    count = xp.clip(ids[-1], -1, xp.asarray(x.shape[0] - 1, np.int32)) + 1
    if isinstance(ids, np.ndarray):
        return _scatter(x, ids, int(count))
    return Padded(_scatter(x, ids, x.shape[0]), count)


@rule("tfl.unsorted_segment_sum")
def unsorted_segment_sum(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
    return _unsorted(_scatter, x, ids, num_segments, ctx)


@rule("tfl.unsorted_segment_prod")
def unsorted_segment_prod(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
    return _unsorted(_product, x, ids, num_segments, ctx)


@rule("tfl.unsorted_segment_max")
def unsorted_segment_max(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
    """The search starts from the lowest finite number and passes over NaN."""
    lowest = _limits(x).min
    search = functools.partial(_scatter, op="max", start=lowest)
    return _unsorted(search, jnp.where(x > lowest, x, lowest), ids, num_segments, ctx)


@rule("tfl.unsorted_segment_min")
def unsorted_segment_min(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
    highest = _limits(x).max
    search = functools.partial(_scatter, op="min", start=highest)
    return _unsorted(search, jnp.where(x < highest, x, highest), ids, num_segments, ctx)


def _unsorted(
    reduce: Callable[..., Array], x: Array, ids: Array, segments: Static, ctx: Context
) -> Array:
    """A negative id leaves its row out."""
    if ids.shape != x.shape[: ids.ndim]:
        raise Unsupported(f"the ids are {list(ids.shape)}, which does not begin {list(x.shape)}.")
    count = segments.item()
    below = ids < (count if isinstance(count, int) else jnp.asarray(count, np.int32))
    ctx.require(below, "a segment id is out of range")
    rows = x.reshape(math.prod(ids.shape), *x.shape[ids.ndim :])
    return reduce(rows, ids.ravel(), count)


def _scatter(rows: Array, ids: Array, count: int, op: str = "add", start: Any = 0) -> Array:
    result = jnp.full((count, *rows.shape[1:]), start, rows.dtype)
    if count == 0:
        return result
    return getattr(result.at[ids], op)(rows, mode="drop", wrap_negative_indices=False)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _product(rows: Array, ids: Array, count: int) -> Array:
    """JAX has no derivative for a scattered product whose ids repeat."""
    return _scatter(rows, ids, count, "multiply", 1)


@_product.defjvp
def _product_slope(count: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    rows, ids = primals
    is_zero = (rows == 0).astype(np.int32)
    factors = jnp.where(is_zero, 1, rows)
    others = jnp.where(
        _scatter(is_zero, ids, count)[ids] > is_zero,
        0,
        _product(factors, ids, count)[ids] / factors,
    )
    return _product(rows, ids, count), _scatter(others * tangents[0], ids, count)


def _limits(x: Array) -> Any:
    return jnp.finfo(x.dtype) if is_float(x.dtype) else jnp.iinfo(x.dtype)
