"""Maximum pooling, where only the fused activation's bounds can differ."""

from __future__ import annotations

from lowerings.context import Context
from lowerings.exact import clamp
from lowerings.pooling import window_max
from lowerings.registry import rule
from lowerings.tfl.fused import Activation
from lowerings.tfl.xnnpack.delegate import takes_activation, takes_bytes
from lowerings.tfl.xnnpack.rounding import code_range
from lowerings.types import Array, QArray, QType
from lowerings.window import Padding, Window


@rule("tfl.max_pool_2d", kernels="xnnpack")
def max_pool_2d(
    x: QArray,
    *,
    ctx: Context,
    out: QType,
    padding: Padding,
    filter_height: int,
    filter_width: int,
    stride_h: int,
    stride_w: int,
    fused_activation_function: Activation = "NONE",
) -> Array:
    skips = stride_h > filter_height or stride_w > filter_width
    if skips or not (takes_bytes(x.type, out) and takes_activation(fused_activation_function)):
        return NotImplemented
    window = Window.over(x.shape, (filter_height, filter_width), (stride_h, stride_w), padding)
    y = window_max(x.codes, window, ctx.target)
    return clamp(y, *code_range(fused_activation_function, out))
