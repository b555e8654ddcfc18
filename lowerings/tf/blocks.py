"""Ops that trade blocks of an image for channels or for samples."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from lowerings import blocks
from lowerings.context import Context
from lowerings.registry import rule
from lowerings.slicing import at_most, require_sizes, sizes_from
from lowerings.types import Array, Static

Layout: TypeAlias = Literal["NHWC", "NCHW", "NCHW_VECT_C"]


@rule("tf.SpaceToDepth")
def space_to_depth(
    x: Array, *, block_size: int, data_format: Layout = "NHWC", ctx: Context
) -> Array:
    y = blocks.space_to_depth(_to_nhwc(x, data_format), block_size=block_size, ctx=ctx)
    return _from_nhwc(y, data_format)


@rule("tf.DepthToSpace")
def depth_to_space(
    x: Array, *, block_size: int, data_format: Layout = "NHWC", ctx: Context
) -> Array:
    y = blocks.depth_to_space(_to_nhwc(x, data_format), block_size=block_size, ctx=ctx)
    return _from_nhwc(y, data_format)


@rule("tf.SpaceToBatch")
def space_to_batch(x: Array, paddings: Static, *, block_size: int, ctx: Context) -> Array:
    return space_to_batch_nd(x, np.full(2, block_size), paddings, ctx=ctx)


@rule("tf.SpaceToBatchND")
def space_to_batch_nd(x: Array, block_shape: Static, paddings: Static, *, ctx: Context) -> Array:
    sizes_from(paddings, "paddings")
    return blocks.space_to_batch(ctx, x, block_shape, paddings, None)


@rule("tf.BatchToSpace")
def batch_to_space(x: Array, crops: Static, *, block_size: int, ctx: Context) -> Array:
    return batch_to_space_nd(x, np.full(2, block_size), crops, ctx=ctx)


@rule("tf.BatchToSpaceND")
def batch_to_space_nd(x: Array, block_shape: Static, crops: Static, *, ctx: Context) -> Array:
    y = blocks.batch_to_space(x, block_shape, crops, ctx=ctx)
    for size, factor, pair in zip(x.shape[1:], block_shape.tolist(), crops.tolist(), strict=False):
        reason = f"an axis of size {size * factor} cannot be cropped by {pair}."
        require_sizes(ctx, at_most(sum(pair), size * factor), reason)
    return y


def _to_nhwc(x: Array, layout: Layout) -> Array:
    if layout != "NCHW_VECT_C":
        return x if layout == "NHWC" else x.transpose(0, 2, 3, 1)
    batch, groups, rows, columns, lanes = x.shape
    return x.transpose(0, 2, 3, 1, 4).reshape(batch, rows, columns, groups * lanes)


def _from_nhwc(x: Array, layout: Layout) -> Array:
    if layout != "NCHW_VECT_C":
        return x if layout == "NHWC" else x.transpose(0, 3, 1, 2)
    return x.reshape(*x.shape[:3], x.shape[3] // 4, 4).transpose(0, 3, 1, 2, 4)
