"""Ops that pick rows by a mask or a label, and that put them together again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from lowerings import indexing, ordering
from lowerings.context import Context
from lowerings.errors import NeedsOperands, Unsupported
from lowerings.host import library
from lowerings.registry import rule
from lowerings.types import Array, Padded, TensorType

rule("tf.Where")(indexing.coordinates)


@rule("tf.DynamicPartition")
def dynamic_partition(
    x: Array, labels: Array, *, outs: Sequence[TensorType], ctx: Context
) -> list[Array | Padded]:
    rows, labels = _rows(x, labels), labels.ravel()
    ctx.require((labels >= 0) & (labels < len(outs)), f"a partition is not in [0, {len(outs)}).")

    def part(chosen: Array) -> Array | Padded:
        if isinstance(chosen, np.ndarray):
            return rows[np.flatnonzero(chosen).astype(np.int32)]
        if chosen.size == 0:
            return rows
        positions, count = ordering.true_first(chosen)
        return Padded(jnp.take(rows, positions, 0, mode="clip"), count)

    return [part(labels == k) for k in range(len(outs))]


def _stitch_dimensions(*operands: np.ndarray) -> Any:
    places, rows = _gathered(operands)
    if any(is_symbolic_dim(place) or place < 0 for place in places.tolist()):
        return NotImplemented
    return _stitch_known(np.asarray(places, np.int32), rows)


@rule("tf.DynamicStitch", "tf.ParallelDynamicStitch", symbolic=_stitch_dimensions)
def dynamic_stitch(*operands: Array, ctx: Context) -> Array | Padded:
    """The last row for a place wins, and a place that gets none is 0.

    Run-time indices are compiled as if none were beyond the number of rows.
    """
    places, rows = _gathered(operands)
    ctx.require(places >= 0, "an index is negative.")
    if isinstance(places, np.ndarray):
        return _stitch_known(np.maximum(places, 0), rows)
    if not ctx.target.assuming:
        raise NeedsOperands("operands")
    size = jnp.max(places, initial=-1) + 1
    ctx.assume(size <= jnp.asarray(places.size, np.int32), "an index is beyond the number of rows.")
    return Padded(_chosen(rows, indexing.last_writers(None, places[:, None], places.shape)), size)


def _stitch_known(places: np.ndarray, rows: Array) -> Array:
    winners = np.zeros(places.max(initial=-1) + 1, np.int32)
    np.maximum.at(winners, places, np.arange(places.size) + 1)
    return _chosen(rows, winners)


def _chosen(rows: Array, numbers: Array) -> Array:
    """Rows are numbered from 1, and 0 stands for zeros."""
    xp = library(rows, numbers)
    choices = xp.concatenate([xp.zeros((1, *rows.shape[1:]), rows.dtype), rows])
    return xp.take(choices, numbers, 0, mode="clip")


def _gathered(operands: Sequence[Array]) -> tuple[Array, Array]:
    """All the indices as one vector, and a row for each."""
    indices, data = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    places = library(*indices).concatenate([part.ravel() for part in indices])
    return places, library(*data).concatenate([*map(_rows, data, indices)])


def _rows(x: Array, labels: Array) -> Array:
    if x.shape[: labels.ndim] != labels.shape:
        raise Unsupported(f"the shape {list(x.shape)} must start with {list(labels.shape)}.")
    return x.reshape(math.prod(labels.shape), *x.shape[labels.ndim :])
