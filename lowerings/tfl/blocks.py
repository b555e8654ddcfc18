"""Ops that trade blocks of an image for channels or for samples."""

from __future__ import annotations

from lowerings import blocks
from lowerings.context import Context
from lowerings.registry import rule
from lowerings.tfl.pad import zero_code
from lowerings.types import Array, Codes, Static, TensorType

rule("tfl.space_to_depth")(blocks.space_to_depth)
rule("tfl.depth_to_space")(blocks.depth_to_space)
rule("tfl.batch_to_space_nd")(blocks.batch_to_space)


@rule("tfl.space_to_batch_nd")
def space_to_batch_nd(
    x: Codes, block_shape: Static, paddings: Static, *, out: TensorType, ctx: Context
) -> Array:
    return blocks.space_to_batch(ctx, x, block_shape, paddings, zero_code(out))
