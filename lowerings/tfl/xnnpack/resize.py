"""Bilinear resizing of 8-bit images."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from lowerings.context import Context
from lowerings.errors import NeedsValue
from lowerings.registry import rule
from lowerings.tfl.xnnpack.delegate import declares_images, is_stored, takes_bytes, unmatched
from lowerings.types import Array, QArray, QType, Static

WEIGHT_BITS = 11


@rule("tfl.resize_bilinear", kernels="xnnpack")
def resize_bilinear(
    x: QArray,
    size: Static,
    *,
    ctx: Context,
    out: QType,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Array:
    """Positions are float32 and weights have 11 bits. The one rounding sends ties towards +inf."""
    if not (takes_bytes(x.type, out) and is_stored(ctx, 1) and declares_images(ctx, 0)):
        if out.storage == np.uint8:
            raise unmatched("a uint8 resize that XNNPACK does not take, as with a computed size")
        return NotImplemented
    y = x.codes
    for axis, count in ((2, int(size[1])), (1, int(size[0]))):
        if not isinstance(length := y.shape[axis], int):
            raise NeedsValue("XNNPACK's weights depend on the image's height and width.")
        position = _positions(length, count, align_corners, half_pixel_centers)
        first = position.astype(np.int32)
        weight = np.rint((position - first) * 2**WEIGHT_BITS).astype(np.int32)
        near, far = (
            jnp.take(y, index, axis, mode="clip").astype(np.int32) for index in (first, first + 1)
        )
        y = (near << WEIGHT_BITS) + (far - near) * weight.reshape(-1, *[1] * (3 - axis))
    return ((y + 2 ** (2 * WEIGHT_BITS - 1)) >> 2 * WEIGHT_BITS).astype(out.storage)


def _positions(length: int, count: int, align_corners: bool, half_pixel: bool) -> np.ndarray:
    ends = align_corners and count > 1
    step = np.float32(length - ends) / np.float32(count - ends)
    start = step / 2 - 0.5 if half_pixel and not align_corners else 0
    return np.clip(np.arange(count, dtype=np.float32) * step + start, 0, length - 1)
