"""Resizing images. Codes are resized as they are: no zero point and no rescale."""

from __future__ import annotations

import numpy as np

from lowerings import resize
from lowerings.context import Context, Target
from lowerings.errors import Unsupported
from lowerings.exact import rounded
from lowerings.registry import rule
from lowerings.resize import Axis, Taps, checked_axes, pick, spread, stored
from lowerings.types import Array, Codes, Static, is_float

FRACTION_BITS = 10


@rule("tfl.resize_nearest_neighbor")
def resize_nearest_neighbor(
    x: Codes, size: Static, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    return resize.nearest(x, *checked_axes(x, size, 0, align_corners, half_pixel_centers))


@rule("tfl.resize_bilinear")
def resize_bilinear(
    x: Codes,
    size: Static,
    *,
    ctx: Context,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Array:
    """uint8 is interpolated in float32, and int8 and int16 in fixed point."""
    if align_corners and half_pixel_centers:
        raise Unsupported("align_corners and half_pixel_centers cannot both be set.")
    rows, columns = checked_axes(x, size, 1, align_corners, half_pixel_centers)
    if is_float(x.dtype):
        return resize.bilinear(x, rows.taps(), columns.taps(), ctx.target).astype(x.dtype)
    if x.dtype == np.uint8:
        return _bilinear_unsigned(x, rows.taps(), columns.taps(), ctx.target)
    if x.dtype not in (np.int8, np.int16):
        raise Unsupported(f"its input is {x.dtype}, but must be float, int8, uint8 or int16.")
    wide = np.int32 if x.dtype == np.int8 else np.int64
    down, across = _fixed_taps(rows, wide), _fixed_taps(columns, np.int32)
    y = resize.bilinear(x, down, across, ctx.target, one=2**FRACTION_BITS)
    half = 2 ** (2 * FRACTION_BITS - 1)
    return ((y + half - (y < 0)) >> 2 * FRACTION_BITS).astype(x.dtype)


def _fixed_taps(axis: Axis, dtype: type) -> Taps:
    """The step is rounded to 10 bits, so a great enlargement can run past the last pixel.

    LiteRT then reads the memory that follows. Here the last pixel repeats.
    """
    one = 2**FRACTION_BITS
    old, new = axis.spans()
    step = (old * one + new // 2) // new
    position = axis.xp.arange(axis.new, dtype=np.int32) * step
    if axis.half_pixel_centers:
        position = position + (step // 2 - one // 2)
    low, high = (axis.inside(p >> FRACTION_BITS) for p in (position, position + (one - 1)))
    return Taps(low, high, (position - low * one).astype(dtype))


def _bilinear_unsigned(x: Array, rows: Taps, columns: Taps, target: Target) -> Array:
    """Each rounding can decide a tie, so the four terms are formed and added in LiteRT's order."""
    down, across = spread(rows.weight, 1), spread(columns.weight, 2)
    terms = []
    for column, column_weight in (columns.low, 1 - across), (columns.high, across):
        picked = stored(pick(x, column, 2), target)
        for row, row_weight in (rows.low, 1 - down), (rows.high, down):
            corner = pick(picked, row, 1).astype(np.float32)
            terms.append(rounded(rounded(corner * row_weight) * column_weight))
    return (terms[0] + terms[1] + terms[2] + terms[3] + 0.5).astype(np.int32).astype(np.uint8)
