"""Reductions over the rows that share an id."""

from __future__ import annotations

import functools

import jax.numpy as jnp
import numpy as np

from lowerings import segments
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.reduction import extremes
from lowerings.registry import rule
from lowerings.types import Array, Padded, Static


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
        return segments.scatter(x, ids, int(count))
    return Padded(segments.scatter(x, ids, x.shape[0]), count)


@rule("tfl.unsorted_segment_sum")
def unsorted_segment_sum(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
    return segments.unsorted(segments.scatter, x, ids, num_segments, ctx)


@rule("tfl.unsorted_segment_prod")
def unsorted_segment_prod(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
    return segments.unsorted(segments.product, x, ids, num_segments, ctx)


@rule("tfl.unsorted_segment_max")
def unsorted_segment_max(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
    """The search starts from the lowest finite number and passes over NaN."""
    lowest = extremes(x.dtype, finite=True)[0]
    search = functools.partial(segments.scatter, op="max", start=lowest)
    return segments.unsorted(search, jnp.where(x > lowest, x, lowest), ids, num_segments, ctx)


@rule("tfl.unsorted_segment_min")
def unsorted_segment_min(x: Array, ids: Array, num_segments: Static, *, ctx: Context) -> Array:
    highest = extremes(x.dtype, finite=True)[1]
    search = functools.partial(segments.scatter, op="min", start=highest)
    return segments.unsorted(search, jnp.where(x < highest, x, highest), ids, num_segments, ctx)
