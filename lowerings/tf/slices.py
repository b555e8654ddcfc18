"""Ops that cut pieces out of a tensor, or write one in.

Packing a run-time index into a vector hides which other entries are known. So a pass may add the
entries as operands of their own, `parts`, with None for those that it cannot tell.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from lowerings import cutting, shaping
from lowerings.context import Context
from lowerings.errors import NeedsOperands, Unsupported
from lowerings.registry import rule
from lowerings.slicing import (
    Span,
    at_most,
    entries,
    equal,
    number,
    put_spans,
    sizes_from,
    slice_bound,
    steps_within,
    surely_at_most,
    take_spans,
)
from lowerings.types import Array, Codes, Static, TensorType

rule("tf.Unpack", moves=True)(cutting.unpack)


@rule("tf.Split", moves=True)
def split(axis: Static, x: Codes, *, outs: Sequence[TensorType], ctx: Context) -> list[Array]:
    return cutting.split(ctx, x, axis.item(), len(outs))


@rule("tf.SplitV", moves=True)
def split_v(x: Codes, sizes: Static, axis: Static, *, ctx: Context) -> list[Array]:
    return cutting.split_by_sizes(ctx, x, axis.item(), sizes)


@rule("tf.Slice", moves=True)
def slice_(
    x: Codes, begin: Static | Array, size: Static, *parts: Static | Array | None, ctx: Context
) -> Array:
    if not begin.shape == size.shape == (x.ndim,):
        raise Unsupported(f"`begin` and `size` must have an entry for each of {x.ndim} axes.")
    starts, sizes = _entries(begin, parts), size.tolist()
    if any(
        n == -1 and isinstance(start, jax.Array) for start, n in zip(starts, sizes, strict=True)
    ):
        raise NeedsOperands("begin")
    return cutting.box(ctx, x, starts, sizes)


@rule("tf.StridedSlice", moves=True)
def strided_slice(
    x: Codes,
    begin: Static | Array,
    end: Static | Array,
    strides: Static,
    *parts: Static | Array | None,
    ctx: Context,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    spans, shape = locate(ctx, x.shape, begin, end, strides, parts, masks)
    return shaping.reshape(take_spans(x, spans), shape)


@rule("tf.TensorStridedSliceUpdate", moves=True)
def strided_slice_update(
    x: Codes,
    begin: Static | Array,
    end: Static | Array,
    strides: Static,
    value: Codes,
    *parts: Static | Array | None,
    ctx: Context,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    """The value is broadcast, and may have extra leading axes of size 1."""
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    spans, shape = locate(ctx, x.shape, begin, end, strides, parts, masks)
    value = shaping.broadcast(value, [1] * (value.ndim - len(shape)) + shape)
    return put_spans(x, spans, value.reshape([span.length for span in spans]))


@rule("tf.StridedSliceGrad")
def strided_slice_grad(
    shape: Static,
    begin: Static | Array,
    end: Static | Array,
    strides: Static,
    dy: Array,
    *parts: Static | Array | None,
    ctx: Context,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    zeros = shaping.broadcast(np.zeros((), dy.dtype), sizes_from(shape, "shape"))
    spans, sliced = locate(ctx, zeros.shape, begin, end, strides, parts, masks)
    if dy.shape != tuple(sliced):
        raise Unsupported(f"`dy` must have the shape {sliced}, but has {list(dy.shape)}.")
    return put_spans(zeros, spans, dy.reshape([span.length for span in spans]))


class Masks(NamedTuple):
    """Bit k of a mask is about entry k of the bounds."""

    begin: int
    end: int
    ellipsis: int
    new_axis: int
    shrink: int


def locate(
    ctx: Context,
    sizes: Sequence[Any],
    begin: Array,
    end: Array,
    strides: np.ndarray,
    parts: Sequence[Array | None],
    masks: Masks,
) -> tuple[list[Span], list[Any]]:
    """A strided slice's span along each axis, and its shape.

    `parts` holds the entries of `begin`, of `end` and of their difference.
    """
    if strides.ndim != 1 or not begin.shape == end.shape == strides.shape:
        raise Unsupported("`begin`, `end` and `strides` must be vectors of one length.")
    n = strides.size
    starts, stops = _entries(begin, parts[:n]), _entries(end, parts[n : 2 * n])
    widths = parts[2 * n :] or [None] * n
    flags = [Masks._make(mask >> k & 1 for mask in masks) for k in range(n)]
    if not any(flag.ellipsis for flag in flags):
        flags.append(Masks(0, 0, 1, 0, 0))
    if sum(flag.ellipsis for flag in flags) > 1:
        raise Unsupported("it has more than one ellipsis.")
    spare = len(sizes) - sum(not (flag.ellipsis or flag.new_axis) for flag in flags)
    if spare < 0:
        raise Unsupported(f"it has too many entries for {len(sizes)} axes.")

    spans: list[Span] = []
    shape: list[Any] = []
    for k, flag in enumerate(flags):
        if flag.ellipsis:
            whole = sizes[len(spans) : len(spans) + spare]
            spans += [Span(0, size) for size in whole]
            shape += whole
            continue
        if flag.new_axis:
            shape.append(1)
            continue
        size, step = sizes[len(spans)], strides.item(k)
        if is_symbolic_dim(step) or step == 0 or (flag.shrink and step < 0):
            raise Unsupported(f"a stride of {step} is not possible here.")
        if flag.shrink:
            spans.append(_element(ctx, size, starts[k]))
        else:
            bounds = slice(None if flag.begin else starts[k], None if flag.end else stops[k], step)
            spans.append(_span(ctx, size, bounds, widths[k]))
            shape.append(spans[-1].length)
    return spans, shape


def _element(ctx: Context, size: Any, index: Any) -> Span:
    inside = at_most(-size, index) & at_most(index, size - 1)
    ctx.require(inside, f"the index is out of range for an axis of size {size}.")
    return Span(index + (index < 0) * number(size, index), 1)


def _span(ctx: Context, size: Any, bounds: slice, width: Array | None) -> Span:
    """A window at a run-time place is compiled as if the ends of the axis never cut it short."""
    step = bounds.step
    first, past = (0, size) if step > 0 else (size - 1, -1)
    start = first if bounds.start is None else slice_bound(bounds.start, size, step)
    stop = past if bounds.stop is None else slice_bound(bounds.stop, size, step)
    if not (isinstance(start, jax.Array) or isinstance(stop, jax.Array)):
        return Span(start, steps_within(stop - start, step), step)
    if bounds.start is None or bounds.stop is None or not isinstance(width, np.ndarray):
        raise NeedsOperands("begin", "end")
    span = Span(start, steps_within(width.item(), step), step)
    if not ctx.target.assuming or surely_at_most(size + 1, span.extent):
        raise NeedsOperands("begin", "end")
    distance = (number(stop, start) - number(start, stop)) * (1 if step > 0 else -1)
    length = jnp.maximum(-(-distance // abs(step)), 0)
    ctx.assume(equal(length, span.length), f"the slice does not have {span.length} elements.")
    return span


def _entries(vector: Array, parts: Sequence[Array | None]) -> list[Any]:
    pairs = zip(entries(vector), parts or [None] * vector.size, strict=True)
    return [part.item() if isinstance(part, np.ndarray) else entry for entry, part in pairs]
