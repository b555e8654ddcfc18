"""Ops that only rearrange elements. Quantized ones copy codes, as LiteRT does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lowerings.context import Context
from lowerings.errors import NeedsValue, Unsupported
from lowerings.exact import lookup, round_away
from lowerings.registry import rule
from lowerings.slicing import Span, equal, sizes_from, take_span
from lowerings.tfl.fused import saturate
from lowerings.types import Array, Codes, QArray, QType, Static


@rule("tfl.reshape", moves=True)
def reshape(x: Codes, shape: Static | None, *, new_shape: Sequence[int] = ()) -> Array:
    """Only an int32 vector overrules the attribute, in which old files spell a scalar as [0].

    Beside a 0, the size -1 is worked out from the sizes that are not 0.
    """
    if shape is not None and shape.ndim == 1 and shape.dtype != np.int64:
        sizes = shape.tolist()
    else:
        sizes = [] if list(new_shape) == [0] else list(new_shape)
    sizes_from(np.array([size for size in sizes if size != -1], object), "shape")
    if 0 in sizes and -1 in sizes:
        have, taken = (math.prod(d for d in s if d not in (0, -1)) for s in (x.shape, sizes))
        sizes[sizes.index(-1)] = have // taken
    return jnp.reshape(x, sizes) if any(map(is_symbolic_dim, sizes)) else x.reshape(sizes)


@rule("tfl.squeeze", moves=True)
def squeeze(x: Codes, *, squeeze_dims: Sequence[int] = (), ctx: Context) -> Array:
    """With no axes named, every axis of size 1 goes."""
    if not squeeze_dims:
        if any(map(is_symbolic_dim, x.shape)):
            raise NeedsValue("its result's rank depends on whether a dynamic dimension is 1.")
        return x.squeeze()
    axes = {normalize_axis_index(axis, x.ndim) for axis in squeeze_dims}
    for axis in axes:
        if is_symbolic_dim(x.shape[axis]):
            ctx.require(equal(x.shape[axis], 1), f"axis {axis} must have the size 1.")
            x = take_span(x, axis, Span(0, 1))
    return x.squeeze(tuple(axes))


@rule("tfl.expand_dims", moves=True)
def expand_dims(x: Codes, axis: Static) -> Array:
    at = normalize_axis_index(axis.item(), x.ndim + 1)
    return x.reshape(*x.shape[:at], 1, *x.shape[at:])


@rule("tfl.transpose", moves=True)
def transpose(x: Codes, permutation: Static) -> Array:
    return x.transpose(normalize_axis_tuple(permutation.tolist(), x.ndim))


@rule("tfl.reverse_v2", moves=True)
def reverse(x: Codes, axes: Static) -> Array:
    return lax.rev(x, normalize_axis_tuple(axes.tolist(), x.ndim))


@rule("tfl.broadcast_to", moves=True)
def broadcast_to(x: Codes, shape: Static) -> Array:
    return jnp.broadcast_to(x, sizes_from(shape, "shape"))


@rule("tfl.tile", moves=True)
def tile(x: Codes, multiples: Static) -> Array:
    if multiples.size != x.ndim:
        raise Unsupported(f"it needs {x.ndim} multiples, but has {multiples.tolist()}.")
    pairs = list(zip(sizes_from(multiples.ravel(), "multiples"), x.shape, strict=True))
    spread = [size for pair in pairs for size in pair]
    copies = lax.broadcast_in_dim(x, spread, range(1, 2 * x.ndim, 2))
    return copies.reshape([times * size for times, size in pairs])


@rule("tfl.pack", moves=True)
def pack(*xs: Codes, values_count: int = 0, axis: int = 0) -> Array:
    return _library(xs).stack(xs, axis)


@rule("tfl.concatenation", moves=True)
def concatenation(
    *xs: Codes, axis: int = 0, fused_activation_function: Literal["NONE"] = "NONE"
) -> Array:
    """Scalars count as vectors of one."""
    return _library(xs).concatenate([x.reshape(1) if x.ndim == 0 else x for x in xs], axis)


@rule("tfl.concatenation")
def concatenation_quantized(
    *xs: QArray, out: QType, axis: int = 0, fused_activation_function: Literal["NONE"] = "NONE"
) -> Array:
    """Only the uint8 kernel converts between scales, and it does so in float32."""

    def converted(x: QArray) -> Array:
        if x.type == out or out.storage not in (np.int8, np.uint8):
            return x.codes
        if out.storage == np.uint8:
            scale = np.float32(x.type.scale) * (1 / np.float32(out.scale))
            real = x.type.all_codes().astype(np.float32) * scale - x.type.zero_point * scale
            return lookup(np.asarray(saturate(round_away(real) + out.zero_point, out)), x)
        if x.type.scales.ndim and out.scales.ndim:
            return x.codes
        raise Unsupported(f"an operand is {x.type} but the result {out}; they must be equal.")

    return concatenation(*map(converted, xs), axis=axis)


def _library(xs: Sequence[Array]) -> Any:
    """NumPy folds constants without compiling anything."""
    return np if all(isinstance(x, np.ndarray) for x in xs) else jnp
