"""TensorFlow 1's arrays of tensors. The flow carries the contents, so the handle goes unused.

A read gives no flow, so it cannot clear an element: reading one twice is no error here.
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from lowerings.context import Context
from lowerings.errors import NeedsOperands
from lowerings.lists import Shape, TensorList, row
from lowerings.registry import rule
from lowerings.slicing import equal, number, sizes_from
from lowerings.tf import elements
from lowerings.tf.elements import as_list, merged, scalar
from lowerings.types import Array, Opaque, Static, TensorType

WRITTEN_TWICE = "it writes to an element that has already been written to."


@rule("tf.TensorArrayV3")
def create(
    size: Static,
    *,
    element_shape: Shape = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
    tensor_array_name: str = "",
) -> list[TensorList]:
    length = sizes_from(size.reshape(()), "size")
    limit = None if dynamic_size else length
    return [
        TensorList.unset(length, element_shape, limit=limit, uniform=identical_element_shapes)
    ] * 2


@rule("tf.TensorArraySizeV3")
def size(handle: Opaque, flow: Opaque) -> Array:
    return elements.as_array(as_list(flow).length, np.int32)


@rule("tf.TensorArrayCloseV3")
def close(handle: Opaque) -> None:
    """It only frees memory."""


@rule("tf.TensorArrayWriteV3")
def write(handle: Opaque, index: Array, value: Array, flow: Opaque, *, ctx: Context) -> TensorList:
    items, at = as_list(flow), scalar(index)
    merged(ctx, items.declared, _inferred(items), value.shape)
    elements.require_inside(ctx, at, items.limit)
    items = items.extended(at + 1, ctx) if items.limit is None else items
    ctx.require(~row(items.filled, at), WRITTEN_TWICE)
    return items.put(at, value, ctx)


@rule("tf.TensorArrayScatterV3")
def scatter(
    handle: Opaque, indices: Array, value: Array, flow: Opaque, *, ctx: Context
) -> TensorList:
    items = as_list(flow)
    merged(ctx, items.declared, _inferred(items), value.shape[1:])
    elements.require_inside(ctx, indices, items.limit)
    if items.limit is None:
        if not isinstance(indices, np.ndarray):
            raise NeedsOperands("indices")
        items = items.extended(int(indices.max(initial=-1)) + 1, ctx)
    result = elements.scattered(ctx, items, indices, value)
    added = result.filled.sum(dtype=np.int32) - items.filled.sum(dtype=np.int32)
    ctx.require(added == number(indices.shape[0], added), WRITTEN_TWICE)
    return result


@rule("tf.TensorArraySplitV3")
def split(
    handle: Opaque, value: Array, lengths: Static, flow: Opaque, *, ctx: Context
) -> TensorList:
    items, pieces = as_list(flow), elements.pieces(ctx, value, lengths)
    for k, piece in enumerate(pieces):
        items = write(handle, np.array(k, np.int32), piece, items, ctx=ctx)
    ctx.require(equal(items.length, len(pieces)), "the array's size is not the number of lengths.")
    return items


@rule("tf.TensorArrayReadV3")
def read(handle: Opaque, index: Array, flow: Opaque, *, ctx: Context, out: TensorType) -> Array:
    items, at = as_list(flow), scalar(index)
    elements.require_inside(ctx, at, items.length)
    _require_set(ctx, items, None, row(items.filled, at))
    return elements.read(ctx, items, at, None, out)


@rule("tf.TensorArrayGatherV3")
def gather(
    handle: Opaque,
    indices: Array,
    flow: Opaque,
    *,
    ctx: Context,
    out: TensorType,
    element_shape: Shape = None,
) -> Array:
    items = as_list(flow)
    elements.require_inside(ctx, indices, items.length)
    picked = items.picked(indices.reshape(-1))
    _require_set(ctx, items, element_shape, picked.filled.all() & picked.filled.any())
    return elements.stacked(ctx, picked, merged(ctx, element_shape, _inferred(items)), out)


@rule("tf.TensorArrayConcatV3")
def concat(
    handle: Opaque,
    flow: Opaque,
    *,
    ctx: Context,
    outs: list[Any],
    element_shape_except0: Shape = None,
) -> list[Any]:
    items = as_list(flow)
    spare = False if items.count is None else jnp.arange(items.room, dtype=np.int32) >= items.count
    _require_set(ctx, items, None, (items.filled | spare).all())
    hint = None if element_shape_except0 is None else (None, *element_shape_except0)
    return elements.concatenated(ctx, items, hint, outs[0])


def _inferred(items: TensorList) -> Shape:
    return items.shapes[0] if items.uniform and items.shapes else None


def _require_set(ctx: Context, items: TensorList, hint: Shape, are_set: Any) -> None:
    """Any element shows the shape if the array is uniform."""
    shown = are_set | items.filled.any() if items.uniform else are_set
    elements.require_shape(ctx, items, hint, shown)
