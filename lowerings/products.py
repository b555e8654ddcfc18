"""Matrix products, and what they share with convolutions."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Target
from lowerings.errors import Unsupported
from lowerings.types import Array

LANES = 64
"""A last axis this long keeps the CPU's vector units full."""

MIN_LIBRARY_WEIGHTS = 1 << 11


def per_channel(values: Any, sums: Array) -> Any:
    """Repeat a vector over channels so that it lines up with the last axis of `sums`."""
    if values.ndim == 0 or values.shape[-1] in (1, sums.shape[-1]):
        return values
    return values.__array_namespace__().tile(values, sums.shape[-1] // values.shape[-1])


def accumulator(x: Array) -> np.dtype:
    """The type in which products of `x` are summed."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return np.promote_types(x.dtype, np.float32)
    return np.dtype(np.int32 if x.dtype.itemsize == 1 else np.int64)


def matmul(x: Array, w: Array, target: Target, transposed: bool = False) -> jax.Array:
    """[..., k] by [k, n], or a broadcasting [..., m, k] by [..., k, n], in `accumulator(x)`.

    `transposed` weights are [..., n, k]. An explicit transpose of run-time int8 weights would
    keep the product from the CPU's library.
    """
    if transposed and isinstance(w, np.ndarray):
        w, transposed = w.swapaxes(-1, -2), False
    depth = w.shape[-1 if transposed else -2]
    if x.shape[-1] != depth:
        raise Unsupported(f"rows of {x.shape[-1]} elements cannot meet columns of {depth}.")
    w = w if w.dtype == x.dtype else w.astype(x.dtype)
    options: dict[str, Any] = {
        "precision": target.dot_precision if jnp.issubdtype(x.dtype, jnp.inexact) else None,
        "preferred_element_type": accumulator(x),
    }
    if w.ndim == 2 and x.size == depth and target.unbatched and w.size >= MIN_LIBRARY_WEIGHTS:
        # For one row XLA has only a scalar loop, up to 20 times slower than its library on two.
        rows = settle(jnp.broadcast_to(x.reshape(1, depth), (2, depth)), target)
        return settle(matmul(rows, w, target, transposed), target)[0].reshape(*x.shape[:-1], -1)
    if w.ndim == 2:
        return lax.dot_general(x, w, (((x.ndim - 1,), (int(transposed),)), ((), ())), **options)
    if x.dtype == np.int8 and target.form == "cpu":
        # Flattened, an operand cannot keep the layout of a transpose that produced it.
        x, w = (settle(a.ravel(), target).reshape(a.shape) for a in (x, w))
    return jnp.einsum("...mk,...nk->...mn" if transposed else "...mk,...kn->...mn", x, w, **options)


def settle(y: Array, target: Target) -> Array:
    """Keep a layer's loop in the shape chosen for it, and out of the next layer's many taps."""
    return lax.optimization_barrier(y) if target.form == "cpu" else y
