"""Ops that treat a tensor as a set. Here -0 equals 0, and NaN equals nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings import ordering
from lowerings.errors import NeedsOperands, Unsupported
from lowerings.registry import rule
from lowerings.types import Array, Padded, Static, TensorType


@rule("tf.Unique", "tf.UniqueV2", "tf.UniqueWithCounts", "tf.UniqueWithCountsV2")
def unique(x: Array, axis: Static | None, *, outs: Sequence[TensorType]) -> list[Array | Padded]:
    """Slices come in order of appearance."""
    if axis is None or not axis.size:
        _require_vector(x)
        return _unique_rows(x, outs)
    along = normalize_axis_index(axis.item(), x.ndim)
    if along == 0:
        return _unique_rows(x, outs)
    if not isinstance(x, np.ndarray):
        raise NeedsOperands("x")
    with jax.ensure_compile_time_eval():
        rows, *rest = _unique_rows(np.moveaxis(x, along, 0), outs)
    return [np.moveaxis(np.asarray(rows.data)[: int(rows.size)], 0, along), *rest]


@rule("tf.ListDiff")
def list_diff(x: Array, y: Array, *, outs: Sequence[TensorType]) -> list[Array | Padded]:
    _require_vector(x)
    _require_vector(y)
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        kept = np.flatnonzero(~np.isin(x, y))
        return [x[kept], kept.astype(outs[1].dtype)]
    positions, count = ordering.true_first(jnp.all(x[:, None] != y, 1))
    return [
        Padded(jnp.asarray(x)[positions], count),
        Padded(positions.astype(outs[1].dtype), count),
    ]


def _unique_rows(x: Array, outs: Sequence[TensorType]) -> list[Any]:
    n, index_type = x.shape[0], outs[1].dtype
    positions, count, numbers = ordering.distinct(_first_equal_row(x))
    results: list[Array | Padded] = [
        Padded(jnp.asarray(x)[positions], count),
        numbers.astype(index_type),
    ]
    if len(outs) == 3:
        results.append(Padded(jnp.zeros(n, index_type).at[numbers].add(1), count))
    return results


def _first_equal_row(x: Array) -> Array:
    n = x.shape[0]
    columns = jnp.reshape(x, (n, math.prod(x.shape[1:]))).T

    def refine(first: Any, column: Array) -> tuple[Any, None]:
        pairs = (first.astype(np.int64) << 32) + ordering.first_occurrences(column)
        return ordering.first_occurrences(pairs), None

    if x.ndim == 1:
        first = ordering.first_occurrences(x)
    else:
        first, _ = lax.scan(refine, jnp.zeros(n, np.int32), lax.stop_gradient(columns))
    return jnp.where(jnp.any(columns != columns, 0), lax.iota(np.int32, n), first)


def _require_vector(x: Array) -> None:
    if x.ndim != 1:
        raise Unsupported(f"it needs a vector, but has {list(x.shape)}.")
