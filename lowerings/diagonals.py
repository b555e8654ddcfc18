"""Diagonals of the last two axes. Number k is k places above the main one."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.core import min_dim

from lowerings import padding
from lowerings.host import library
from lowerings.slicing import number
from lowerings.types import Array


class Band(NamedTuple):
    """Diagonals packed as the rows of a matrix, from `high` down to `low`.

    Those that are shorter than the longest lie at the left or the right end of their rows.
    """

    low: int
    high: int
    upper_left: bool = True
    lower_left: bool = True

    def packed_shape(self, rows: Any, columns: Any) -> tuple[Any, ...]:
        """A single diagonal is a vector."""
        longest = min_dim(rows + min(self.high, 0), columns - max(self.low, 0))
        return (longest,) if self.low == self.high else (self.high - self.low + 1, longest)

    def placement(self, rows: Any, columns: Any) -> tuple[Array, Array, Array]:
        """For each row, as columns: its diagonal's number, its first place and its length."""
        ks = jnp.arange(self.high, self.low - 1, -1, dtype=np.int32)[:, None]
        above, below = jnp.maximum(ks, 0), jnp.maximum(-ks, 0)
        lengths = jnp.minimum(number(rows, ks) - below, number(columns, ks) - above)
        left = jnp.where(ks > 0, self.upper_left, self.lower_left)
        return ks, jnp.where(left, 0, lengths.max() - lengths), lengths


def offsets(rows: Any, columns: Any) -> Array:
    """The number of the diagonal that each element is on."""
    xp = library(making=[rows, columns])
    return xp.arange(columns, dtype=np.int32) - xp.arange(rows, dtype=np.int32)[:, None]


def take(x: Array, band: Band, filler: Array) -> Array:
    *batch, rows, columns = x.shape
    shape = band.packed_shape(rows, columns)
    if 0 in x.shape:
        return jnp.broadcast_to(filler, (*batch, *shape))
    ks, firsts, lengths = band.placement(rows, columns)
    along = jnp.arange(shape[-1], dtype=np.int32) - firsts
    found = _at(x, along + jnp.maximum(-ks, 0), along + jnp.maximum(ks, 0))
    if band.low != band.high:
        found = jnp.where((along >= 0) & (along < lengths), found, filler)
    return found.reshape(*batch, *shape)


def put(x: Array, packed: Array, band: Band) -> Array:
    if 0 in x.shape or 0 in packed.shape:
        return x
    if band.low == band.high:
        return put_one(x, packed, band.low)
    rows, columns = x.shape[-2:]
    _, firsts, _ = band.placement(rows, columns)
    ks = jnp.asarray(offsets(rows, columns))
    row = jnp.clip(band.high - ks, 0, band.high - band.low)
    along = jnp.arange(columns, dtype=np.int32) - jnp.maximum(ks, 0)
    found = _at(packed, row, along + firsts[row, 0])
    return jnp.where((band.low <= ks) & (ks <= band.high), found, x)


def put_one(x: Array, diagonal: Array, k: int) -> Array:
    rows, columns = x.shape[-2:]
    before = max(-k, 0)
    margins = [(0, 0)] * (x.ndim - 2) + [(before, rows - before - diagonal.shape[-1])]
    by_row, ks = padding.pad(diagonal, margins)[..., None], offsets(rows, columns)
    return library(x, by_row, ks).where(ks == k, by_row, x)


def _at(x: Array, row: Array, column: Array) -> Array:
    return jnp.asarray(x).at[..., row.astype(np.int32), column.astype(np.int32)].get(mode="clip")
