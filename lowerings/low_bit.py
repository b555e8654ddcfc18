"""Products with weights narrower than a byte."""

from __future__ import annotations

import ml_dtypes
import numpy as np
from jax import lax

from lowerings.context import Target
from lowerings.types import Array


def planes(x: Array, w: Array, target: Target, block: int) -> list[tuple[Array, Array]]:
    """Pairs of inputs and 8-bit weights, [..., k] and [n, k], whose products add up to x @ w.T.

    Large weights stay packed, and the CPU is slow to interleave a byte's fields. So there each
    field is a product of its own, provided that no byte straddles a `block` of inputs.
    """
    bits = ml_dtypes.iinfo(w.dtype).bits
    if bits >= 8:
        return [(x, w)]
    count = 8 // bits
    if isinstance(w, np.ndarray) or target.form != "cpu" or block % count or w.shape[1] % count:
        return [(x, widened(w, target))]
    byte = np.uint8 if w.dtype.name.startswith("u") else np.int8
    packed = lax.bitcast_convert_type(w.reshape(w.shape[0], -1, count), byte)
    fields = [(packed << (8 - bits * (k + 1))) >> (8 - bits) for k in range(count)]
    return [(x[..., k::count], field) for k, field in enumerate(lax.optimization_barrier(fields))]


def widened(w: Array, target: Target) -> Array:
    """As int8. Unchecked, XLA would widen them straight to int32 and miss its int8 library."""
    if w.dtype == np.int8:
        return w
    wide = w.astype(np.int8)
    fenced = target.form == "cpu" and not isinstance(w, np.ndarray)
    return lax.optimization_barrier(wide) if fenced else wide
