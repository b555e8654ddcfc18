"""Lookup tables with integer keys. A table is two arrays: its keys, rising, and their values.

How many keys a table holds depends on their values. So one that changes after loading does so on
the host, which `run` can do and lowered text cannot.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from lowerings.context import Context, Ref
from lowerings.errors import NeedsValue, Unsupported
from lowerings.registry import rule
from lowerings.types import Array, TensorType

MAX_COMPARED = 32
"""Comparing a key with this many others is quicker than a binary search."""
MAX_SPARSENESS = 8
"""Known keys that fill at least one part in this many of their range are indexed directly."""


@dataclass(frozen=True)
class MutableTable(Ref):
    """The handle of a table that is empty, and not an error, until something fills it."""

    value_shape: tuple[int, ...] = ()


@rule("tf.InitializeTable", "tf.InitializeTableV2")
def initialize(table: Ref, keys: Array, values: Array, *, ctx: Context) -> None:
    keys, values = _rows(ctx, table, keys, values)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    repeats = firsts[groups] != np.arange(keys.size)
    ctx.require(values[firsts[groups]][repeats] == values[repeats], "a key has two values.")
    _store(ctx, table, keys, values)


@rule("tf.LookupTableImport", "tf.LookupTableImportV2")
def import_(table: Ref, keys: Array, values: Array, *, ctx: Context) -> None:
    if isinstance(table, MutableTable):
        _store(ctx, table, *_rows(ctx, table, keys, values))
    else:
        initialize(table, keys, values, ctx=ctx)


@rule("tf.LookupTableInsert", "tf.LookupTableInsertV2")
def insert(table: Ref, keys: Array, values: Array, *, ctx: Context) -> None:
    _require_host(ctx)
    new = _rows(ctx, table, keys, values)
    old = _contents(ctx, table, keys.dtype, values.dtype)
    _store(ctx, table, *map(np.concatenate, zip(old, new, strict=True)))


@rule("tf.LookupTableRemoveV2")
def remove(table: Ref, keys: Array, *, ctx: Context) -> None:
    _require_host(ctx)
    if ctx.holds(table.part("keys")):
        held, values = (np.asarray(ctx.read(table.part(k))) for k in ("keys", "values"))
        kept = ~np.isin(held, keys)
        _store(ctx, table, held[kept], values[kept])


@rule("tf.LookupTableFind", "tf.LookupTableFindV2")
def find(table: Ref, keys: Array, default: Array, *, ctx: Context) -> Array:
    """The default is one value, or one for each key."""
    held, values = _contents(ctx, table, keys.dtype, default.dtype)
    shape = keys.shape + values.shape[1:]
    if default.shape not in (values.shape[1:], shape):
        raise Unsupported(f"a default of the shape {default.shape} does not fit {shape}.")
    if held.size == 0:
        return jnp.broadcast_to(default, shape)
    positions = _positions(held, keys)
    found = jnp.take(held, positions, mode="clip") == keys
    found = found.reshape(keys.shape + (1,) * (values.ndim - 1))
    return jnp.where(found, jnp.take(values, positions, 0, mode="clip"), default)


@rule("tf.LookupTableSize", "tf.LookupTableSizeV2")
def size(table: Ref, *, ctx: Context) -> Array:
    keys = table.part("keys")
    return np.array(ctx.read(keys).size if ctx.holds(keys) else 0, np.int64)


@rule("tf.LookupTableExport", "tf.LookupTableExportV2")
def export(table: Ref, *, ctx: Context, outs: Sequence[TensorType]) -> list[Array]:
    """In the order of the keys. TensorFlow's order is that of its hash map."""
    return _contents(ctx, table, outs[0].dtype, outs[1].dtype)


def _positions(held: Array, keys: Array) -> Array:
    """Where each key is, if it is anywhere."""
    if isinstance(held, np.ndarray):
        span = int(held[-1]) - int(held[0]) + 1
        if span <= MAX_SPARSENESS * held.size:
            places = np.searchsorted(held - held[0], np.arange(span)).astype(np.int32)
            offsets = (keys - held[0]).astype(np.int32)
            return jnp.take(places, offsets, mode="clip")
    method = "compare_all" if held.size <= MAX_COMPARED else "scan"
    return jnp.searchsorted(held, keys, method=method)


def _contents(ctx: Context, table: Ref, key_type: np.dtype, value_type: np.dtype) -> list[Array]:
    if ctx.holds(table.part("keys")):
        return [ctx.read(table.part("keys")), ctx.read(table.part("values"))]
    if not isinstance(table, MutableTable):
        raise Unsupported(
            f"nothing initializes the table {table.name!r}.\n"
            "Export the model with its table initializer, or cut the graph after the lookup."
        )
    return [np.zeros(0, key_type), np.zeros((0, *table.value_shape), value_type)]


def _rows(ctx: Context, table: Ref, keys: Array, values: Array) -> tuple[np.ndarray, np.ndarray]:
    if not (isinstance(keys, np.ndarray) and isinstance(values, np.ndarray)):
        _require_host(ctx)
    value_shape = table.value_shape if isinstance(table, MutableTable) else ()
    if values.shape != keys.shape + value_shape:
        raise Unsupported(f"values of the shape {values.shape} do not fit keys of {keys.shape}.")
    return np.asarray(keys).ravel(), np.asarray(values).reshape(keys.size, *value_shape)


def _store(ctx: Context, table: Ref, keys: np.ndarray, values: np.ndarray) -> None:
    """A key's last value wins."""
    keys, lasts = np.unique(keys[::-1], return_index=True)
    ctx.write(table.part("keys"), keys)
    ctx.write(table.part("values"), values[::-1][lasts])


def _require_host(ctx: Context) -> None:
    if not ctx.interpreting:
        raise NeedsValue("the size of the table depends on the keys.")
