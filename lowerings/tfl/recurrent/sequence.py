"""What recurrent ops share: their state, the walk along time, and weights laid side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Ref
from lowerings.errors import Unsupported
from lowerings.types import Array, QArray, QType

Carry = TypeVar("Carry")
Weights: TypeAlias = Array | QArray


@dataclass(frozen=True)
class State:
    """A variable seen as one row for each member of the batch, whatever shape the file gives it."""

    ctx: Context
    ref: Ref

    @classmethod
    def of(cls, ctx: Context, operand: Any) -> State:
        if not isinstance(operand, Ref):
            raise Unsupported("its state must be a variable tensor.")
        return cls(ctx, operand)

    @property
    def type(self) -> QType:
        place: Any = self.ctx.place
        variables = (value.variable for value in place.node.inputs if value and value.variable)
        declared = next(v.type for v in variables if v.name == self.ref.name)
        if declared.quantization is None:
            raise Unsupported(f"its state {self.ref.name!r} needs a scale and a zero point.")
        return declared.quantization

    def read(self, batch: int, width: int) -> Array:
        """The variable fixes the batch. Under a symbolic one, its rows repeat to fill the batch."""
        rows = self.ctx.read(self.ref).reshape(-1, width)
        reason = f"its state holds a batch of {len(rows)}, which the input must match."
        if jax.export.is_symbolic_dim(batch):
            self.ctx.require(jnp.asarray(batch) == len(rows), reason)
            return _cycled(rows, batch)
        if batch != len(rows):
            raise Unsupported(f"{reason} It has {batch}: use `map` for independent samples.")
        return rows

    def write(self, rows: Array) -> None:
        old = self.ctx.read(self.ref)
        if jax.export.is_symbolic_dim(rows.shape[0]):
            rows = _cycled(rows, old.size // rows.shape[1])
        self.ctx.write(self.ref, rows.reshape(old.shape))


def scan(
    step: Callable[[Carry, Any], tuple[Carry, Array]], state: Carry, xs: Any, reverse: bool = False
) -> tuple[Carry, Array]:
    """`lax.scan`, but a single step needs no loop."""
    length = jax.tree.leaves(xs)[0].shape[0]
    if isinstance(length, int) and length == 1:
        state, y = step(state, jax.tree.map(lambda x: x[0], xs))
        return state, y[None]
    return lax.scan(step, state, xs, reverse=reverse)


def time_first(x: Any, time_major: bool) -> Any:
    """Between the op's layout and [time, batch, features], in either direction."""
    if x is None:
        return None
    if isinstance(x, QArray):
        return QArray(time_first(x.codes, time_major), x.type)
    if x.ndim != 3:
        raise Unsupported(f"a sequence has three axes, but this one has {x.ndim}.")
    return x if time_major else x.swapaxes(0, 1)


def both_directions(
    forward: Array, backward: Array, time_major: bool, merge_outputs: bool
) -> list[Array]:
    ys = [jnp.concatenate([forward, backward], -1)] if merge_outputs else [forward, backward]
    return [time_first(y, time_major) for y in ys]


def joined(parts: Sequence[Array]) -> Array:
    """Concatenated along the first axis, on the host if they are constants."""
    known = all(isinstance(part, np.ndarray) for part in parts)
    return np.concatenate(parts) if known else jnp.concatenate(parts)


def for_each_row(values: Sequence[Any], matrices: Sequence[Weights]) -> np.ndarray:
    """One value for each matrix becomes one for each row of the joined matrices."""
    return np.repeat(values, [matrix.shape[0] for matrix in matrices])


def _cycled(rows: Array, count: Any) -> Array:
    return jnp.asarray(rows)[jnp.arange(count, dtype=np.int32) % rows.shape[0]]
