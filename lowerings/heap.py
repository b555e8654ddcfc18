"""A binary max-heap that moves its items as libstdc++ does.

Some kernels leave the order of equal scores to the C++ library. That order is arbitrary but
repeatable, and quantized scores are often equal, so the only way to match it is to make the same
moves. Every step is scalar, which lets XLA:CPU compile a whole loop into one kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.types import Array


class Items(NamedTuple):
    """Keys and the int32 that each one carries: scalars for one item, vectors for a heap."""

    key: Array
    id: Array

    def at(self, position: Any) -> Items:
        return Items(read(self.key, position), read(self.id, position))

    def put(self, position: Any, item: Items) -> Items:
        return Items(write(self.key, position, item.key), write(self.id, position, item.id))


def read(x: Array, position: Any) -> Array:
    return lax.dynamic_index_in_dim(x, position, 0, False, allow_negative_indices=False)


def write(x: Array, position: Any, value: Any) -> Array:
    return lax.dynamic_update_index_in_dim(x, value, position, 0, allow_negative_indices=False)


def one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make `vmap` a loop: a batched `while` would copy the whole heap at every step.

    The function may be traced again with 64-bit types off, and has no gradient.
    """
    sequential = jax.custom_batching.sequential_vmap(function)
    return functools.wraps(function)(lambda *xs: sequential(*lax.stop_gradient(xs)))


def rise(heap: Items, hole: Any, item: Items, top: Any = 0) -> Items:
    """Put `item` in the hole, or above it as far as `top` while the parent is lower."""

    def is_higher(state: tuple[Items, Any]) -> Array:
        heap, hole = state
        return (hole > top) & (read(heap.key, (hole - 1) >> 1) < item.key)

    def step(state: tuple[Items, Any]) -> tuple[Items, Any]:
        heap, hole = state
        return heap.put(hole, heap.at((hole - 1) >> 1)), (hole - 1) >> 1

    heap, hole = lax.while_loop(is_higher, step, (heap, jnp.asarray(hole, np.int32)))
    return heap.put(hole, item)


def replace(heap: Items, size: Any, top: Any, item: Items) -> Items:
    """Drop the item at `top` for `item`. The hole sinks to a leaf, to the right on a tie."""

    def step(state: tuple[Items, Any]) -> tuple[Items, Any]:
        heap, hole = state
        left = 2 * hole + 1
        to_left = (left + 1 == size) | (read(heap.key, left + 1) < read(heap.key, left))
        child = jnp.where(to_left, left, left + 1)
        return heap.put(hole, heap.at(child)), child

    start = heap, jnp.asarray(top, np.int32)
    heap, hole = lax.while_loop(lambda state: 2 * state[1] + 1 < size, step, start)
    return rise(heap, hole, item, top)


def partial_sort(keys: Array, count: int) -> Array:
    """Where a vector's `count` lowest keys are, in the order of `std::partial_sort`."""
    items = Items(keys, lax.iota(np.int32, keys.shape[0]))

    def build(k: Array, heap: Items) -> Items:
        parent = count // 2 - 1 - k
        return replace(heap, count, parent, heap.at(parent))

    def offer(k: Array, heap: Items) -> Items:
        item = items.at(k)
        return when(item.key < heap.key[0], lambda heap: replace(heap, count, 0, item), heap)

    def take(k: Array, heap: Items) -> Items:
        last = count - 1 - k
        return replace(heap.put(last, heap.at(np.int32(0))), last, 0, heap.at(last))

    heap = repeat(0, count // 2, build, Items(keys[:count], items.id[:count]))
    heap = repeat(count, keys.shape[0], offer, heap)
    return repeat(0, count - 1, take, heap).id


def repeat(start: Any, stop: Any, body: Callable[[Array, Any], Any], state: Any) -> Any:
    """`fori_loop` with an int32 counter."""
    return lax.fori_loop(jnp.asarray(start, np.int32), jnp.asarray(stop, np.int32), body, state)


def when(condition: Array, change: Callable[[Any], Any], state: Any) -> Any:
    """`change(state)` if the condition holds, as a loop, which XLA runs in place."""
    start: tuple[Any, Any] = condition, state
    return lax.while_loop(lambda s: s[0], lambda s: (np.False_, change(s[1])), start)[1]
