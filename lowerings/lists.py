"""A list of tensors as a pytree: one array with a row for each element, wherever that can be."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer, max_dim
from jax.export import is_symbolic_dim

from lowerings.context import Context, Ref
from lowerings.errors import NeedsValue
from lowerings.host import library
from lowerings.slicing import Span, surely_at_most, take_span, update_slice
from lowerings.types import Array

Shape = tuple[Any, ...] | None
"""A size is None where it is open, and the whole is None where even the rank is."""
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class TensorList:
    """An index or a length is an int, a symbolic dimension or a traced int32. No method checks one.

    Rows that are unset or past the end hold zeros.
    """

    filled: Array
    """Which elements are set. There is room for this many."""
    rows: Any = None
    """None until an element shows the shape. If shapes differ, a tuple with None where unset."""
    count: Any = None
    """The length, if it is only known at run time. Otherwise the list fills its room."""
    declared: Shape = field(default=None, metadata=_STATIC)
    limit: Any = field(default=None, metadata=_STATIC)
    """The most elements that it may hold."""
    uniform: bool = field(default=False, metadata=_STATIC)
    """The first element decides the shape of all."""
    peak: Ref | None = field(default=None, metadata=_STATIC)
    """In a loop that sees to the room: the variable that keeps the greatest length so far."""

    @classmethod
    def unset(cls, length: Any, declared: Shape, **options: Any) -> TensorList:
        return cls(full((length,), False, bool), declared=declared, **options)

    @classmethod
    def of(cls, rows: Array | tuple[Array | None, ...], declared: Shape) -> TensorList:
        if isinstance(rows, tuple):
            return cls(np.array([x is not None for x in rows], bool), rows, declared=declared)
        return cls(full(rows.shape[:1], True, bool), rows, declared=declared)

    @property
    def room(self) -> Any:
        return self.filled.shape[0]

    @property
    def length(self) -> Any:
        return self.room if self.count is None else self.count

    @property
    def is_ragged(self) -> bool:
        return isinstance(self.rows, tuple)

    @property
    def shapes(self) -> list[tuple[Any, ...]]:
        """Those that its elements have, each once."""
        if self.is_ragged:
            return [*dict.fromkeys(x.shape for x in self.rows if x is not None)]
        return [] if self.rows is None else [self.rows.shape[1:]]

    def items(self) -> tuple[Array | None, ...]:
        if self.is_ragged:
            return self.rows
        if not isinstance(self.length, int) or isinstance(self.filled, Tracer):
            raise NeedsValue("the shapes of the list's elements depend on the data.")
        flags = enumerate(np.asarray(self.filled))
        return tuple(row(self.rows, k) if is_set else None for k, is_set in flags)

    def packed(self) -> TensorList:
        """As one array, if its elements have one shape."""
        if not self.is_ragged or len(self.shapes) > 1:
            return self
        present = [x for x in self.rows if x is not None]
        if not present:
            return replace(self, rows=None)
        blank = full(present[0].shape, 0, present[0].dtype)
        rows = library(*present).stack([blank if x is None else x for x in self.rows])
        return replace(self, rows=rows)

    def allocated(self, shape: tuple[Any, ...], dtype: Any) -> TensorList:
        if self.rows is not None:
            return self
        return replace(self, rows=full((self.room, *shape), 0, dtype))

    def get(self, index: Any) -> Array | None:
        """None if no element, or not this one, shows the shape."""
        rows = self.packed().rows if isinstance(index, Tracer) else self.rows
        if isinstance(rows, tuple):
            return rows[_known(index)] if 0 <= _known(index) < len(rows) else None
        return None if rows is None else row(rows, index)

    def put(self, index: Any, item: Array, ctx: Context) -> TensorList:
        """Op by op, the elements stay apart, since each update of one array would copy it."""
        if ctx.interpreting or any(shape != item.shape for shape in self.shapes):
            at, items = _known(index), self.items()
            return self._holding(tuple(item if k == at else x for k, x in enumerate(items)))
        rows = self.packed().allocated(item.shape, item.dtype).rows
        filled = _with_row(self.filled, index, np.array(True))
        return replace(self, rows=_with_row(rows, index, item), filled=filled)

    def picked(self, indices: Array) -> TensorList:
        """The list of the elements at these indices."""
        source = self.packed() if isinstance(indices, Tracer) else self
        if source.is_ragged:
            if isinstance(indices, Tracer):
                raise NeedsValue("which of the list's shapes it takes depends on the data.")
            return TensorList.of(tuple(map(self.get, indices.tolist())), self.declared)
        filled, rows = jax.tree.map(lambda x: take(x, indices), (source.filled, source.rows))
        return TensorList(filled, rows, declared=self.declared)

    def appended(self, item: Array, ctx: Context) -> TensorList:
        roomy = self if self.peak else self.with_room(self.room + 1)
        if self.count is not None:
            roomy = roomy._with_count(self.count + np.int32(1), ctx)
        return roomy.put(self.length, item, ctx)

    def popped(self, ctx: Context) -> TensorList:
        if self.count is None:
            return self.with_room(max_dim(self.room - 1, 0))
        last = self.count - np.int32(1)
        filled, rows = jax.tree.map(
            lambda x: _with_row(x, last, full(x.shape[1:], 0, x.dtype)), (self.filled, self.rows)
        )
        return replace(self, filled=filled, rows=rows, count=last)

    def extended(self, length: Any, ctx: Context) -> TensorList:
        """At least this long."""
        roomy = self if self.peak else self.with_room(max_dim(self.room, _fixed(length)))
        if self.count is None:
            return roomy
        return roomy._with_count(jnp.maximum(self.count, jnp.asarray(length, np.int32)), ctx)

    def resized(self, length: Any, ctx: Context) -> TensorList:
        if not self.peak:
            return replace(self.with_room(max_dim(_fixed(length), 0)), count=None)
        length = jnp.asarray(length, np.int32)
        kept = jnp.arange(self.room, dtype=np.int32) < length
        filled, rows = jax.tree.map(
            lambda x: where_rows(kept, x, jnp.zeros_like(x)), (self.filled, self.rows)
        )
        return replace(self, filled=filled, rows=rows)._with_count(length, ctx)

    def with_room(self, room: Any) -> TensorList:
        if self.is_ragged:
            return self._holding((*self.rows, *[None] * _known(room))[:room])
        filled, rows = jax.tree.map(lambda x: _fitted(x, room), (self.filled, self.rows))
        return replace(self, filled=filled, rows=rows)

    def counted(self) -> TensorList:
        """With its length as a run-time number."""
        if self.is_ragged:
            raise NeedsValue("the list's length depends on the data, and its shapes differ.")
        return replace(self, count=jnp.asarray(self.length, np.int32))

    def settled(self) -> TensorList:
        """The plainest form of a list whose arrays are all known."""
        return replace(self.with_room(int(self.length)), count=None).packed()

    def _holding(self, items: tuple[Array | None, ...]) -> TensorList:
        return replace(self, rows=items, filled=TensorList.of(items, None).filled)

    def _with_count(self, count: Array, ctx: Context) -> TensorList:
        if self.peak:
            ctx.write(self.peak, jnp.maximum(ctx.read(self.peak), count))
        return replace(self, count=count)


def full(shape: tuple[Any, ...], value: Any, dtype: Any) -> Array:
    if any(map(is_symbolic_dim, (*shape, value))):
        return jnp.full(shape, value, dtype)
    return np.broadcast_to(np.array(value, dtype), shape)


def row(x: Array, index: Any) -> Array:
    return take_span(_not_empty(x), 0, Span(index, 1)).reshape(x.shape[1:])


def take(x: Array, indices: Array) -> Array:
    is_in_order = isinstance(indices, np.ndarray) and (indices == np.arange(indices.size)).all()
    if is_in_order and indices.shape == x.shape[:1]:
        return x
    x = _not_empty(x)
    return library(x, indices).take(x, indices, 0, mode="clip")


def where_rows(mask: Array, x: Array, y: Array) -> Array:
    if isinstance(mask, np.ndarray) and mask.all():
        return x
    return library(mask, x, y).where(mask.reshape(*mask.shape, *[1] * (x.ndim - 1)), x, y)


def _with_row(x: Array, index: Any, item: Array) -> Array:
    if isinstance(index, int) and x.ndim == 1 and library(x, item) is np:
        return np.where(np.arange(x.size) == index, item, x)
    return update_slice(x, item[None], [jnp.asarray(index, np.int32), *[np.int32(0)] * item.ndim])


def _not_empty(x: Array) -> Array:
    """JAX wants proof that there is a row to read."""
    return x if surely_at_most(1, x.shape[0]) else _fitted(x, x.shape[0] + 1)


def _fitted(x: Array, room: Any) -> Array:
    """Cut, or padded with zeros."""
    if room == x.shape[0]:
        return x
    blank = full((max_dim(room - x.shape[0], 0), *x.shape[1:]), 0, x.dtype)
    return take_span(library(x, blank).concatenate([x, blank]), 0, Span(0, room))


def _known(index: Any) -> int:
    if not isinstance(index, int):
        raise NeedsValue("the list's elements differ in shape, so the index must be known.")
    return index


def _fixed(length: Any) -> Any:
    if isinstance(length, Tracer):
        raise NeedsValue("the list's length depends on the data.")
    return length
