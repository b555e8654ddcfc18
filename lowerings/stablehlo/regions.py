"""The scalar functions that reductions, scatters and sorts take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Region
from lowerings.errors import Unsupported
from lowerings.types import Array, is_float

Runtime: TypeAlias = Literal["litert", "xla"]

_KINDS = {
    "stablehlo.add": "add",
    "stablehlo.and": "and",
    "stablehlo.maximum": "max",
    "stablehlo.minimum": "min",
    "stablehlo.multiply": "mul",
    "stablehlo.or": "or",
    "tf.Add": "add",
    "tf.AddV2": "add",
    "tf.LogicalAnd": "and",
    "tf.LogicalOr": "or",
    "tf.Maximum": "max",
    "tf.Minimum": "min",
    "tf.Mul": "mul",
    "tfl.add": "add",
    "tfl.logical_and": "and",
    "tfl.logical_or": "or",
    "tfl.maximum": "max",
    "tfl.minimum": "min",
    "tfl.mul": "mul",
}
_ON_BOOLEANS = {"add": "or", "max": "or", "min": "and", "mul": "and"}


class Monoid(NamedTuple):
    """An op that JAX knows how to differentiate and XLA how to vectorize."""

    kind: str
    op: Callable[[Any, Any], Any]
    identity: np.ndarray

    def starts_from(self, initial: Array) -> bool:
        return isinstance(initial, np.ndarray) and bool(initial == self.identity)


def monoid(applies: str, dtype: np.dtype) -> Monoid | None:
    """For a region that is the one op `applies`."""
    kind = _KINDS.get(applies, "")
    kind = _ON_BOOLEANS.get(kind, kind) if dtype == np.bool_ else kind
    if kind in ("add", "mul"):
        op, identity = (lax.add, 0) if kind == "add" else (lax.mul, 1)
        return Monoid(kind, op, np.array(identity, dtype))
    if kind in ("and", "or"):
        op, identity = (lax.bitwise_and, -1) if kind == "and" else (lax.bitwise_or, 0)
        return Monoid(kind, op, np.array(identity).astype(dtype))
    if not kind or dtype.kind == "c":
        return None
    low, high = (
        (-np.inf, np.inf) if is_float(dtype) else (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
    )
    op, extreme = (lax.max, low) if kind == "max" else (lax.min, high)
    return Monoid(kind, op, np.array(extreme, dtype))


def on_scalars(region: Region, ctx: Context) -> Callable[..., tuple[Array, ...]]:
    """The region as a function for JAX to trace apart, where no effect could get out."""

    def call(*arguments: Array) -> tuple[Array, ...]:
        effects = ctx.effects
        results = region(*arguments)
        changed, ctx.effects = ctx.effects is not effects, effects
        if changed:
            raise Unsupported("its region writes a variable or holds an op that can fail on data.")
        return tuple(jnp.reshape(result, ()) for result in results)

    return call
