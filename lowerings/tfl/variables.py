"""Resource variables."""

from __future__ import annotations

import numpy as np

from lowerings.context import Context, Ref, Region
from lowerings.registry import rule
from lowerings.types import Array, Codes, Static


@rule("tfl.var_handle")
def var_handle(*, container: str = "", shared_name: str = "") -> Ref:
    return Ref(f"resource:{container}{'/' * bool(container)}{shared_name}")


@rule("tfl.read_variable")
def read_variable(handle: Ref | Static, *, ctx: Context) -> Array:
    ref = named_by(handle)
    if (flag := assigned_flag(ref)).name in ctx.effects.variables:
        ctx.require(ctx.read(flag), "the variable is read before it is assigned.")
    return ctx.read(ref)


@rule("tfl.assign_variable")
def assign_variable(handle: Ref | Static, value: Codes, *, ctx: Context) -> None:
    ref = named_by(handle)
    ctx.write(ref, value)
    if (flag := assigned_flag(ref)).name in ctx.effects.variables:
        ctx.write(flag, np.ones((), bool))


@rule("tfl.call_once")
def call_once(*, session_init_function: Region) -> None:
    """The subgraph runs when the model is loaded, and gives the initial state."""


def named_by(handle: Ref | np.ndarray) -> Ref:
    """Early converters numbered the variables with constants."""
    return handle if isinstance(handle, Ref) else Ref(f"resource:{handle.item()}")


def assigned_flag(ref: Ref) -> Ref:
    """Only a variable that nothing initializes has one."""
    return Ref(f"assigned:{ref.name}")
