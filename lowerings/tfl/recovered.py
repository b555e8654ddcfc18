"""Ops that no file holds: passes make them from patterns of others."""

from __future__ import annotations

from jax import lax

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.slicing import at_most, entries
from lowerings.types import Array, Codes


@rule("bridge.set_item")
def set_item(xs: Codes, index: Array, item: Codes, *, ctx: Context) -> Array:
    if item.shape != (1, *xs.shape[1:]):
        raise Unsupported(f"an item of {list(item.shape)} is not a row of {list(xs.shape)}.")
    (position,) = entries(index.reshape(1))
    inside = at_most(0, position) & at_most(position, xs.shape[0] - 1)
    ctx.require(inside, f"the index is out of range for a list of {xs.shape[0]}.")
    return lax.dynamic_update_slice_in_dim(xs, item, index, 0, allow_negative_indices=False)
