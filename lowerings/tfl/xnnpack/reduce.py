"""Quantized reductions. Sums and means end in float32."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from lowerings.context import Context
from lowerings.exact import round_away, rounded
from lowerings.reduction import reduced_axes
from lowerings.registry import rule
from lowerings.tfl.fused import saturate
from lowerings.tfl.xnnpack.delegate import takes_axes, takes_bytes, unmatched
from lowerings.tfl.xnnpack.rounding import encode, product, scale32
from lowerings.types import Array, QArray, QType, Static


@rule("tfl.mean", kernels="xnnpack")
def mean(x: QArray, axes: Static, *, ctx: Context, out: QType, keep_dims: bool = False) -> Array:
    if _takes(x, axes, out, ctx):
        total, count = _sum(x, axes, keep_dims)
        if 0 in x.shape:  # 0 / 0 is NaN, which becomes code 0.
            return total.astype(out.storage)
        return _rescaled(total, count, rounded(1 / count), x.type, out)
    if out.bits == 8 and keep_dims and len(x.shape) == 4 and sorted(axes.flat) == [1, 2]:
        raise unmatched("an 8-bit mean over height and width whose axes are computed")
    return NotImplemented


@rule("tfl.sum", kernels="xnnpack")
def reduce_sum(
    x: QArray, axes: Static, *, ctx: Context, out: QType, keep_dims: bool = False
) -> Array:
    """The builtin kernel too is float32, but it adds the zero point after rounding ties away."""
    taken = _takes(x, axes, out, ctx)
    if x.type.bits > 16 or (0 in x.shape and not taken):
        return NotImplemented
    total, count = _sum(x, axes, keep_dims)
    if taken:
        return _rescaled(total, count, np.float32(1), x.type, out)
    ratio = scale32(x.type) / scale32(out)
    y = round_away(product(total, ratio) + product(count, -x.type.zero_point * ratio))
    return saturate(y + out.zero_point, out)


@rule("tfl.reduce_prod", kernels="xnnpack")
def reduce_prod(x: QArray, axes: Static, *, out: QType, keep_dims: bool = False) -> Array:
    """Where each product has one factor, the builtin kernel copies the codes without a rescale."""
    over = reduced_axes(axes, len(x.shape))
    if x.type.storage != out.storage or any(x.shape[axis] != 1 for axis in over):
        return NotImplemented
    return x.codes if keep_dims else x.codes.squeeze(over)


def _takes(x: QArray, axes: np.ndarray, out: QType, ctx: Context) -> bool:
    return takes_bytes(x.type, out) and takes_axes(ctx, axes, len(x.shape))


def _sum(x: QArray, axes: np.ndarray, keep_dims: bool) -> tuple[Array, Any]:
    """The sum of the bare codes, and how many terms it has as a float32."""
    over = reduced_axes(axes, len(x.shape))
    count = math.prod(x.shape[a] for a in over)
    terms = np.float32(count) if isinstance(count, int) else jnp.asarray(count, np.float32)
    return jnp.sum(x.codes, over, np.int32, keepdims=keep_dims), terms


def _rescaled(total: Array, count: Any, weight: Any, x: QType, out: QType) -> Array:
    """Both zero points are one float32 offset, so the sum is rounded before it is centered."""
    scale = product(weight, scale32(x) / scale32(out))
    offset = np.float32(out.zero_point) - product(product(count, x.zero_point), scale)
    return encode(product(total, scale) + offset, out)
