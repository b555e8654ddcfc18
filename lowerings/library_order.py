"""The orders in which libstdc++ leaves equal keys, for kernels that leave ties to it."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import heap
from lowerings.heap import Items, read
from lowerings.ordering import true_first
from lowerings.types import Array

_SHORT = 16
"""`std::sort` leaves a run of this length to a stable insertion sort."""


def queue_ranks(keys: Array, queued: Array) -> Array:
    """Rising from 0 for the last to leave a `std::priority_queue`, and -1 for what is not in it."""
    ids, total = true_first(queued)
    items = Items(keys[ids], ids)

    def pop(k: Array, queue: Items) -> Items:
        last = total - 1 - k
        return heap.replace(queue.put(last, queue.at(np.int32(0))), last, 0, queue.at(last))

    empty = jax.tree.map(jnp.zeros_like, items)
    queue = heap.repeat(0, total, lambda k, queue: heap.rise(queue, k, items.at(k)), empty)
    order, place = heap.repeat(0, total - 1, pop, queue).id, lax.iota(np.int32, keys.shape[0])
    return jnp.full_like(ids, -1).at[order].max(jnp.where(place < total, place, -1))


def sort_order(keys: Array, count: int) -> Array:
    """Where the `count` lowest keys are, in the order of `std::sort`.

    Its fallback for partitions that nest too deeply is left out. That could change only ties.
    """
    place = lax.iota(np.int32, keys.shape[0])
    size = jnp.asarray(keys.shape[0], np.int32)

    def advance(state: tuple[Any, ...]) -> tuple[Any, ...]:
        order, cuts, start = state
        end = jnp.min(jnp.where(cuts & (place > start), place, size))
        is_long = end - start > _SHORT
        moves, cut = _partition(keys[order], start, end)
        order, cuts = jnp.where(is_long, order[moves], order), cuts | is_long & (place == cut)
        return order, cuts, jnp.where(is_long, start, end)

    start = place, place == 0, np.int32(0)
    order = lax.while_loop(lambda state: state[2] < count, advance, start)[0]
    return lax.sort((keys[order], order), num_keys=1, is_stable=True)[1][:count]


def _partition(keys: Array, start: Array, end: Array) -> tuple[Array, Array]:
    """Hoare's, about the median of three: where each key comes from, and where the cut falls."""
    place = lax.iota(np.int32, keys.shape[0])
    i, j, k = start + 1, (start + end) >> 1, end - 1
    a, b, c = (read(keys, position) for position in (i, j, k))
    rising = jnp.where(b < c, j, jnp.where(a < c, k, i))
    median = jnp.where(a < b, rising, jnp.where(a < c, i, jnp.where(b < c, k, j)))
    moves = place.at[median].set(start).at[start].set(median)
    keys, pivot, inside = keys[moves], read(keys, median), (place > start) & (place < end)

    lefts, left_count = true_first(inside & (keys >= pivot))
    rights, right_count = true_first((inside & (keys <= pivot))[::-1])
    lefts = jnp.where(place < left_count, lefts, end)
    rights = jnp.where(place < right_count, place[-1] - rights, start)
    swaps = lefts < rights
    for here, there in (lefts, moves[rights]), (rights, moves[lefts]):
        moves = moves.at[jnp.where(swaps, here, place[-1] + 1)].set(there, mode="drop")
    return moves, jnp.min(jnp.where(swaps, rights, lefts))
