"""Float arithmetic that rounds after every step, as C does, and stays in NumPy if it can."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.exact import divide, rounded
from lowerings.host import library

quietly = np.errstate(all="ignore")
"""A decorator: infinities and NaN arise in NumPy as silently as on a device."""


def fixed(x: Any) -> Any:
    """x without a gradient."""
    return lax.stop_gradient(x) if isinstance(x, jax.Array) else x


def with_slope_of(value: Any, model: Any) -> Any:
    """`value`, but differentiated as `model` is, which has the same shape and type."""
    return _with_slope_of(fixed(value), model) if isinstance(model, jax.core.Tracer) else value


def step(x: Any) -> Any:
    """x, kept from merging with the op that uses it. Unlike `rounded`, it has a slope at 0."""
    return with_slope_of(rounded(x), x)


def over(x: Any, divisor: Any) -> Any:
    """A true division. At least one of the two must be an array or a NumPy scalar."""
    if library(x, divisor) is np:
        return x / divisor
    return divide(jnp.asarray(x, None if hasattr(x, "dtype") else divisor.dtype), divisor)


def clip(x: Any, low: Any, high: Any) -> Any:
    """max(min(x, high), low)."""
    xp = library(x, low, high)
    return xp.maximum(xp.minimum(x, high), low)


@jax.custom_jvp
def _with_slope_of(value: Any, model: Any) -> Any:
    return value


_with_slope_of.defjvp(lambda primals, tangents: (_with_slope_of(*primals), tangents[1]))
