"""What elementwise rules share: folding in NumPy, derivatives of their own, and wider floats."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from lowerings.host import MAX_HOST_GROWTH
from lowerings.types import Array, is_float

Function: TypeAlias = Callable[..., Array]


def namespace(*operands: Array) -> Any:
    """NumPy, which compiles nothing, for known real numbers of its own types. Else `jax.numpy`.

    A broadcast that makes small constants large is left to the device.
    """
    if not all(isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biuf" for x in operands):
        return jnp
    size = math.prod(np.broadcast_shapes(*(x.shape for x in operands)))
    return np if size <= sum(x.size for x in operands) + MAX_HOST_GROWTH else jnp


def differentiated(*tangents: Function | None) -> Callable[[Function], Function]:
    """State the derivatives: for each operand, `tangent(t, result, *operands)` or None."""

    def decorate(function: Function) -> Function:
        custom = jax.custom_jvp(function)

        def jvp(operands: tuple[Array, ...], changes: tuple[Any, ...]) -> tuple[Array, Array]:
            result = custom(*operands)
            terms = [
                jnp.broadcast_to(tangent(t, result, *operands), result.shape)
                for tangent, t in zip(tangents, changes, strict=True)
                if tangent and not isinstance(t, SymbolicZero)
            ]
            return result, functools.reduce(jnp.add, terms or [jnp.zeros_like(result)])

        custom.defjvp(jvp, symbolic_zeros=True)

        @functools.wraps(function)
        def call(*operands: Array) -> Array:
            traced = any(isinstance(x, jax.core.Tracer) for x in operands)
            inexact = jnp.issubdtype(operands[0].dtype, jnp.inexact)
            return (custom if traced and inexact else function)(*operands)

        return call

    return decorate


def finite(slope: Array) -> Array:
    """0 in place of an infinite or undefined slope, which would make NaN of a cotangent of 0."""
    return jnp.where(jnp.isfinite(slope), slope, 0)


def widened(function: Function) -> Function:
    """Work out a function of narrow floats in float32, and round once."""

    @functools.wraps(function)
    def call(*operands: Array) -> Array:
        dtype = operands[0].dtype
        if not (is_float(dtype) and dtype.itemsize < 4):
            return function(*operands)
        return function(*(x.astype(np.float32) for x in operands)).astype(dtype)

    return call


def wrapping_power(x: Array, y: Array, bits: int) -> Array:
    """Integers to the power of the lowest `bits` bits of y."""
    result = jnp.ones((), x.dtype)
    for bit in reversed(range(bits)):
        result = result * result * jnp.where((y >> bit) & 1, x, 1)
    return result
