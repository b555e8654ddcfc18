"""Ops that make a tensor from sizes and a few values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lowerings import ranges, shaping
from lowerings.context import Context
from lowerings.errors import NeedsOperands, Unsupported
from lowerings.host import library
from lowerings.registry import rule
from lowerings.types import Array, Codes, Static, TensorType, is_float

rule("tf.Fill", moves=True)(shaping.fill)


@rule("tf.ZerosLike")
def zeros_like(x: Codes) -> Array:
    return shaping.broadcast(np.zeros((), x.dtype), x.shape)


@rule("tf.OnesLike")
def ones_like(x: Codes) -> Array:
    return shaping.broadcast(np.ones((), x.dtype), x.shape)


@rule("tf.Empty")
def empty(shape: Static, *, init: bool = False, out: TensorType) -> Array:
    return shaping.fill(shape, np.zeros((), out.dtype))


@rule("tf.FakeParam")
def fake_param(*, shape: Sequence[int | None] | None, out: TensorType) -> Array:
    """It stands for a result that only another branch gives. An unknown size counts as 0."""
    return shaping.broadcast(np.zeros((), out.dtype), [size or 0 for size in shape or ()])


@rule("tf.Range")
def range_(
    start: Static | Array,
    limit: Static | Array,
    delta: Static,
    width: Static | Array | None,
    *,
    out: TensorType,
    ctx: Context,
) -> Array:
    """A pass may add `width`, which is limit - start, so that those can be run-time integers."""
    if isinstance(start, np.ndarray) and isinstance(limit, np.ndarray):
        first, count = start.item(), ranges.length(ctx, start, limit, delta)
    elif isinstance(width, np.ndarray):
        first = start.item() if isinstance(start, np.ndarray) else start.reshape(())
        count = ranges.length(ctx, np.zeros((), out.dtype), width, delta)
    else:
        raise NeedsOperands("start", "limit")
    if is_float(out.dtype):
        return start.reshape(()) + np.arange(count).astype(out.dtype) * delta.reshape(())
    return ranges.integers(first, count, delta.item(), out.dtype)


@rule("tf.LinSpace")
def lin_space(start: Array, stop: Array, num: Static) -> Array:
    """The last element is exactly `stop`, unless it is the first."""
    if (count := num.item()) < 1:
        raise Unsupported(f"`num` must be positive, but is {count}.")
    if count == 1:
        return start.reshape(1)
    xp = library(start, stop, making=[count])
    step = (stop - start) / xp.asarray(count - 1, start.dtype)
    inner = start + step * xp.arange(1, count - 1).astype(start.dtype)
    return xp.concatenate([start.reshape(1), inner, stop.reshape(1)])


@rule("tf.OneHot")
def one_hot(indices: Array, depth: Static, on: Array, off: Array, *, axis: int = -1) -> Array:
    wide = indices.astype(np.promote_types(indices.dtype, np.int32))
    return shaping.one_hot(wide, depth, on, off, axis)
