"""Arithmetic on shapes, axes and flat indices."""

from __future__ import annotations

import itertools

import numpy as np
from jax.export import is_symbolic_dim
from numpy.lib.array_utils import normalize_axis_index

from lowerings import shaping
from lowerings.context import Context
from lowerings.errors import NeedsValue, Unsupported
from lowerings.host import library
from lowerings.registry import rule
from lowerings.slicing import equal
from lowerings.types import Array, Codes, Static, TensorType, dimensions

rule("tf.BroadcastArgs", symbolic=shaping.broadcast_dimensions)(shaping.broadcast_args)


@rule("tf.BroadcastGradientArgs")
def broadcast_gradient_args(a: Static, b: Static, *, out: TensorType, ctx: Context) -> list[Array]:
    """The axes of size 1, or none if the shapes are equal.

    A symbolic size is never listed: summing over it when it is 1 would change nothing.
    """
    if a.tolist() == b.tolist():
        return [np.zeros(0, out.dtype)] * 2
    shapes = [[1] * (max(a.size, b.size) - shape.size) + shape.tolist() for shape in (a, b)]
    for m, n in zip(*shapes, strict=True):
        fit = m == n or 1 in (m, n)
        if not fit and (is_symbolic_dim(m) or is_symbolic_dim(n)):
            raise NeedsValue("its results depend on whether a dynamic dimension is 1.")
        ctx.require(fit, "the shapes do not broadcast.")
    return [np.flatnonzero([size == 1 for size in shape]).astype(out.dtype) for shape in shapes]


@rule("tf.ConcatOffset")
def concat_offset(axis: Static, *shapes: Static, out: TensorType, ctx: Context) -> list[Array]:
    rank = shapes[0].size
    along = normalize_axis_index(axis.item(), rank)
    for shape in shapes:
        for k, (m, n) in enumerate(zip(shapes[0].tolist(), shape.tolist(), strict=True)):
            ctx.require(k == along or equal(m, n), f"the shapes differ along axis {k}.")
    starts = itertools.accumulate((shape.item(along) for shape in shapes[:-1]), initial=0)
    return [dimensions([at if k == along else 0 for k in range(rank)], out.dtype) for at in starts]


@rule("tf.InvertPermutation")
def invert_permutation(x: Array, *, ctx: Context) -> Array:
    if x.ndim != 1:
        raise Unsupported(f"the input must be a vector, but is {list(x.shape)}.")
    xp = library(x)
    order = xp.argsort(x).astype(np.int32)
    ctx.require(xp.take(x, order) == xp.arange(x.size), "the input is not a permutation.")
    return order.astype(x.dtype)


@rule("tf.UnravelIndex")
def unravel_index(indices: Array, dims: Array, *, ctx: Context) -> Array:
    if dims.ndim != 1 or indices.ndim > 1:
        raise Unsupported("`dims` must be a vector, and `indices` a vector or a scalar.")
    xp, found = library(indices, dims), []
    ctx.require(dims > 0, "`dims` must be positive.")
    for size in xp.maximum(dims, 1)[::-1]:
        indices, coordinate = xp.divmod(indices, size)
        found.append(coordinate)
    ctx.require(indices == 0, "an index is out of range.")
    return xp.stack(found[::-1])


@rule("tf.DataFormatDimMap")
def data_format_dim_map(x: Array, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Array:
    places = _places(src_format, dst_format).astype(x.dtype)
    return library(x).take(places, (x % len(places)).astype(np.int32))


@rule("tf.DataFormatVecPermute", moves=True)
def data_format_vec_permute(
    x: Codes, *, src_format: str = "NHWC", dst_format: str = "NCHW"
) -> Array:
    """The rows may be those of the spatial axes alone."""
    formats = [dst_format, src_format]
    if x.shape[0] == len(src_format) - 2:
        formats = ["".join(axis for axis in axes if axis in "DHW") for axes in formats]
    if len(places := _places(*formats)) != x.shape[0]:
        raise Unsupported(f"the shape {list(x.shape)} does not fit the format {src_format!r}.")
    return x[places]


def _places(axes: str, within: str) -> np.ndarray:
    if sorted(axes) != sorted(set(within)) or len(axes) != len(within):
        raise Unsupported(f"{axes!r} and {within!r} must be two orders of the same letters.")
    return np.array([within.index(axis) for axis in axes], np.int32)
