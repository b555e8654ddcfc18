"""Float arithmetic, which in XNNPACK keeps infinities where LiteRT's kernels clamp them."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from lowerings.context import Context
from lowerings.exact import divide, rounded
from lowerings.reduction import reduced_axes
from lowerings.registry import rule
from lowerings.tfl import fused
from lowerings.tfl.fused import Activation
from lowerings.tfl.xnnpack.delegate import takes_activation, takes_axes, takes_shapes
from lowerings.types import Array, Static


def activate(y: Array, activation: Activation) -> Array:
    if activation == "RELU":
        return jnp.maximum(y, 0)
    return y if activation == "NONE" else fused.activate(y, activation)


@rule("tfl.add", kernels="xnnpack")
def add(
    x: Array,
    y: Array,
    *,
    fused_activation_function: Activation = "NONE",
    pot_scale_int16: bool = False,
) -> Array:
    return _apply(jnp.add, x, y, fused_activation_function)


@rule("tfl.sub", kernels="xnnpack")
def sub(
    x: Array,
    y: Array,
    *,
    fused_activation_function: Activation = "NONE",
    pot_scale_int16: bool = False,
) -> Array:
    return _apply(jnp.subtract, x, y, fused_activation_function)


@rule("tfl.mul", kernels="xnnpack")
def mul(x: Array, y: Array, *, fused_activation_function: Activation = "NONE") -> Array:
    return _apply(jnp.multiply, x, y, fused_activation_function)


@rule("tfl.div", kernels="xnnpack")
def div(x: Array, y: Array, *, fused_activation_function: Activation = "NONE") -> Array:
    return _apply(lambda x, y: divide(jnp.asarray(x), y), x, y, fused_activation_function)


@rule("tfl.reduce_max", kernels="xnnpack")
def reduce_max(x: Array, axes: Static, *, ctx: Context, keep_dims: bool = False) -> Array:
    return _extreme(jnp.max, -np.inf, x, axes, keep_dims, ctx)


@rule("tfl.reduce_min", kernels="xnnpack")
def reduce_min(x: Array, axes: Static, *, ctx: Context, keep_dims: bool = False) -> Array:
    return _extreme(jnp.min, np.inf, x, axes, keep_dims, ctx)


def _extreme(
    op: Callable[..., Array], start: float, x: Array, axes: Static, keep_dims: bool, ctx: Context
) -> Array:
    if not (_is_float(x) and takes_axes(ctx, axes, x.ndim)):
        return NotImplemented
    return op(x, reduced_axes(axes, x.ndim), keepdims=keep_dims, initial=start)


def _is_float(x: Array) -> bool:
    return x.dtype in (np.float32, np.float16)


def _apply(
    op: Callable[[Array, Array], Array], x: Array, y: Array, activation: Activation
) -> Array:
    """Each result is rounded by itself, since a QUANTIZE can turn its last bit into a step."""
    floats = x.dtype == y.dtype and _is_float(x)
    if not (floats and takes_shapes(x.shape, y.shape) and takes_activation(activation)):
        return NotImplemented
    return activate(rounded(op(x, y)), activation)
