"""Non-maximum suppression. Boxes are [4, n]: the low y and x, then the high y and x."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.heap import read, write
from lowerings.ordering import LAST
from lowerings.types import Array

Overlaps: TypeAlias = Callable[[Array, Array], Array]
"""Takes a class and one of its boxes, and gives that box's overlap with each box of the class."""


class Selection(NamedTuple):
    """The first `size` entries of `boxes` and `classes` count, and the rest are 0."""

    boxes: Array
    classes: Array
    size: Array
    tied: Array
    """Whether a chosen box had the same score as another that was still in the running."""


def corners(boxes: Array) -> Array:
    """[..., 4, n] from [..., n, 4], in which either of two opposite corners may come first."""
    one, other = jnp.split(jnp.swapaxes(boxes, -1, -2), 2, -2)
    return jnp.concatenate([jnp.minimum(one, other), jnp.maximum(one, other)], -2)


def overlap(a: Array, b: Array) -> Array:
    """Intersection over union; 0 if either box has no area."""

    def area(height: Array, width: Array) -> Array:
        # The outer maximum keeps the product from being fused with a sum and rounded otherwise.
        return jnp.maximum(jnp.maximum(height, 0) * jnp.maximum(width, 0), 0)

    first, second = area(a[2] - a[0], a[3] - a[1]), area(b[2] - b[0], b[3] - b[1])
    both = area(*(jnp.minimum(a[k + 2], b[k + 2]) - jnp.maximum(a[k], b[k]) for k in (0, 1)))
    empty = (first <= 0) | (second <= 0)
    return jnp.where(empty, 0, both / jnp.where(empty, 1, first + second - both))


def among(boxes: Array) -> Overlaps:
    """The boxes are [4, n] for all classes, or [classes, 4, n]."""
    boxes = lax.stop_gradient(boxes)

    def overlaps(kind: Array, index: Array) -> Array:
        own = boxes if boxes.ndim == 2 else read(boxes, kind)
        box = lax.dynamic_index_in_dim(own, index, 1, False, allow_negative_indices=False)
        return overlap(box, own)

    return overlaps


def greedy(
    overlaps: Overlaps, keys: Array, threshold: Any, limit: int, per_class: int, strict: bool
) -> Selection:
    """Choose the best box, drop those of its class that overlap it, and repeat.

    Args:
        keys: [classes, n] sort keys of the scores, `LAST` for what is out of the running. Ties go
            to the lower class, then to the lower box.
        strict: drop only overlaps above the threshold. Otherwise drop those that reach it too,
            and let a chosen box run again unless its overlap with itself does.
    """
    classes, n = keys.shape
    place = lax.iota(np.int32, n)

    def unfinished(state: tuple[Any, ...]) -> Array:
        # With classes the count of steps is fixed, so that under `vmap` no step copies the keys.
        return (state[0] < limit) & (classes > 1 or state[2][0] > LAST)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        k, keys, best, taken, chosen = state
        kind = lax.argmax(best, 0, np.int32)
        row, key = read(keys, kind), read(best, kind)
        found = key > LAST
        index = jnp.min(jnp.where(row == key, place, n))
        shared = overlaps(kind, index)
        dropped = (shared > threshold) | (place == index) if strict else shared >= threshold
        total = read(taken, kind) + 1
        rest = jnp.where(dropped | (total == per_class), LAST, row)
        chosen = Selection(
            write(chosen.boxes, k, index * found),
            write(chosen.classes, k, kind * found),
            chosen.size + found,
            chosen.tied | found & (jnp.max(jnp.where(row == key, place, 0)) > index),
        )
        best = write(best, kind, jnp.max(rest))
        return k + 1, write(keys, kind, rest), best, write(taken, kind, total), chosen

    zeros = jnp.zeros(limit, np.int32)
    nothing = Selection(zeros, zeros, jnp.int32(0), jnp.bool_(False))
    if keys.size == 0 or limit == 0:
        return nothing
    start = jnp.int32(0), keys, jnp.max(keys, 1), jnp.zeros(classes, np.int32), nothing
    return lax.while_loop(unfinished, step, start)[-1]
