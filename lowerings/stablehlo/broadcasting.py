"""`chlo`'s arithmetic on unlike shapes, in which the quantized ops are spelled out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp

from lowerings.registry import rule
from lowerings.stablehlo import elementwise
from lowerings.types import Array

_OPS: dict[str, Callable[[Array, Array], Array]] = {
    "add": elementwise.add,
    "divide": functools.partial(elementwise.divide, runtime="xla"),
    "maximum": jnp.maximum,
    "minimum": jnp.minimum,
    "multiply": elementwise.multiply,
    "power": elementwise.power,
    "remainder": elementwise.remainder,
    "subtract": elementwise.subtract,
}


def _register(name: str, op: Callable[[Array, Array], Array]) -> None:
    @rule(f"chlo.broadcast_{name}")
    def broadcasting(x: Array, y: Array, *, broadcast_dimensions: Sequence[int] = ()) -> Array:
        """The operand of lower rank lies along these axes, or else along the last ones."""
        rank, axes = max(x.ndim, y.ndim), broadcast_dimensions
        if axes:
            added = [axis for axis in range(rank) if axis not in axes]
            x, y = (z if z.ndim == rank else jnp.expand_dims(z, added) for z in (x, y))
        return op(*jnp.broadcast_arrays(x, y))


for _name, _op in _OPS.items():
    _register(_name, _op)
