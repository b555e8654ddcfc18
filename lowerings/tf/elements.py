"""Reading and writing a list's elements with TensorFlow's checks, for lists and TensorArrays."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.export import is_symbolic_dim

from lowerings.context import Context
from lowerings.errors import NeedsValue, Unsupported
from lowerings.host import library
from lowerings.lists import Shape, TensorList, full, take, where_rows
from lowerings.slicing import Span, at_most, equal, sizes_from, take_span
from lowerings.types import Array, Padded, TensorType, Type, dimensions

UNKNOWN_SHAPE = "it reads an element that is not set, and nothing gives its shape."


def fail(ctx: Context, reason: str) -> NoReturn:
    """For an error that leaves no result to go on with. It counts only if a run gets here."""
    ctx.require(False, reason)
    raise NeedsValue(reason)


def as_list(x: Any) -> TensorList:
    if not isinstance(x, TensorList):
        raise Unsupported("its operand is not a list that an op of the graph has made.")
    return x


def element_type(out: Type) -> np.dtype:
    if not isinstance(out, TensorType):
        raise Unsupported(f"a list can only hold numbers, not a {out}.")
    return out.dtype


def scalar(x: Array) -> Any:
    """An int or a symbolic dimension if it is known."""
    return x.reshape(()).item() if isinstance(x, np.ndarray) else x.reshape(())


def as_array(sizes: Any, dtype: Any) -> Array:
    if isinstance(sizes, Tracer):
        return sizes.astype(dtype)
    return dimensions(sizes, dtype) if isinstance(sizes, list) else as_array([sizes], dtype)[0, ...]


def shape_from(sizes: np.ndarray) -> Shape:
    """-1 leaves a size open or, as a scalar, the rank."""
    if sizes.ndim == 0 and sizes.item() == -1:
        return None
    if sizes.ndim != 1 or any(isinstance(size, int) and size < -1 for size in sizes.tolist()):
        raise Unsupported(f"{sizes.tolist()} is not a shape for the elements.")
    return tuple(None if size == -1 else size for size in sizes.tolist())


def is_whole(shape: Shape) -> bool:
    return shape is not None and all(size is not None for size in shape)


def merged(ctx: Context, *shapes: Shape) -> Shape:
    """What they say together. They must agree."""
    known = [shape for shape in shapes if shape is not None]
    reason = f"the elements' shapes do not agree: {' and '.join(str(list(s)) for s in known)}."
    if len({len(shape) for shape in known}) > 1:
        fail(ctx, reason)
    columns = [[size for size in sizes if size is not None] for sizes in zip(*known, strict=True)]
    for a, b in itertools.chain.from_iterable(map(itertools.pairwise, columns)):
        if (same := equal(a, b)) is False:
            fail(ctx, reason)
        ctx.require(same, reason)
    return tuple(sizes[-1] if sizes else None for sizes in columns) if known else None


def require_inside(ctx: Context, index: Any, length: Any) -> None:
    """`length` is None if the list grows to fit."""
    ok = at_most(0, index)
    if length is not None:
        if is_symbolic_dim(length) and isinstance(index, np.ndarray):
            index = jnp.asarray(index)
        ok &= at_most(index, length - 1)
    ctx.require(ok, "an index is out of range for the list.")


def require_shape(ctx: Context, items: TensorList, hint: Shape, shown: Any) -> None:
    """Unless the shape is declared in full, what is set must show it."""
    if not is_whole(merged(ctx, items.declared, hint)):
        ctx.require(shown, UNKNOWN_SHAPE)


def read(ctx: Context, items: TensorList, index: Any, hint: Shape, out: Type) -> Array:
    """An element that is not set is zeros."""
    if (item := items.get(index)) is not None:
        return item
    shape = merged(ctx, items.declared, hint)
    shape = shape if is_whole(shape) else merged(ctx, shape, *items.shapes)
    return full(_whole(ctx, shape), 0, element_type(out))


def stacked(ctx: Context, items: TensorList, hint: Shape, out: Type) -> Any:
    shape = _whole(ctx, merged(ctx, items.declared, hint, *items.shapes))
    rows = items.packed().allocated(shape, element_type(out)).rows
    if isinstance(rows, tuple):
        raise NeedsValue("the shapes of the list's elements may differ.")
    return rows if items.count is None else Padded(rows, items.count)


def scattered(ctx: Context, items: TensorList, indices: Array, rows: Array) -> TensorList:
    """The list is long enough. Of two rows for one index, the later stays."""
    if indices.ndim != 1 or rows.shape[:1] != indices.shape:
        fail(ctx, f"it has indices of shape {indices.shape} for rows of shape {rows.shape}.")
    if any(shape != rows.shape[1:] for shape in items.shapes):
        if not isinstance(indices, np.ndarray):
            raise NeedsValue("the shapes of the list's elements depend on the data.")
        for k, index in enumerate(indices.tolist()):
            items = items.put(index, rows[k, ...], ctx)
        return items
    if isinstance(indices, np.ndarray) and isinstance(items.room, int):
        sources: Any = np.full(items.room, -1, np.int32)
        inside = (indices >= 0) & (indices < items.room)
        np.maximum.at(sources, indices[inside], np.flatnonzero(inside))
    else:
        serials = jnp.arange(indices.shape[0], dtype=np.int32)
        sources = jnp.full(items.room + 1, -1, np.int32).at[indices].max(serials)[: items.room]
    old = items.packed().allocated(rows.shape[1:], rows.dtype).rows
    new = where_rows(sources >= 0, take(rows, sources), old)
    return replace(items, rows=new, filled=items.filled | (sources >= 0))


def pieces(ctx: Context, x: Array, lengths: np.ndarray) -> tuple[Array, ...]:
    """`x` cut along its first axis."""
    if x.ndim == 0 or lengths.ndim != 1:
        raise Unsupported("it needs a vector of lengths, and a tensor that is not a scalar.")
    sizes = sizes_from(lengths, "lengths")
    ctx.require(equal(sum(sizes), x.shape[0]), "the lengths do not add up to the tensor's.")
    starts = itertools.accumulate(sizes, initial=0)
    return tuple(take_span(x, 0, Span(*span)) for span in zip(starts, sizes, strict=False))


def concatenated(
    ctx: Context, items: TensorList, hint: Shape, out: Type, leading: Sequence[Any] = ()
) -> list[Any]:
    """The elements end to end, and their lengths. `leading` has those of any that are unset."""
    shapes = [shape for shape in (items.declared, hint, *items.shapes) if shape is not None]
    if () in shapes:
        fail(ctx, "it cannot concatenate scalars.")
    rest, dtype = _whole(ctx, merged(ctx, *(shape[1:] for shape in shapes))), element_type(out)
    firsts = {shape[0] for shape in shapes} - {None}
    first = next(iter(firsts)) if len(firsts) == 1 else None
    if first is not None and not leading:
        rows = items.packed().allocated((first, *rest), dtype).rows
        flat = rows.reshape(items.room * first, *rest)
        lengths = full((items.room,), first, np.int64)
        if items.count is None:
            return [flat, lengths]
        size = items.count * jnp.asarray(first, np.int32)
        return [Padded(flat, size), Padded(lengths, items.count)]
    parts = []
    for k, item in enumerate(items.items()):
        length = leading[k] if k < len(leading) else first
        parts.append(full(_whole(ctx, (length, *rest)), 0, dtype) if item is None else item)
    flat = library(*parts).concatenate(parts) if parts else full((0, *rest), 0, dtype)
    return [flat, dimensions([part.shape[0] for part in parts], np.int64)]


def _whole(ctx: Context, shape: Shape) -> tuple[Any, ...]:
    if shape is None or not is_whole(shape):
        fail(ctx, UNKNOWN_SHAPE)
    return shape
