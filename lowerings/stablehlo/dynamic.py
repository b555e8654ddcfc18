"""Ops whose sizes are operands. Those must be known at trace time, if only as symbols."""

from __future__ import annotations

from jax import lax

from lowerings.registry import rule
from lowerings.types import Array, Static


@rule("tf.XlaDynamicSlice")
def sized_slice(x: Array, starts: Array, sizes: Static) -> Array:
    return lax.dynamic_slice(x, list(starts), sizes.tolist(), allow_negative_indices=False)


@rule("tf.XlaPad")
def dynamic_pad(x: Array, value: Array, low: Static, high: Static, interior: Static) -> Array:
    widths = zip(low.tolist(), high.tolist(), interior.tolist(), strict=True)
    return lax.pad(x, value.reshape(()), list(widths))
