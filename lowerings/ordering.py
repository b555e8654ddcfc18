"""Searches by order. Here NaN comes last, -0 equals 0, and ties go to the lower index."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from lowerings.context import Target
from lowerings.errors import Unsupported
from lowerings.types import Array, is_float

LAST = np.int32(-(2**31))
"""The key of NaN, below that of every number."""

MAX_UNROLLED_CANDIDATES = 32


def sort_key(x: Array, descending: bool = False) -> Array:
    """Integers that rise with `x`, or fall with it. A float32's key is an int32."""
    if not is_float(x.dtype):
        x = x.astype(np.uint8) if x.dtype == bool else x
        return ~x if descending else x
    x = x.astype(jnp.promote_types(x.dtype, np.float32))
    limits = np.iinfo(f"int{8 * x.dtype.itemsize}")
    bits = lax.bitcast_convert_type(lax.stop_gradient(x), limits.dtype)
    size = bits & limits.max
    return jnp.where(jnp.isnan(x), limits.min, jnp.where((bits < 0) != descending, -size, size))


def arg_extreme(x: Array, axis: int, target: Target, lowest: bool = False) -> Array:
    """Where the highest or lowest element first occurs, as int32.

    XLA:CPU does not vectorize a reduction of values and indices together.
    """
    axis = normalize_axis_index(axis, x.ndim)
    if x.shape[axis] == 0:
        raise Unsupported(f"axis {axis} is empty.")
    n, keys = x.shape[axis], sort_key(x, lowest)
    if target.form != "cpu" or not isinstance(n, int):
        return lax.argmax(keys, axis, np.int32)
    if n <= MAX_UNROLLED_CANDIDATES:
        best, *rest = (lax.index_in_dim(keys, k, axis, keepdims=False) for k in range(n))
        index = jnp.zeros(best.shape, np.int32)
        for k, candidate in enumerate(rest, 1):
            index, best = jnp.where(candidate > best, k, index), jnp.maximum(candidate, best)
        return index
    place = lax.broadcasted_iota(np.int32, x.shape, axis)
    spare = 31 - 8 * keys.dtype.itemsize
    if n <= 2**spare:
        return -jnp.max((keys.astype(np.int32) << spare) - place, axis) & (2**spare - 1)
    search, last = (jnp.min, np.inf) if lowest else (jnp.max, -np.inf)
    numbers = jnp.where(jnp.isnan(x), last, x) if is_float(x.dtype) else x
    index = jnp.min(jnp.where(x == search(numbers, axis, keepdims=True), place, n), axis)
    return jnp.where(index == n, 0, index)


def top_indices(x: Array, k: int) -> Array:
    """Where the `k` highest elements are along the last axis, highest first, as int32."""
    rows = jnp.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    # XLA selects without a full sort only in float32. It orders floats by their bits.
    if x.dtype == np.float32:
        keys = sort_key(rows)
        bits = jnp.where(keys == LAST, -1, jnp.where(keys < 0, LAST - keys, keys))
        keys = lax.bitcast_convert_type(bits, np.float32)
    else:
        narrow = x.dtype.itemsize <= 2 and not is_float(x.dtype)
        keys = rows.astype(np.float32) if narrow else sort_key(rows)
    return lax.top_k(keys, k)[1].reshape(*x.shape[:-1], k)


def true_first(mask: Array) -> tuple[Array, Array]:
    """The positions at which a vector is true, then zeros; and how many there are."""
    n = mask.shape[0]
    slots = jnp.where(mask, jnp.cumsum(mask, dtype=np.int32) - 1, jnp.asarray(n, np.int32))
    positions = jnp.zeros(n, np.int32).at[slots].set(lax.iota(np.int32, n), mode="drop")
    return positions, jnp.sum(mask, dtype=np.int32)


def first_occurrences(x: Array) -> Array:
    """For each element of a vector, the first position that holds its value."""
    place = lax.iota(np.int32, x.shape[0])
    keys, order = lax.sort((jnp.asarray(sort_key(x)), place), num_keys=1, is_stable=True)
    run_starts = lax.cummax(jnp.where(keys != jnp.roll(keys, 1), place, 0))
    return place.at[order].set(order[run_starts], unique_indices=True)


def distinct(first: Array) -> tuple[Array, Array, Array]:
    """From `first_occurrences`: `true_first` of the new values, and which one each element is."""
    is_first = first == lax.iota(np.int32, first.shape[0])
    return *true_first(is_first), (jnp.cumsum(is_first, dtype=np.int32) - 1)[first]
