"""Reading a tensor's shape, giving it another, and repeating it to fill one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import max_dim
from jax.export import is_symbolic_dim
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lowerings.context import Context
from lowerings.errors import NeedsValue, Unsupported
from lowerings.host import library
from lowerings.slicing import Span, equal, sizes_from, take_span
from lowerings.types import Array, Codes, Static, TensorType, dimensions


def shape(x: Codes, *, out: TensorType) -> Array:
    return dimensions(x.shape, out.dtype)


def rank(x: Codes) -> Array:
    return np.array(x.ndim, np.int32)


def reshape(x: Array, sizes: list[Any]) -> Array:
    """Beside a 0, the size -1 is worked out from the sizes that are not 0."""
    sizes_from(np.array([size for size in sizes if size != -1], object), "shape")
    if 0 in sizes and -1 in sizes:
        have, taken = (math.prod(d for d in s if d not in (0, -1)) for s in (x.shape, sizes))
        sizes = [have // taken if size == -1 else size for size in sizes]
    return jnp.reshape(x, sizes) if any(map(is_symbolic_dim, sizes)) else x.reshape(sizes)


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


def expand_dims(x: Codes, axis: Static) -> Array:
    at = normalize_axis_index(axis.item(), x.ndim + 1)
    return x.reshape(*x.shape[:at], 1, *x.shape[at:])


def transpose(x: Codes, permutation: Static) -> Array:
    return x.transpose(normalize_axis_tuple(permutation.tolist(), x.ndim))


def reverse(x: Codes, axes: Static) -> Array:
    return library(x).flip(x, normalize_axis_tuple(axes.tolist(), x.ndim))


def broadcast_to(x: Codes, shape: Static) -> Array:
    return broadcast(x, sizes_from(shape, "shape"))


def fill(dims: Static, value: Codes) -> Array:
    return broadcast(value.reshape(()), sizes_from(dims.ravel(), "dims"))


def broadcast(x: Array, sizes: Sequence[Any]) -> Array:
    return library(x, making=sizes).broadcast_to(x, sizes)


def tile(x: Codes, multiples: Static) -> Array:
    if multiples.size != x.ndim:
        raise Unsupported(f"it needs {x.ndim} multiples, but has {multiples.tolist()}.")
    pairs = list(zip(sizes_from(multiples.ravel(), "multiples"), x.shape, strict=True))
    spread = [size for pair in pairs for size in pair]
    if library(x, making=spread) is np:
        return np.tile(x, spread[::2])
    copies = lax.broadcast_in_dim(x, spread, range(1, 2 * x.ndim, 2))
    return copies.reshape([times * size for times, size in pairs])


def one_hot(indices: Array, depth: np.ndarray, on: Array, off: Array, axis: int) -> Array:
    """An index out of range turns nothing on. The indices' type must be able to hold `depth`."""
    at = normalize_axis_index(axis, indices.ndim + 1)
    sizes = *indices.shape[:at], *sizes_from(depth.reshape(1), "depth"), *indices.shape[at:]
    hot = lax.broadcasted_iota(indices.dtype, sizes, at) == jnp.expand_dims(indices, at)
    return jnp.where(hot, on.reshape(()), off.reshape(()))


def broadcast_args(a: Array, b: Array, *, ctx: Context) -> Array:
    length = max(a.size, b.size)
    xp = library(a, b)
    a, b = (xp.concatenate([np.ones(length - s.size, s.dtype), s]) for s in (a, b))
    ctx.require((a == b) | (a == 1) | (b == 1), "the shapes do not broadcast.")
    return xp.where(a == 1, b, a)


def broadcast_dimensions(a: np.ndarray, b: np.ndarray) -> Any:
    """A symbolic size is never 0, so of two that broadcast the larger is the answer."""
    sizes = []
    for m, n in itertools.zip_longest(a[::-1], b[::-1], fillvalue=1):
        fixed = {size for size in (m, n) if not is_symbolic_dim(size) and size != 1}
        if len(fixed) > 1:
            return NotImplemented
        sizes.append(fixed.pop() if fixed else max_dim(m, n))
    return sizes[::-1]
