"""TensorFlow 2's lists of tensors."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from lowerings.context import Context
from lowerings.errors import NeedsOperands, Unsupported
from lowerings.lists import Shape, TensorList, full, row
from lowerings.registry import rule
from lowerings.slicing import at_most, equal, sizes_from
from lowerings.tf import elements
from lowerings.tf.elements import as_list, merged, scalar, shape_from
from lowerings.types import Array, Opaque, Static, TensorType
from lowerings.variants import shaped_like


@rule("tf.EmptyTensorList")
def empty(element_shape: Static, max_num_elements: Static) -> TensorList:
    limit = scalar(max_num_elements)
    return TensorList.unset(0, shape_from(element_shape), limit=None if limit == -1 else limit)


@rule("tf.TensorListReserve")
def reserve(element_shape: Static, num_elements: Static) -> TensorList:
    length = sizes_from(num_elements.reshape(()), "num_elements")
    return TensorList.unset(length, shape_from(element_shape))


@rule("tf.TensorListFromTensor")
def from_tensor(tensor: Array, element_shape: Static, *, ctx: Context) -> TensorList:
    if tensor.ndim == 0:
        raise Unsupported("it cannot make a list of a scalar.")
    merged(ctx, shape_from(element_shape), tensor.shape[1:])
    return TensorList.of(tensor, shape_from(element_shape))


@rule("tf.TensorListSplit")
def split(tensor: Array, element_shape: Static, lengths: Static, *, ctx: Context) -> TensorList:
    merged(ctx, shape_from(element_shape), (None, *tensor.shape[1:]))
    return TensorList.of(elements.pieces(ctx, tensor, lengths), shape_from(element_shape))


@rule("tf.TensorListLength")
def length(handle: Opaque) -> Array:
    return elements.as_array(as_list(handle).length, np.int32)


@rule("tf.TensorListElementShape")
def declared_shape(handle: Opaque, *, out: TensorType) -> Array:
    shape = as_list(handle).declared
    sizes = -1 if shape is None else [-1 if size is None else size for size in shape]
    return elements.as_array(sizes, out.dtype)


@rule("tf.TensorListGetItem")
def get_item(
    handle: Opaque, index: Array, element_shape: Static, *, ctx: Context, out: TensorType
) -> Array:
    items, at, hint = as_list(handle), scalar(index), shape_from(element_shape)
    elements.require_inside(ctx, at, items.length)
    elements.require_shape(ctx, items, hint, items.filled.any())
    return elements.read(ctx, items, at, hint, out)


@rule("tf.TensorListSetItem")
def set_item(
    handle: Opaque,
    index: Array,
    item: Array,
    *,
    ctx: Context,
    resize_if_index_out_of_bounds: bool = False,
) -> TensorList:
    items, at = as_list(handle), scalar(index)
    merged(ctx, items.declared, item.shape)
    elements.require_inside(ctx, at, None if resize_if_index_out_of_bounds else items.length)
    items = items.extended(at + 1, ctx) if resize_if_index_out_of_bounds else items
    return items.put(at, item, ctx)


@rule("tf.TensorListPushBack")
def push_back(handle: Opaque, tensor: Array, *, ctx: Context) -> TensorList:
    items = as_list(handle)
    merged(ctx, items.declared, tensor.shape)
    if items.limit is not None:
        ctx.require(at_most(items.length + 1, items.limit), "the list is full.")
    return items.appended(tensor, ctx)


@rule("tf.TensorListPopBack")
def pop_back(handle: Opaque, element_shape: Static, *, ctx: Context, outs: list[Any]) -> list[Any]:
    items, hint = as_list(handle), shape_from(element_shape)
    last = items.length - 1
    ctx.require(at_most(0, last), "the list is empty.")
    elements.require_shape(ctx, items, hint, row(items.filled, last))
    return [items.popped(ctx), elements.read(ctx, items, last, hint, outs[1])]


@rule("tf.TensorListResize")
def resize(handle: Opaque, size: Static | Array, *, ctx: Context) -> TensorList:
    items = as_list(handle)
    if not (items.peak or isinstance(size, np.ndarray)):
        raise NeedsOperands("size")
    ctx.require(at_most(0, scalar(size)), "the size is negative.")
    return items.resized(scalar(size), ctx)


@rule("tf.TensorListStack")
def stack(
    handle: Opaque, element_shape: Static, *, ctx: Context, out: TensorType, num_elements: int = -1
) -> Any:
    items, hint = as_list(handle), shape_from(element_shape)
    if num_elements != -1:
        reason = f"the list does not have {num_elements} elements."
        ctx.require(equal(items.length, num_elements), reason)
        items = items.resized(num_elements, ctx)
    elements.require_shape(ctx, items, hint, items.filled.any())
    return elements.stacked(ctx, items, hint, out)


@rule("tf.TensorListGather")
def gather(
    handle: Opaque, indices: Array, element_shape: Static, *, ctx: Context, out: TensorType
) -> Array:
    elements.require_inside(ctx, indices, as_list(handle).length)
    return stack(handle.picked(indices.reshape(-1)), element_shape, ctx=ctx, out=out)


@rule("tf.TensorListScatter", "tf.TensorListScatterV2")
def scatter(
    tensor: Array,
    indices: Array,
    element_shape: Static,
    num_elements: Static | None,
    *,
    ctx: Context,
) -> TensorList:
    merged(ctx, shape_from(element_shape), tensor.shape[1:])
    if num_elements is None or scalar(num_elements) == -1:
        return scatter_into(
            TensorList.unset(0, shape_from(element_shape)), tensor, indices, ctx=ctx
        )
    items = reserve(element_shape, num_elements)
    elements.require_inside(ctx, indices, items.length)
    return elements.scattered(ctx, items, indices, tensor)


@rule("tf.TensorListScatterIntoExistingList")
def scatter_into(handle: Opaque, tensor: Array, indices: Array, *, ctx: Context) -> TensorList:
    """The list grows to fit, so the indices decide its length."""
    items = as_list(handle)
    if not isinstance(indices, np.ndarray):
        raise NeedsOperands("indices")
    elements.require_inside(ctx, indices, items.limit)
    items = items.extended(int(indices.max(initial=-1)) + 1, ctx)
    return elements.scattered(ctx, items, indices, tensor)


@rule("tf.TensorListConcat")
def concat(
    handle: Opaque, *, ctx: Context, outs: list[Any], element_shape: Shape = None
) -> list[Any]:
    hint = element_shape and (None, *element_shape[1:])
    return elements.concatenated(ctx, as_list(handle), hint, outs[0])


@rule("tf.TensorListConcatV2")
def concat_v2(
    handle: Opaque, element_shape: Static, leading_dims: Static, *, ctx: Context, outs: list[Any]
) -> list[Any]:
    items, hint = as_list(handle), shape_from(element_shape)
    leading = sizes_from(leading_dims.reshape(-1), "leading_dims")
    return elements.concatenated(ctx, items, hint, outs[0], leading)


@rule("tf.TensorListConcatLists")
def concat_lists(first: Opaque, second: Opaque, *, ctx: Context) -> TensorList:
    a, b = as_list(first), as_list(second)
    if a.declared != b.declared:
        elements.fail(ctx, "the lists declare different shapes for their elements.")
    return replace(TensorList.of((*a.items(), *b.items()), a.declared), limit=a.limit)


@rule("tf.ZerosLike")
def zeros_like(x: Opaque) -> TensorList:
    if not isinstance(x, TensorList):
        return NotImplemented
    return replace(x, rows=jax.tree.map(lambda rows: full(rows.shape, 0, rows.dtype), x.rows))


@rule("tf.AddN")
def add_n(*lists: Opaque, ctx: Context) -> TensorList:
    """Element by element. One that is not set adds nothing."""
    if not (lists and isinstance(lists[0], TensorList)):
        return NotImplemented

    def add(a: TensorList, b: TensorList) -> TensorList:
        if (same := equal(a.length, as_list(b).length)) is False:
            elements.fail(ctx, "the lists differ in length.")
        ctx.require(same, "the lists differ in length.")
        declared = merged(ctx, a.declared, b.declared)
        a, b = a.packed(), b.packed().with_room(a.room)
        if len({*a.shapes, *b.shapes}) > 1:
            return TensorList.of(tuple(map(add_items, a.items(), b.items())), declared)
        rows = jax.tree.map(operator.add, shaped_like(a, b).rows, shaped_like(b, a).rows)
        return replace(a, rows=rows, filled=a.filled | b.filled, declared=declared)

    def add_items(x: Any, y: Any) -> Any:
        if x is None or y is None:
            return y if x is None else x
        merged(ctx, x.shape, y.shape)
        return x + y

    return functools.reduce(add, lists)
