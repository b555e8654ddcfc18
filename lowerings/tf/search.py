"""Ops that find elements by their order."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings import ordering
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.reduction import extremes
from lowerings.registry import rule
from lowerings.slicing import at_most, require_sizes, sizes_from, surely_at_most
from lowerings.types import Array, Static, TensorType, is_float


@rule("tf.ArgMax")
def arg_max(x: Array, axis: Static, *, ctx: Context, out: TensorType) -> Array:
    """The first of equals wins. NaN and -inf count as the lowest finite number."""
    if is_float(x.dtype):
        lowest, _ = extremes(x.dtype, finite=True)
        x = jnp.where(x > lowest, x, lowest)
    return ordering.arg_extreme(x, axis.item(), ctx.target).astype(out.dtype)


@rule("tf.ArgMin")
def arg_min(x: Array, axis: Static, *, ctx: Context, out: TensorType) -> Array:
    if is_float(x.dtype):
        _, highest = extremes(x.dtype, finite=True)
        x = jnp.where(x < highest, x, highest)
    return ordering.arg_extreme(x, axis.item(), ctx.target, lowest=True).astype(out.dtype)


@rule("tf.TopKV2")
def top_k_v2(
    x: Array, k: Static, *, ctx: Context, outs: Sequence[TensorType], sorted: bool = True
) -> list[Array]:
    values, indices = top_k(x, ctx=ctx, k=sizes_from(k, "k"))
    return [values, indices.astype(outs[1].dtype)]


@rule("tf.TopK")
def top_k(x: Array, *, ctx: Context, k: int, sorted: bool = True) -> list[Array]:
    """Always sorted, with NaN last. TensorFlow defines no order without `sorted`, or with NaN."""
    return _top(x, x, k, ctx)


@rule("tf.ApproxTopK")
def approximate_top_k(
    x: Array,
    *,
    ctx: Context,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    is_max_k: bool = True,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> list[Array]:
    """Exact, as TensorFlow's CPU kernel is."""
    if not aggregate_to_topk and (reduction_dimension != -1 or not is_max_k):
        raise Unsupported("how many results it has depends on the device. Set aggregate_to_topk.")
    axis = normalize_axis_index(reduction_dimension, x.ndim)
    x = jnp.moveaxis(x, axis, -1)
    scores = x if is_max_k else -x if is_float(x.dtype) else ~x
    return [jnp.moveaxis(y, -1, axis) for y in _top(x, scores, k, ctx)]


@rule("tf.InTopKV2")
def in_top_k_v2(predictions: Array, targets: Array, k: Array) -> Array:
    """Ties are in. A target out of range is not, nor is any in a row that is not all finite."""
    if predictions.ndim != 2 or targets.shape != predictions.shape[:1]:
        raise Unsupported(f"it needs one target for each row of {list(predictions.shape)}.")
    is_target = lax.broadcasted_iota(targets.dtype, predictions.shape, 1) == targets[:, None]
    score = jnp.sum(jnp.where(is_target, predictions, 0), 1, keepdims=True)
    better = jnp.sum(predictions > score, 1, np.int32)
    return (better < k) & is_target.any(1) & jnp.isfinite(predictions).all(1)


@rule("tf.InTopK")
def in_top_k(predictions: Array, targets: Array, *, k: int) -> Array:
    return in_top_k_v2(predictions, targets, np.array(k, np.int64))


@rule("tf.NthElement")
def nth_element(x: Array, n: Array, *, ctx: Context, reverse: bool = False) -> Array:
    """Equal elements share the gradient."""
    n = jnp.asarray(n)
    ctx.require((n >= 0) & at_most(n, x.shape[-1] - 1), "`n` is out of range")
    ordered = jnp.sort(lax.stop_gradient(x), descending=reverse)
    nth = jnp.take(ordered, n[None], -1, mode="clip")
    return jnp.max(jnp.where((x == nth) | (nth != nth), x, extremes(x.dtype)[0]), -1)


@rule("tf.LowerBound")
def lower_bound(rows: Array, values: Array, *, out: TensorType) -> Array:
    """NaN goes before every number here, and after them in UpperBound."""
    return jnp.where(values != values, 0, _bound(rows, values, "left")).astype(out.dtype)


@rule("tf.UpperBound")
def upper_bound(rows: Array, values: Array, *, out: TensorType) -> Array:
    return _bound(rows, values, "right").astype(out.dtype)


def _top(x: Array, scores: Array, k: Any, ctx: Context) -> list[Array]:
    if not x.ndim:
        raise Unsupported("the input must have at least one axis.")
    require_sizes(ctx, at_most(k, x.shape[-1]), f"a row has fewer than {k} elements.")
    if not surely_at_most(k, x.shape[-1]):
        # JAX wants proof that a symbolic row is long enough.
        last = np.asarray(np.nan if is_float(x.dtype) else extremes(x.dtype)[0], x.dtype)
        scores = lax.pad(scores, last, [(0, 0, 0)] * (x.ndim - 1) + [(0, k, 0)])
    indices = ordering.top_indices(scores, k)
    return [jnp.take_along_axis(x, indices, -1, mode="clip"), indices]


def _bound(rows: Array, values: Array, side: str) -> Array:
    if (rows.ndim, values.ndim) != (2, 2):
        raise Unsupported(f"it needs two matrices, but has {rows.shape} and {values.shape}.")
    n = rows.shape[1]
    bisect = isinstance(n, int) and n > ordering.MAX_UNROLLED_CANDIDATES
    method = "scan" if bisect else "compare_all"
    return jax.vmap(functools.partial(jnp.searchsorted, side=side, method=method))(rows, values)
