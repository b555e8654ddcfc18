"""Numbers at even steps."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.slicing import at_most, number, steps_within
from lowerings.types import Array, is_float


def length(ctx: Context, start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> Any:
    """Floats are divided in their own precision."""
    first, last, step = start.item(), limit.item(), delta.item()
    if is_symbolic_dim(step):
        raise Unsupported("`delta` depends on a dynamic dimension. Fix that with shapes=.")
    ok = at_most(first, last) if step > 0 else step < 0 and at_most(last, first)
    ctx.require(ok, f"steps of {step} do not lead from {first} to {last}.")
    if ok is False:
        return 0
    if is_float(delta.dtype):
        return math.ceil(abs((limit - start) / delta).item())
    return steps_within(last - first, step)


def integers(first: Any, count: Any, step: int, dtype: np.dtype) -> Array:
    """`first` may be a symbolic dimension or a run-time number."""
    known = isinstance(first, int) and isinstance(count, int)
    steps = (np if known else jnp).arange(count, dtype=dtype) * step
    return (steps + number(first, steps)).astype(dtype)
