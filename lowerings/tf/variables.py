"""Variables. TF1's reference variables work as resources: the reader adds their reads."""

from __future__ import annotations

from lowerings.context import Context, Ref
from lowerings.registry import rule
from lowerings.types import Array


@rule("tf.ReadVariableOp")
def read(variable: Ref, *, ctx: Context) -> Array:
    return ctx.read(variable)


@rule("tf.AssignVariableOp")
def assign(variable: Ref, value: Array, *, ctx: Context, validate_shape: bool = False) -> None:
    ctx.write(variable, value)


@rule("tf.Assign")
def assign_reference(
    variable: Ref,
    value: Array,
    *,
    ctx: Context,
    validate_shape: bool = True,
    use_locking: bool = True,
) -> None:
    ctx.write(variable, value)
