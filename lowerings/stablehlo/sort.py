"""Sorting. `lax.sort` takes no comparator, so any that is not a key's needs a bitonic network."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Region
from lowerings.errors import NeedsValue
from lowerings.registry import rule
from lowerings.stablehlo.regions import on_scalars
from lowerings.types import Array, Codes, is_float


@rule("stablehlo.sort")
def sort(
    *xs: Codes, ctx: Context, comparator: Region, dimension: int = 0, is_stable: bool = False
) -> list[Array]:
    """Always stable."""
    if not isinstance(xs[0].shape[dimension], int):
        raise NeedsValue("the length of the axis to sort must be known.")
    compare = jnp.vectorize(on_scalars(comparator, ctx))

    def less(left: Sequence[Array], right: Sequence[Array]) -> Array:
        return compare(*itertools.chain(*zip(left, right, strict=True)))[0]

    order = _order([lax.stop_gradient(jnp.moveaxis(x, dimension, 0)) for x in xs], less)
    return [jnp.take_along_axis(x, jnp.moveaxis(order, 0, dimension), dimension) for x in xs]


@rule("bridge.sort_by_key")
def sort_by_key(
    *xs: Array, ctx: Context, key: Region, dimension: int, falling: bool, total: bool
) -> list[Array]:
    """What the MLIR reader makes of a sort whose comparator only compares keys."""
    (keys,) = jnp.vectorize(on_scalars(key, ctx))(*map(lax.stop_gradient, xs))
    return sorted_by(total_order(keys) if total else keys, xs, dimension, falling)


def total_order(x: Array) -> Array:
    """Integers that rise from -NaN through -0 and +0 to +NaN. Other types stay as they are."""
    if not is_float(x.dtype):
        return x
    limits = np.iinfo(f"int{8 * x.dtype.itemsize}")
    bits = lax.bitcast_convert_type(lax.stop_gradient(x), limits.dtype)
    return jnp.where(bits < 0, bits ^ limits.max, bits)


def sorted_by(keys: Array, xs: Sequence[Array], axis: int, falling: bool = False) -> list[Array]:
    order = jnp.argsort(keys, axis, stable=True, descending=falling)
    return [jnp.take_along_axis(x, order, axis) for x in xs]


def _order(keys: Sequence[Array], less: Callable[..., Array]) -> Array:
    """The permutation of the first axis that sorts it.

    Every exchange puts the lesser element first, so those with a partner past the end can be
    skipped, and the length need not be a power of two.
    """
    n, rank = keys[0].shape[0], keys[0].ndim
    places = lax.iota(np.int32, n)
    order = lax.broadcasted_iota(np.int32, keys[0].shape, 0)
    masks = [
        (2 << stage) - 1 if bit == stage else 1 << bit
        for stage in range(max(n - 1, 0).bit_length())
        for bit in range(stage, -1, -1)
    ]

    def exchange(own: Any, mask: Array) -> tuple[Any, None]:
        partners = jnp.where(places ^ mask < n, places ^ mask, places)
        other = [x.at[partners].get(mode="promise_in_bounds") for x in own]
        ahead, behind = less(other[1:], own[1:]), less(own[1:], other[1:])
        other_first = jnp.where(ahead != behind, ahead, other[0] < own[0])
        swap = other_first == jnp.expand_dims(partners > places, range(1, rank))
        return [jnp.where(swap, y, x) for x, y in zip(own, other, strict=True)], None

    return lax.scan(exchange, [order, *keys], np.array(masks, np.int32))[0][0] if masks else order
