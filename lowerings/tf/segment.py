"""Reductions over the rows that share an id, and counts of ids."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import exact, indexing, segments
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.reduction import extremes, widened
from lowerings.registry import rule
from lowerings.slicing import sizes_from
from lowerings.types import Array, Static, TensorType

Reduction = Callable[[Array, Array, Any], Array]
"""Takes rows, an id for each, and the number of segments."""


def _sizes(rows: Array, ids: Array, count: Any) -> Array:
    """How many rows each segment has, shaped to broadcast against the result."""
    ones = jnp.ones((rows.shape[0], *[1] * (rows.ndim - 1)), np.int32)
    return segments.scatter(ones, ids, count)


def _mean(rows: Array, ids: Array, count: Any) -> Array:
    total, sizes = segments.scatter(rows, ids, count), jnp.maximum(_sizes(rows, ids, count), 1)
    return lax.div(total, jnp.broadcast_to(sizes.astype(total.dtype), total.shape))


def _sum_over_root(rows: Array, ids: Array, count: Any) -> Array:
    sizes = jnp.maximum(_sizes(rows, ids, count), 1)
    return segments.scatter(rows, ids, count) / jnp.sqrt(sizes.astype(rows.dtype))


def _extreme(op: str, *, is_sorted: bool) -> Reduction:
    """NaN wins. An empty segment gives 0 if sorted, else the last finite number the other way."""

    def reduce(rows: Array, ids: Array, count: Any) -> Array:
        start = extremes(rows.dtype, finite=not is_sorted)[op == "min"]
        y = segments.scatter(rows, ids, count, op, start)
        return jnp.where(_sizes(rows, ids, count) > 0, y, 0) if is_sorted else y

    return reduce


def _unsorted_rules(name: str, reduce: Reduction) -> None:
    @rule(f"tf.UnsortedSegment{name}")
    def unsorted_segment(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
        return segments.unsorted(reduce, x, ids, num_segments, ctx)

    @rule(f"tf.Segment{name}V2")
    def segment_v2(x: Array, ids: Array, num_segments: Static) -> Array:
        """It has no CPU kernel. Compiled by TensorFlow, it leaves out any id out of range."""
        return segments.unsorted(reduce, x, ids, num_segments, None)


def _sorted_rule(name: str, reduce: Reduction) -> None:
    @rule(f"tf.Segment{name}")
    def segment(x: Array, ids: Static, *, ctx: Context) -> Array:
        """The last id decides how many rows the result has, and nothing bounds it."""
        return _sorted(reduce, x, ids, _count(ids), ctx)


def _sparse_rules(name: str, reduce: Reduction) -> None:
    @rule(f"tf.SparseSegment{name}WithNumSegments")
    def sparse_segment_with_count(
        x: Array,
        indices: Array,
        ids: Array,
        num_segments: Static,
        *,
        ctx: Context,
        sparse_gradient: bool = False,
    ) -> Array:
        rows = widened(indexing.gather(ctx, x, indices, 0))
        return _sorted(reduce, rows, ids, num_segments, ctx).astype(x.dtype)

    @rule(f"tf.SparseSegment{name}")
    def sparse_segment(
        x: Array, indices: Array, ids: Static, *, ctx: Context, sparse_gradient: bool = False
    ) -> Array:
        return sparse_segment_with_count(x, indices, ids, _count(ids), ctx=ctx)


_unsorted_rules("Sum", segments.scatter)
_unsorted_rules("Prod", segments.product)
_unsorted_rules("Max", _extreme("max", is_sorted=False))
_unsorted_rules("Min", _extreme("min", is_sorted=False))
_sorted_rule("Sum", segments.scatter)
_sorted_rule("Prod", segments.product)
_sorted_rule("Mean", _mean)
_sorted_rule("Max", _extreme("max", is_sorted=True))
_sorted_rule("Min", _extreme("min", is_sorted=True))
_sparse_rules("Sum", segments.scatter)
_sparse_rules("Mean", _mean)
_sparse_rules("SqrtN", _sum_over_root)


@rule("tf.Bincount")
def bincount(ids: Array, size: Static, weights: Array, *, ctx: Context) -> Array:
    """Ids of `size` or more are left out. Empty weights mean ones."""
    return dense_bincount(ids.ravel(), size, weights.ravel(), ctx=ctx)


@rule("tf.DenseBincount")
def dense_bincount(
    ids: Array, size: Static, weights: Array, *, ctx: Context, binary_output: bool = False
) -> Array:
    """Each row of a matrix is counted by itself."""
    if ids.ndim > 2 or (weights.size != 0 and weights.shape != ids.shape):
        raise Unsupported(f"the weights {weights.shape} do not fit the values {ids.shape}.")
    ctx.require(ids >= 0, "a value to count is negative")
    if binary_output or weights.size == 0:
        weights = jnp.ones(ids.shape, weights.dtype)
    rows = ids.shape[:1] if ids.ndim == 2 else ()
    bins = jnp.zeros((*rows, sizes_from(size.reshape(()), "size")), weights.dtype)
    if bins.size == 0:
        return bins
    at = bins.at[lax.broadcasted_iota(ids.dtype, ids.shape, 0), ids] if rows else bins.at[ids]
    return (at.set if binary_output else at.add)(weights, mode="drop", wrap_negative_indices=False)


@rule("tf.HistogramFixedWidth")
def histogram(x: Array, limits: Array, nbins: Static, *, ctx: Context, out: TensorType) -> Array:
    """Values beyond the limits count in the first or the last bin."""
    count = nbins.item()
    if limits.shape != (2,) or count < 1:
        raise Unsupported("it needs two limits and at least one bin.")
    ctx.require(limits[0] < limits[1], "the lower limit must be below the upper one")
    ctx.require(x == x, "a value is NaN")
    low, high = jnp.asarray(limits, np.float64)
    step = exact.divide(high, count) - exact.divide(low, count)
    places = exact.divide(jnp.ravel(x).astype(np.float64) - low, step)
    bins = jnp.clip(places, 0, jnp.asarray(count - 1)).astype(np.int32)
    return segments.scatter(jnp.ones(bins.shape, out.dtype), bins, count)


def _sorted(reduce: Reduction, rows: Array, ids: Array, count: Static, ctx: Context) -> Array:
    if ids.ndim != 1:
        raise Unsupported(f"the ids must be a vector, but are {list(ids.shape)}.")
    ctx.require(ids >= 0, "a segment id is negative")
    ctx.require(ids[1:] >= ids[:-1], "the segment ids are not sorted")
    return segments.unsorted(reduce, rows, ids, count, ctx)


def _count(ids: np.ndarray) -> np.ndarray:
    return np.array(int(ids.max(initial=-1)) + 1)
