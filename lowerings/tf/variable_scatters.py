"""Ops that change some of a variable's elements. Repeated indices act one after another."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from lowerings import indexing
from lowerings.context import Context, Ref
from lowerings.registry import rule
from lowerings.tf import gathers, slices
from lowerings.tf.gathers import Policy
from lowerings.tf.variables import require_shape
from lowerings.types import Array, Static


def _multiply(x: Array, indices: Array, updates: Array, *, ctx: Context) -> Array:
    return indexing.scatter_nd(ctx, x, indices, updates, lax.scatter_mul)


def _divide(x: Array, indices: Array, updates: Array, *, ctx: Context) -> Array:
    """XLA's scatters may combine the updates in any order, which division does not allow."""

    def one_by_one(x: Array, rows: Array, divisors: Array, *_: Any, **__: Any) -> Array:
        def step(x: Any, update: Any) -> Any:
            row, divisor = update
            return x.at[row].set(lax.div(x[row], divisor), mode="drop"), None

        count = math.prod(rows.shape)
        return lax.scan(step, x, (rows.reshape(count), divisors.reshape(count, *x.shape[1:])))[0]

    return indexing.scatter_nd(ctx, x, indices, updates, one_by_one)


def _register_rows(name: str, scatter: Callable[..., Array]) -> None:
    def update(variable: Ref, rows: Array, updates: Array, ctx: Context) -> None:
        x = ctx.read(variable)
        shape = rows.shape + x.shape[1:]
        if updates.ndim:
            require_shape(ctx, updates, shape)
        ctx.write(variable, scatter(x, rows[..., None], jnp.broadcast_to(updates, shape), ctx=ctx))

    @rule(f"tf.Scatter{name}")
    def reference_rows(
        variable: Ref,
        rows: Array,
        updates: Array,
        *,
        ctx: Context,
        use_locking: bool = name == "Update",
    ) -> None:
        update(variable, rows, updates, ctx)

    @rule(f"tf.ResourceScatter{name}")
    def resource_rows(variable: Ref, rows: Array, updates: Array, *, ctx: Context) -> None:
        if name == "Div":
            ctx.require(updates != 0, "it divides by 0.")
        update(variable, rows, updates, ctx)


def _register_coordinates(op: str, scatter: Callable[..., Array], locks: bool) -> None:
    @rule(op)
    def coordinates(
        variable: Ref,
        indices: Array,
        updates: Array,
        *,
        ctx: Context,
        use_locking: bool = locks,
        bad_indices_policy: Policy = "",
    ) -> None:
        x = ctx.read(variable)
        x = scatter(x, indices, updates, ctx=ctx, bad_indices_policy=bad_indices_policy)
        ctx.write(variable, x)


_SCATTERS: dict[str, Callable[..., Array]] = {
    "Update": gathers.scatter_update,
    "Add": gathers.scatter_add,
    "Sub": gathers.scatter_sub,
    "Min": gathers.scatter_min,
    "Max": gathers.scatter_max,
}
for _name, _scatter in _SCATTERS.items():
    _register_rows(_name, _scatter)
    _register_coordinates(f"tf.ScatterNd{_name}", _scatter, locks=_name == "Update")
    _register_coordinates(f"tf.ResourceScatterNd{_name}", _scatter, locks=True)
_register_rows("Mul", _multiply)
_register_rows("Div", _divide)


@rule("tf.StridedSliceAssign", "tf.ResourceStridedSliceAssign")
def strided_slice_assign(
    variable: Ref,
    begin: Static | Array,
    end: Static | Array,
    strides: Static,
    value: Array,
    *parts: Static | Array | None,
    ctx: Context,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> None:
    updated = slices.strided_slice_update(
        ctx.read(variable),
        begin,
        end,
        strides,
        value,
        *parts,
        ctx=ctx,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )
    ctx.write(variable, updated)
