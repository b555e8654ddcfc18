"""Bilinear resizing of 8-bit images."""

from __future__ import annotations

import numpy as np

from lowerings.context import Context
from lowerings.errors import NeedsValue, Unsupported
from lowerings.registry import rule
from lowerings.resize import Taps, bilinear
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
    rows, columns = (
        _taps(old, int(new), align_corners, half_pixel_centers)
        for old, new in zip(x.shape[1:3], size, strict=True)
    )
    y = bilinear(x.codes, rows, columns, ctx.target, one=2**WEIGHT_BITS)
    return ((y + 2 ** (2 * WEIGHT_BITS - 1)) >> 2 * WEIGHT_BITS).astype(out.storage)


def _taps(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    if not isinstance(old, int):
        raise NeedsValue("XNNPACK's weights depend on the image's height and width.")
    if new < 1:
        raise Unsupported(f"it cannot resize an axis from {old} to {new}.")
    ends = align_corners and new > 1
    step = np.float32(old - ends) / np.float32(new - ends)
    start = step / 2 - 0.5 if half_pixel_centers and not align_corners else 0
    position = np.clip(np.arange(new, dtype=np.float32) * step + start, 0, old - 1)
    low = position.astype(np.int32)
    weight = np.rint((position - low) * 2**WEIGHT_BITS).astype(np.int32)
    return Taps(low, np.minimum(low + 1, old - 1), weight)
