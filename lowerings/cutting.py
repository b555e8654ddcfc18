"""Cutting a box out of a tensor, or a tensor into pieces."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim
from numpy.lib.array_utils import normalize_axis_index

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.slicing import Span, at_most, equal, require_sizes, sizes_from, take_span, take_spans
from lowerings.types import Array, Codes


def box(ctx: Context, x: Array, starts: Sequence[Any], sizes: Sequence[Any]) -> Array:
    """A size of -1 reaches the end of its axis. Other starts may be run-time numbers."""
    if min(len(starts), len(sizes)) < x.ndim:
        raise Unsupported(f"`begin` and `size` must have an entry for each of {x.ndim} axes.")
    triples = zip(starts, sizes, x.shape, strict=False)
    lengths = [whole - start if n == -1 else n for start, n, whole in triples]
    spans = list(map(Span, starts, sizes_from(np.array(lengths, object), "size")))
    for span, size in zip(spans, x.shape, strict=True):
        fits = at_most(0, span.start) & at_most(span.start, size - span.length)
        ctx.require(fits, f"the slice is out of range for an axis of size {size}.")
    return take_spans(x, spans)


def split(ctx: Context, x: Array, axis: int, count: int) -> list[Array]:
    along = normalize_axis_index(axis, x.ndim)
    return _pieces(ctx, x, along, [x.shape[along] // count] * count)


def split_by_sizes(ctx: Context, x: Array, axis: int, sizes: np.ndarray) -> list[Array]:
    """One size may be -1, for whatever the others leave."""
    along, lengths = normalize_axis_index(axis, x.ndim), sizes.tolist()
    if -1 in lengths:
        lengths[lengths.index(-1)] = x.shape[along] - (sum(lengths) + 1)
    return _pieces(ctx, x, along, sizes_from(np.array(lengths, object), "sizes"))


def unpack(x: Codes, *, num: int, axis: int = 0, ctx: Context) -> list[Array]:
    along = normalize_axis_index(axis, x.ndim)
    return [piece.squeeze(along) for piece in _pieces(ctx, x, along, [1] * num)]


def _pieces(ctx: Context, x: Array, axis: int, lengths: Sequence[Any]) -> list[Array]:
    reason = f"an axis of size {x.shape[axis]} cannot be cut into {list(lengths)}."
    require_sizes(ctx, equal(sum(lengths), x.shape[axis]), reason)
    if isinstance(x, jax.Array) and not any(map(is_symbolic_dim, [x.shape[axis], *lengths])):
        return list(lax.split(x, lengths, axis))  # Its gradient is one concatenation.
    starts = itertools.accumulate(lengths, initial=0)
    return [take_span(x, axis, span) for span in map(Span, starts, lengths)]
