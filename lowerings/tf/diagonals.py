"""Ops that read, write or keep diagonals."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np
from jax.core import max_dim
from jax.export import is_symbolic_dim

from lowerings import diagonals, shaping
from lowerings.context import Context
from lowerings.diagonals import Band
from lowerings.errors import NeedsValue, Unsupported
from lowerings.host import library
from lowerings.registry import rule
from lowerings.slicing import at_most, equal, require_sizes
from lowerings.types import Array, Static

Align: TypeAlias = Literal["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]
"""Where the short diagonals lie: those above the main one, then those below."""

MAIN = Band(0, 0)


@rule("tf.Diag")
def diag(x: Array) -> Array:
    return matrix_diag(x.reshape(math.prod(x.shape))).reshape(x.shape * 2)


@rule("tf.DiagPart")
def diag_part(x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    if x.shape != half * 2:
        raise Unsupported(f"the two halves of the shape {list(x.shape)} must be equal.")
    return matrix_diag_part(x.reshape(math.prod(half), math.prod(half))).reshape(half)


@rule("tf.MatrixDiag")
def matrix_diag(diagonal: Array) -> Array:
    zeros = shaping.broadcast(np.zeros((), diagonal.dtype), (*diagonal.shape, diagonal.shape[-1]))
    return diagonals.put(zeros, diagonal, MAIN)


@rule("tf.MatrixDiagV2")
def matrix_diag_v2(
    packed: Array, k: Static, rows: Static, columns: Static, filler: Array, *, ctx: Context
) -> Array:
    return matrix_diag_v3(packed, k, rows, columns, filler, align="LEFT_LEFT", ctx=ctx)


@rule("tf.MatrixDiagV3")
def matrix_diag_v3(
    packed: Array,
    k: Static,
    rows: Static,
    columns: Static,
    filler: Array,
    *,
    align: Align = "RIGHT_LEFT",
    ctx: Context,
) -> Array:
    """A size of -1 is the least that fits. If both are -1, the matrix is square."""
    band, asked = _band(k, align), [rows.item(), columns.item()]
    least = [packed.shape[-1] - min(band.high, 0), packed.shape[-1] + max(band.low, 0)]
    if asked == [-1, -1]:
        asked = [max_dim(*least)] * 2
    sizes = [n if size == -1 else size for size, n in zip(asked, least, strict=True)]
    batch = packed.shape[: -1 if band.low == band.high else -2]
    return _put(ctx, shaping.broadcast(filler.reshape(()), (*batch, *sizes)), packed, band)


@rule("tf.MatrixDiagPart")
def matrix_diag_part(x: Array) -> Array:
    return diagonals.take(x, MAIN, np.zeros((), x.dtype))


@rule("tf.MatrixDiagPartV2")
def matrix_diag_part_v2(x: Array, k: Static, filler: Array, *, ctx: Context) -> Array:
    return matrix_diag_part_v3(x, k, filler, align="LEFT_LEFT", ctx=ctx)


@rule("tf.MatrixDiagPartV3")
def matrix_diag_part_v3(
    x: Array, k: Static, filler: Array, *, align: Align = "RIGHT_LEFT", ctx: Context
) -> Array:
    band = _band(k, align)
    _require_inside(ctx, x, band)
    return diagonals.take(x, band, filler.reshape(()))


@rule("tf.MatrixSetDiag")
def matrix_set_diag(x: Array, diagonal: Array, *, ctx: Context) -> Array:
    return _put(ctx, x, diagonal, MAIN)


@rule("tf.MatrixSetDiagV2")
def matrix_set_diag_v2(x: Array, packed: Array, k: Static, *, ctx: Context) -> Array:
    return matrix_set_diag_v3(x, packed, k, align="LEFT_LEFT", ctx=ctx)


@rule("tf.MatrixSetDiagV3")
def matrix_set_diag_v3(
    x: Array, packed: Array, k: Static, *, align: Align = "RIGHT_LEFT", ctx: Context
) -> Array:
    band = _band(k, align)
    _require_inside(ctx, x, band)
    return _put(ctx, x, packed, band)


@rule("tf.MatrixBandPart")
def matrix_band_part(x: Array, lower: Array, upper: Array, *, ctx: Context) -> Array:
    """A negative count keeps the whole triangle."""
    rows, columns = x.shape[-2:]
    for count, size in ((lower, rows), (upper, columns)):
        count = count.item() if isinstance(count, np.ndarray) else count
        ctx.require(at_most(count, size), f"the band is wider than the matrix, {x.shape[-2:]}.")
    ks = diagonals.offsets(rows, columns)
    kept = ((lower < 0) | (-ks <= lower)) & ((upper < 0) | (ks <= upper))
    return library(x, kept).where(kept, x, np.zeros((), x.dtype))


def _band(k: np.ndarray, align: Align) -> Band:
    ends = k.ravel().tolist()
    if any(map(is_symbolic_dim, ends)):
        raise NeedsValue("`k` depends on a dynamic dimension.")
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise Unsupported(f"`k` must be one diagonal or two in rising order, but is {ends}.")
    return Band(ends[0], ends[-1], align.startswith("LEFT"), align.endswith("LEFT"))


def _require_inside(ctx: Context, x: Array, band: Band) -> None:
    rows, columns = x.shape[-2:]
    reason = f"diagonals {band.low} to {band.high} are not all in a matrix of {x.shape[-2:]}."
    for k in (band.low, band.high):
        require_sizes(ctx, k == 0 or at_most(abs(k) + 1, columns if k > 0 else rows), reason)


def _put(ctx: Context, x: Array, packed: Array, band: Band) -> Array:
    shape = x.shape[:-2] + band.packed_shape(*x.shape[-2:])
    reason = f"the diagonals must have the shape {list(shape)}, but have {list(packed.shape)}."
    require_sizes(ctx, packed.ndim == len(shape), reason)
    for have, want in zip(packed.shape, shape, strict=True):
        require_sizes(ctx, equal(have, want), reason)
    return diagonals.put(x, packed, band)
