"""Ops that cut pieces out of a tensor, or write one in."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.export import is_symbolic_dim

from lowerings import cutting
from lowerings.context import Context
from lowerings.errors import NeedsOperands, Unsupported
from lowerings.registry import rule
from lowerings.slicing import (
    Span,
    at_most,
    entries,
    equal,
    number,
    require_sizes,
    sizes_from,
    slice_bound,
    steps_within,
    take_spans,
    update_slice,
)
from lowerings.types import Array, Codes, Static, TensorType

rule("tfl.unpack", moves=True)(cutting.unpack)


@rule("tfl.slice", moves=True)
def slice_known(x: Codes, begin: Static, size: Static, *, ctx: Context) -> Array:
    return _slice(ctx, x, begin, entries(size))


@rule("tfl.slice", moves=True)
def slice_at_run_time(
    x: Codes, begin: Static | Array, size: Static | Array, *, out: TensorType, ctx: Context
) -> Array:
    """If the operands leave the sizes open, a fixed declared shape settles them, as in LiteRT."""
    if isinstance(size, np.ndarray):
        if isinstance(begin, np.ndarray):
            return NotImplemented
        if -1 not in size.tolist():
            return _slice(ctx, x, begin, sizes_from(size, "size"))
    declared = [length for length in out.shape or () if length is not None]
    if not declared or len(declared) != x.ndim:
        return NotImplemented
    for start, n, whole, length in zip(
        entries(begin), entries(size), x.shape, declared, strict=False
    ):
        ok = equal(n, length) | (equal(n, -1) & equal(start, whole - length))
        ctx.require(ok, f"the slice does not have its declared shape, {declared}.")
    return _slice(ctx, x, begin, declared)


@rule("tfl.strided_slice", moves=True)
def strided_slice(
    x: Codes,
    begin: Static | Array,
    end: Static | Array,
    strides: Static,
    *,
    ctx: Context,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
    known_begin: Sequence[int | None] = (),
    known_end: Sequence[int | None] = (),
) -> Array:
    """Run-time bounds do for `x[i]` and for windows of a fixed length.

    A pass may give the entries of the bounds that are constants, and None for the others.
    """
    masks = _Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask, offset)
    if begin.ndim != 1 or not begin.shape == end.shape == strides.shape:
        raise Unsupported("`begin`, `end` and `strides` must be vectors of one length.")
    starts, stops = (
        [a if b is None else b for a, b in itertools.zip_longest(entries(vector), known)]
        for vector, known in ((begin, known_begin), (end, known_end))
    )
    return _strided_slice(ctx, x, list(zip(starts, stops, strides.tolist(), strict=True)), masks)


@rule("tfl.split", moves=True)
def split(axis: Static, x: Codes, *, num_splits: int, ctx: Context) -> list[Array]:
    return cutting.split(ctx, x, axis.item(), num_splits)


@rule("tfl.split_v", moves=True)
def split_v(
    x: Codes, sizes: Static, axis: Static, *, num_splits: int = 0, ctx: Context
) -> list[Array]:
    return cutting.split_by_sizes(ctx, x, axis.item(), sizes)


@rule("tfl.dynamic_update_slice", moves=True)
def dynamic_update_slice(x: Codes, update: Codes, start: Array, *, ctx: Context) -> Array:
    if update.ndim != x.ndim or start.shape != (x.ndim,):
        raise Unsupported(f"the update needs {x.ndim} axes, and a start for each.")
    for part, whole in zip(update.shape, x.shape, strict=True):
        require_sizes(ctx, at_most(part, whole), f"{update.shape} does not fit into {x.shape}.")
    return update_slice(x, update, list(start))


def _slice(ctx: Context, x: Array, begin: Array, sizes: Sequence[Any]) -> Array:
    return cutting.box(ctx, x, entries(begin) if begin.ndim == 1 else [], sizes)


class _Masks(NamedTuple):
    """Bit k of a mask is about entry k of the bounds."""

    begin: int
    end: int
    ellipsis: int
    new_axis: int
    shrink: int
    offset: bool

    def of_entry(self, k: int) -> _Masks:
        return _Masks._make([*(mask >> k & 1 for mask in self[:-1]), self.offset])


def _strided_slice(ctx: Context, x: Array, bounds: Sequence[Any], masks: _Masks) -> Array:
    spans: list[Span] = []
    shape = []
    for k in _entry_of_each_axis(x.ndim, len(bounds), masks):
        if k is None:
            span = Span(0, x.shape[len(spans)])
        elif (flags := masks.of_entry(k)).new_axis:
            shape.append(1)
            continue
        else:
            span = _span(ctx, x.shape[len(spans)], bounds[k], flags)
        spans.append(span)
        if k is None or not flags.shrink:
            shape.append(span.length)
    return take_spans(x, spans).reshape(shape)


def _entry_of_each_axis(rank: int, count: int, masks: _Masks) -> list[int | None]:
    """For the axes, new ones included, an entry's number, or None if the axis is kept whole.

    Unlike NumPy's, LiteRT's ellipsis always covers an axis, and pushes the last entry out.
    """
    flags = [masks.of_entry(k) for k in range(count)]
    new = [k for k, f in enumerate(flags) if f.new_axis and not f.ellipsis]
    ellipses = [k for k, f in enumerate(flags) if f.ellipsis]
    if len(ellipses) > 1:
        raise Unsupported("it has more than one ellipsis.")
    total, at = rank + len(new), ellipses[0] if ellipses else count
    after = range(at + 1, count)
    for width in (1, 0):
        found = [*range(at), *[None] * max(total - at - len(after), width), *after][:total]
        if all(k in found for k in new):
            return found
    raise Unsupported(f"it has too many entries for {rank} axes.")


def _span(ctx: Context, size: Any, bounds: tuple[Any, Any, Any], flags: _Masks) -> Span:
    """Where LiteRT would leave part of the result unwritten, a check fails."""
    begin, end, step = bounds
    if is_symbolic_dim(step) or step == 0 or (flags.shrink and step < 0):
        raise Unsupported(f"a stride of {step} is not possible here.")
    first, past = (0, size) if step > 0 else (size - 1, -1)
    start = first if flags.begin else slice_bound(begin, size, step)
    reason = f"the slice is out of range for an axis of size {size}."
    if flags.shrink:
        ctx.require(at_most(start, size - 1), reason)
        return Span(start, 1)
    if not flags.offset or (flags.begin and flags.end):
        stop = past if flags.end else slice_bound(end, size, step)
        if isinstance(start, jax.Array) or isinstance(stop, jax.Array):
            raise NeedsOperands("begin", "end")
        return Span(start, steps_within(stop - start, step), step)
    if isinstance(end, jax.Array):
        raise NeedsOperands("end")
    span = Span(start, steps_within(end, step), step)
    if span.length != 0:
        stop = past if flags.end else slice_bound(start + number(end, start), size, step)
        reach = (number(stop, start) - start) * (1 if step > 0 else -1)
        ctx.require(at_most(span.extent, reach), reason)
    return span
