"""What works out sizes and checks them. With symbolic dimensions, all of it folds."""

from __future__ import annotations

import re

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import shape_arithmetic
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.types import Array, Codes, Static, TensorType, dimensions


@rule("stablehlo.get_dimension_size")
def get_dimension_size(x: Codes, *, dimension: int) -> Array:
    return dimensions([x.shape[dimension]], np.int32).reshape(())


@rule("stablehlo.convert", moves=True)
def convert_sizes(x: Codes, *, out: TensorType) -> Array:
    """Declines all but a change of width."""
    return (
        x.astype(out.dtype)
        if {x.dtype.name, out.dtype.name} <= {"int32", "int64"}
        else NotImplemented
    )


@rule("bridge.floor_divide", symbolic=shape_arithmetic.floor_divide)
def floor_divide(x: Array, y: Array) -> Array:
    return jnp.floor_divide(x, y)


@rule("bridge.floor_mod", symbolic=shape_arithmetic.floor_mod)
def floor_mod(x: Array, y: Array) -> Array:
    rest = lax.rem(x, y)
    return jnp.where(((rest < 0) != (y < 0)) & (rest != 0), rest + y, rest)


@rule("stablehlo.custom_call.shape_assertion")
def shape_assertion(
    ok: Array, *shown: Static | Array, ctx: Context, error_message: str = ""
) -> None:
    """`{0}` in the message stands for the first of `shown`."""
    known = {f"{{{k}}}": str(x) for k, x in enumerate(shown) if isinstance(x, np.ndarray)}
    message = re.sub(r"\{\d+}", lambda field: known.get(field[0], "?"), error_message)
    reason = f"the module does not take inputs of these shapes: {message!r}"
    if isinstance(ok, np.ndarray) and not ok.all():
        raise Unsupported(reason)
    ctx.require(ok, reason)
