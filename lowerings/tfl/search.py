"""Ops that find elements: the highest, the true and the distinct."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from lowerings import indexing, ordering
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.types import Array, Codes, Padded, Static, TensorType

rule("tfl.where")(indexing.coordinates)


@rule("tfl.arg_max")
def arg_max(x: Codes, axis: Static, *, ctx: Context, out: TensorType) -> Array:
    """The first of equals wins, and NaN loses to every number.

    On x86, LiteRT misses the answer if every fourth element along the last axis is NaN.
    """
    return ordering.arg_extreme(x, axis.item(), ctx.target).astype(out.dtype)


@rule("tfl.arg_min")
def arg_min(x: Codes, axis: Static, *, ctx: Context, out: TensorType) -> Array:
    return ordering.arg_extreme(x, axis.item(), ctx.target, lowest=True).astype(out.dtype)


@rule("tfl.topk_v2")
def top_k(x: Codes, k: Static, *, outs: Sequence[TensorType]) -> list[Array]:
    """Equal elements keep their order, and NaN comes last. A negative `k` counts as 0."""
    count = jax.core.max_dim(k.item(), 0)
    index_type = outs[1].dtype
    if isinstance(x.shape[-1], int) and x.shape[-1] > np.iinfo(index_type).max:
        raise Unsupported(f"{index_type} cannot index a row of {x.shape[-1]} elements.")
    indices = ordering.top_indices(x, count)
    values = jnp.take_along_axis(x, indices, -1, mode="promise_in_bounds")
    return [values, indices.astype(index_type)]


@rule("tfl.unique")
def unique(x: Codes, *, outs: Sequence[TensorType]) -> list[Padded | Array]:
    """Values come in order of appearance. All NaNs are one value; in LiteRT that is undefined."""
    if x.ndim != 1:
        raise Unsupported(f"the input must be a vector, but is {list(x.shape)}.")
    positions, count, numbers = ordering.distinct(ordering.first_occurrences(x))
    return [Padded(jnp.asarray(x)[positions], count), numbers.astype(outs[1].dtype)]
