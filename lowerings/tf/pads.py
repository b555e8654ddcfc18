"""Ops that put a margin round a tensor."""

from __future__ import annotations

from typing import Literal

from lowerings import padding
from lowerings.context import Context
from lowerings.registry import rule
from lowerings.slicing import Span, take_span
from lowerings.types import Array, Static

rule("tf.MirrorPad", moves=True)(padding.mirror_pad)


@rule("tf.Pad", "tf.PadV2", symbolic=padding.pad_dimensions)
def pad(x: Array, paddings: Static, value: Array | None) -> Array:
    return padding.pad(x, padding.margins(x, paddings), value)


@rule("tf.MirrorPadGrad")
def mirror_pad_grad(
    dy: Array, paddings: Static, *, mode: Literal["REFLECT", "SYMMETRIC"], ctx: Context
) -> Array:
    """Each margin is folded back onto the elements that it mirrors."""
    border = int(mode == "REFLECT")

    def placed(part: Array, axis: int, before: int, size: int) -> Array:
        after = size - before - part.shape[axis]
        return padding.pad(part, [(before, after) if k == axis else (0, 0) for k in range(dy.ndim)])

    for axis, (low, high) in enumerate(padding.margins(dy, paddings)):
        if low == 0 and high == 0:
            continue
        size = dy.shape[axis] - low - high
        padding.require_room(ctx, axis, size - border, low, high)
        head = take_span(dy, axis, Span(low - 1, low, -1))
        tail = take_span(dy, axis, Span(low + size + high - 1, high, -1))
        dy = take_span(dy, axis, Span(low, size)) + placed(head, axis, border, size)
        dy = dy + placed(tail, axis, size - border - high, size)
    return dy
