"""Gather and scatter. A gather clamps its start indices; a scatter skips what falls outside."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Region
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.stablehlo.regions import Runtime, monoid, on_scalars
from lowerings.types import Array, Codes, is_float

_SCATTERS: dict[str, Callable[..., Array]] = {
    "add": lax.scatter_add,
    "max": lax.scatter_max,
    "min": lax.scatter_min,
    "mul": lax.scatter_mul,
    "replace": lax.scatter,
}
_ELEMENTS = lax.ScatterDimensionNumbers((), (0,), (0,))


@rule("stablehlo.gather")
def gather(
    x: Codes,
    indices: Array,
    *,
    offset_dims: Sequence[int] = (),
    collapsed_slice_dims: Sequence[int] = (),
    operand_batching_dims: Sequence[int] = (),
    start_indices_batching_dims: Sequence[int] = (),
    start_index_map: Sequence[int] = (),
    index_vector_dim: int = 0,
    slice_sizes: Sequence[int] = (),
    indices_are_sorted: bool = False,
) -> Array:
    numbers = lax.GatherDimensionNumbers(
        tuple(offset_dims),
        tuple(collapsed_slice_dims),
        tuple(start_index_map),
        tuple(operand_batching_dims),
        _without(index_vector_dim, start_indices_batching_dims),
    )
    return lax.gather(
        x, _vectors_last(indices, index_vector_dim), numbers, slice_sizes, mode="clip"
    )


@rule("stablehlo.scatter")
def scatter(
    *operands: Codes,
    ctx: Context,
    update_computation: Region,
    applies: str = "",
    runtime: Runtime = "litert",
    update_window_dims: Sequence[int] = (),
    inserted_window_dims: Sequence[int] = (),
    input_batching_dims: Sequence[int] = (),
    scatter_indices_batching_dims: Sequence[int] = (),
    scatter_dims_to_operand_dims: Sequence[int] = (),
    index_vector_dim: int = 0,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
) -> list[Array]:
    """Updates apply in row-major order, so the last to reach an element replaces the others.

    XLA drops a whole window if part of it is outside, and LiteRT only that part. Where that could
    happen in LiteRT, each element is scattered by itself.
    """
    count = len(operands) // 2
    if not count or len(operands) % 2 == 0:
        raise Unsupported("it needs inputs, indices and an update for each input.")
    xs, updates = operands[:count], operands[count + 1 :]
    indices = _vectors_last(operands[count], index_vector_dim)
    numbers = lax.ScatterDimensionNumbers(
        tuple(update_window_dims),
        tuple(inserted_window_dims),
        tuple(scatter_dims_to_operand_dims),
        tuple(input_batching_dims),
        _without(index_vector_dim, scatter_indices_batching_dims),
    )
    x, update, on_xla = xs[0], updates[0], runtime == "xla"
    if 0 in x.shape or 0 in update.shape:
        return list(xs)
    known = monoid(applies, x.dtype)
    kind = known.kind if known else "replace" if update_computation.forwarded == [1] else ""
    if known and kind in ("max", "min") and is_float(x.dtype) and not on_xla:
        update = jnp.where(jnp.isnan(update), known.identity, update)
    if x.dtype == np.bool_:
        kind = {"or": "max", "and": "min"}.get(kind, kind)
    if kind not in _SCATTERS:
        positions = _positions(x.shape, indices, update.shape, numbers, on_xla)
        return _one_by_one(xs, positions, updates, on_scalars(update_computation, ctx))

    racing = kind == "replace" and not unique_indices and ctx.target.form in ("gpu", "tpu")
    windows = _window_axes(x.ndim, numbers)
    wide = any(update.shape[windows[k]] != 1 for k in scatter_dims_to_operand_dims if k in windows)
    if not (racing or (wide and not on_xla)):
        return [
            _SCATTERS[kind](x, indices, update, numbers, unique_indices=unique_indices, mode="drop")
        ]
    positions = _positions(x.shape, indices, update.shape, numbers, on_xla)
    if racing:
        positions = _last_only(positions, x.size)
    flat = _SCATTERS[kind](x.ravel(), positions[:, None], update.ravel(), _ELEMENTS, mode="drop")
    return [flat.reshape(x.shape)]


def _vectors_last(indices: Array, axis: int) -> Array:
    if indices.dtype.kind not in "iu":
        raise Unsupported(f"indices must be integers, but are {indices.dtype}.")
    if indices.dtype == np.uint64:
        indices = jnp.minimum(indices, np.uint64(2**63 - 1)).astype(np.int64)
    indices = indices.astype(np.promote_types(indices.dtype, np.int32))
    return indices[..., None] if axis == indices.ndim else jnp.moveaxis(indices, axis, -1)


def _without(removed: int, axes: Sequence[int]) -> tuple[int, ...]:
    """What these axes are called once another is gone."""
    return tuple(axis - (axis > removed) for axis in axes)


def _window_axes(rank: int, numbers: lax.ScatterDimensionNumbers) -> dict[int, int]:
    """For each axis of the input that a window spans, the axis of the updates that spans it."""
    absent = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    spanned = [axis for axis in range(rank) if axis not in absent]
    return dict(zip(spanned, numbers.update_window_dims, strict=True))


def _positions(
    shape: Sequence[Any], indices: Array, updates: Sequence[Any], numbers: Any, whole: bool
) -> Array:
    """Where each update goes in the flattened input.

    One past the end if it is outside or, with `whole`, if any of its window is.
    """
    size, windows = math.prod(shape), _window_axes(len(shape), numbers)
    dtype = indices.dtype if isinstance(size, int) and size < 2**31 else np.dtype(np.int64)
    scattered = [axis for axis in range(len(updates)) if axis not in numbers.update_window_dims]
    batches = zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    counted = windows | {axis: scattered[k] for axis, k in batches}
    position, inside = jnp.zeros(updates, dtype), jnp.ones(updates, bool)
    for axis, n in enumerate(shape):
        place: Any = lax.broadcasted_iota(dtype, updates, counted[axis]) if axis in counted else 0
        if axis in numbers.scatter_dims_to_operand_dims:
            start = indices[..., numbers.scatter_dims_to_operand_dims.index(axis)]
            place += lax.broadcast_in_dim(start.astype(dtype), updates, scattered)
        n = jnp.asarray(n, dtype)
        position, inside = position * n + place, inside & (place >= 0) & (place < n)
    if whole:
        inside = inside.all(numbers.update_window_dims, keepdims=True)
    return jnp.where(inside, position, jnp.asarray(size, dtype)).ravel()


def _last_only(positions: Array, size: Any) -> Array:
    """Send all but the last update of each element outside, for devices that keep no order."""
    serials = lax.iota(positions.dtype, positions.shape[0])
    last = jnp.zeros(size + 1, positions.dtype).at[positions].max(serials)
    return jnp.where(last[positions] == serials, positions, jnp.asarray(size, positions.dtype))


def _one_by_one(
    xs: Sequence[Array], positions: Array, updates: Sequence[Array], combine: Callable[..., Any]
) -> list[Array]:
    def step(flats: Any, item: Any) -> tuple[Any, None]:
        position, values = item
        results = combine(*(flat[position] for flat in flats), *values)
        return [flat.at[position].set(y) for flat, y in zip(flats, results, strict=True)], None

    spare = [jnp.pad(x.ravel(), (0, 1)) for x in xs]
    flats, _ = lax.scan(step, spare, (positions, [update.ravel() for update in updates]))
    return [flat[:-1].reshape(x.shape) for flat, x in zip(flats, xs, strict=True)]
