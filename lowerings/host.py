"""Work on values known at trace time stays in NumPy, since each JAX call on them would compile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

MAX_HOST_GROWTH = 1 << 16
"""Constants that would grow by more elements than this, as in a fill, stay as computation."""


def library(*values: Any, making: Sequence[Any] = ()) -> Any:
    """NumPy if the values are known and the shape to make is small, and else `jax.numpy`."""
    unknown = any(isinstance(x, jax.Array) or is_symbolic_dim(x) for x in (*values, *making))
    return jnp if unknown or math.prod(making) > MAX_HOST_GROWTH else np
