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
from lowerings.slicing import sizes_from
from lowerings.types import Array, Static


def unsorted(
    reduce: Callable[..., Array], x: Array, ids: Array, segments: Static, ctx: Context | None
) -> Array:
    """A negative id leaves its row out. So does one that is too high, which `ctx` is told of."""
    if ids.shape != x.shape[: ids.ndim]:
        raise Unsupported(f"the ids are {list(ids.shape)}, which does not begin {list(x.shape)}.")
    count = sizes_from(segments.reshape(()), "num_segments")
    if ctx:
        ctx.require(below(ids, count), "a segment id is out of range")
    rows = x.reshape(math.prod(ids.shape), *x.shape[ids.ndim :])
    return reduce(rows, ids.ravel(), count)


def below(ids: Array, count: Any) -> Array:
    return ids < (np.int64(count) if isinstance(count, int) else jnp.asarray(count, np.int64))


def scatter(rows: Array, ids: Array, count: int, op: str = "add", start: Any = 0) -> Array:
    result = jnp.full((count, *rows.shape[1:]), start, rows.dtype)
    if count == 0:
        return result
    return getattr(result.at[ids], op)(rows, mode="drop", wrap_negative_indices=False)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def product(rows: Array, ids: Array, count: int) -> Array:
    """JAX has no derivative for a scattered product whose ids repeat."""
    return scatter(rows, ids, count, "multiply", 1)


@product.defjvp
def _product_slope(count: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    rows, ids = primals
    is_zero = (rows == 0).astype(np.int32)
    factors = jnp.where(is_zero, 1, rows)
    others = jnp.where(
        scatter(is_zero, ids, count)[ids] > is_zero,
        0,
        product(factors, ids, count)[ids] / factors,
    )
    return product(rows, ids, count), scatter(others * tangents[0], ids, count)
