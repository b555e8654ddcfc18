"""Sending a value to one element of each window, as the gradient of max pooling does."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Region
from lowerings.registry import rule
from lowerings.stablehlo import indexing
from lowerings.stablehlo.products import pairs
from lowerings.stablehlo.reductions import checked_window, in_xla
from lowerings.stablehlo.regions import on_scalars
from lowerings.types import Array


@rule("stablehlo.select_and_scatter")
def select_and_scatter(
    x: Array,
    source: Array,
    initial: Array,
    *,
    ctx: Context,
    select: Region,
    scatter: Region,
    applies: str = "",
    window_dimensions: Sequence[int] = (),
    window_strides: Sequence[int] = (),
    padding: Sequence[int] = (),
) -> Array:
    """Padding is never selected. `select` sees the earlier element first, on every device."""
    keeps, ones, nowhere = on_scalars(select, ctx), (1,) * x.ndim, np.array(-1, np.int64)

    def choose(a: Any, b: Any) -> tuple[Array, ...]:
        a_wins = jnp.where(a[1] < b[1], keeps(a[0], b[0])[0], ~keeps(b[0], a[0])[0])
        a_wins = (b[1] < 0) | ((a[1] >= 0) & a_wins)
        return tuple(map(functools.partial(lax.select, a_wins), a, b))

    window = checked_window(
        window_dimensions or ones, window_strides or ones, ones, pairs(padding, x.ndim)
    )
    serials = lax.iota(np.int64, x.size).reshape(x.shape)
    starts = np.zeros((), x.dtype), nowhere
    _, chosen = in_xla((lax.stop_gradient(x), serials), starts, choose, window)
    (flat,) = indexing.scatter(
        jnp.broadcast_to(initial, (x.size,)),
        chosen,
        source,
        ctx=ctx,
        update_computation=scatter,
        applies=applies,
        runtime="xla",
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[0],
        index_vector_dim=chosen.ndim,
    )
    return flat.reshape(x.shape)
