"""Ops whose sizes are operands. Those must be known at trace time, if only as symbols."""

from __future__ import annotations

from collections.abc import Sequence

from jax import lax

from lowerings.registry import rule
from lowerings.slicing import Span, sizes_from, steps_within, take_spans
from lowerings.stablehlo import indexing, movement
from lowerings.types import Array, Codes, Static, TensorType


@rule("stablehlo.dynamic_reshape", moves=True)
def dynamic_reshape(x: Codes, shape: Static) -> Array:
    return x.reshape(sizes_from(shape, "output_shape"))


@rule("stablehlo.dynamic_broadcast_in_dim")
def dynamic_broadcast_in_dim(
    x: Array, shape: Static, *, broadcast_dimensions: Sequence[int] = ()
) -> Array:
    return movement.spread(x, sizes_from(shape, "output_dimensions"), broadcast_dimensions)


@rule("stablehlo.dynamic_iota")
def dynamic_iota(shape: Static, *, out: TensorType, iota_dimension: int) -> Array:
    return lax.broadcasted_iota(out.dtype, sizes_from(shape, "output_shape"), iota_dimension)


@rule("stablehlo.real_dynamic_slice", moves=True)
def real_dynamic_slice(x: Codes, starts: Static, limits: Static, strides: Static) -> Array:
    bounds = zip(starts.tolist(), limits.tolist(), strides.tolist(), strict=True)
    return take_spans(x, [Span(a, steps_within(b - a, step), step) for a, b, step in bounds])


@rule("bridge.sized_slice", "tf.XlaDynamicSlice")
def sized_slice(x: Array, starts: Array, sizes: Static, strides: Static | None) -> Array:
    y = lax.dynamic_slice(x, list(starts), sizes.tolist(), allow_negative_indices=False)
    return (
        y
        if strides is None
        else take_spans(
            y,
            [
                Span(0, steps_within(n, step), step)
                for n, step in zip(y.shape, strides.tolist(), strict=True)
            ],
        )
    )


@rule("stablehlo.dynamic_pad", "tf.XlaPad")
def dynamic_pad(x: Array, value: Array, low: Static, high: Static, interior: Static) -> Array:
    widths = zip(low.tolist(), high.tolist(), interior.tolist(), strict=True)
    return lax.pad(x, value.reshape(()), list(widths))


@rule("stablehlo.dynamic_gather")
def dynamic_gather(
    x: Array,
    indices: Array,
    sizes: Static,
    *,
    offset_dims: Sequence[int] = (),
    collapsed_slice_dims: Sequence[int] = (),
    operand_batching_dims: Sequence[int] = (),
    start_indices_batching_dims: Sequence[int] = (),
    start_index_map: Sequence[int] = (),
    index_vector_dim: int = 0,
    indices_are_sorted: bool = False,
) -> Array:
    return indexing.gather(
        x,
        indices,
        offset_dims=offset_dims,
        collapsed_slice_dims=collapsed_slice_dims,
        operand_batching_dims=operand_batching_dims,
        start_indices_batching_dims=start_indices_batching_dims,
        start_index_map=start_index_map,
        index_vector_dim=index_vector_dim,
        slice_sizes=sizes.tolist(),
    )
