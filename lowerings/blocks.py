"""Trading blocks of an image for channels or for samples. The spatial axes follow the first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerings import padding
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.slicing import Span, equal, require_sizes, sizes_from, take_span
from lowerings.types import Array, Codes, Static


def space_to_depth(x: Codes, *, block_size: int, ctx: Context) -> Array:
    y = _cut_blocks(ctx, x, [block_size] * 2)
    batch, rows, _, columns, _, depth = y.shape
    return y.transpose(0, 1, 3, 2, 4, 5).reshape(batch, rows, columns, depth * block_size**2)


def depth_to_space(x: Codes, *, block_size: int, ctx: Context) -> Array:
    x, depth = _divided(ctx, x, 3, block_size**2)
    batch, rows, columns, _ = x.shape
    y = x.reshape(batch, rows, columns, block_size, block_size, depth).transpose(0, 1, 3, 2, 4, 5)
    return y.reshape(batch, rows * block_size, columns * block_size, depth)


def space_to_batch(
    ctx: Context, x: Array, block_shape: np.ndarray, paddings: np.ndarray, value: Array | None
) -> Array:
    """A negative padding crops."""
    block = _block(x, block_shape, paddings)
    n, rest = len(block), x.shape[1 + len(block) :]
    margins = [(0, 0), *paddings.tolist(), *[(0, 0)] * len(rest)]
    y = _cut_blocks(ctx, padding.pad(x, margins, value), block)
    across, within = range(1, 2 * n + 1, 2), range(2, 2 * n + 1, 2)
    shape = x.shape[0] * math.prod(block), *(y.shape[axis] for axis in across), *rest
    return y.transpose(*within, 0, *across, *range(2 * n + 1, y.ndim)).reshape(shape)


def batch_to_space(x: Codes, block_shape: Static, crops: Static, *, ctx: Context) -> Array:
    block = _block(x, block_shape, crops)
    x, batch = _divided(ctx, x, 0, math.prod(block))
    n = len(block)
    interleaved = [axis for k in range(n) for axis in (n + 1 + k, k)]
    sizes = [size * factor for size, factor in zip(x.shape[1:], block, strict=False)]
    y = x.reshape(*block, batch, *x.shape[1:])
    y = y.transpose(n, *interleaved, *range(2 * n + 1, y.ndim))
    y = y.reshape(batch, *sizes, *x.shape[n + 1 :])
    for axis, (low, high) in enumerate(sizes_from(crops, "crops"), 1):
        y = take_span(y, axis, Span(low, y.shape[axis] - low - high))
    return y


def _block(x: Array, block_shape: np.ndarray, margins: np.ndarray) -> list[int]:
    n = block_shape.size
    if block_shape.ndim != 1 or margins.shape != (n, 2) or n >= x.ndim:
        raise Unsupported("it needs a block size and two margins for each spatial axis.")
    return sizes_from(block_shape, "block_shape")


def _cut_blocks(ctx: Context, x: Array, block: Sequence[int]) -> Array:
    """Each spatial axis becomes two: which block, and where in it."""
    sizes = []
    for axis, factor in enumerate(block, 1):
        x, count = _divided(ctx, x, axis, factor)
        sizes += [count, factor]
    return x.reshape(x.shape[0], *sizes, *x.shape[1 + len(block) :])


def _divided(ctx: Context, x: Array, axis: int, factor: int) -> tuple[Array, Any]:
    """The quotient, and `x` with a size that JAX can see is a multiple, even if it is symbolic."""
    count = x.shape[axis] // factor
    reason = f"axis {axis} has the size {x.shape[axis]}, which is not a multiple of {factor}."
    require_sizes(ctx, equal(count * factor, x.shape[axis]), reason)
    return take_span(x, axis, Span(0, count * factor)), count
