"""Ops that only move elements. Some have no attribute for their shape, only the result's type."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.stablehlo.regions import Runtime
from lowerings.types import Array, Codes, Opaque, TensorType

MAX_SIZES = 32


@rule("stablehlo.reshape", moves=True)
def reshape(x: Codes, *, out: TensorType) -> Array:
    return x.reshape(declared_shape(out, {_first_dynamic(out): -1}))


@rule("stablehlo.broadcast_in_dim")
def broadcast_in_dim(
    x: Codes, *, out: TensorType, broadcast_dimensions: Sequence[int] = ()
) -> Array:
    shape = declared_shape(out, dict(zip(broadcast_dimensions, x.shape, strict=True)))
    return spread(x, shape, broadcast_dimensions)


@rule("stablehlo.broadcast_in_dim", moves=True)
def broadcast_sizes(
    x: Codes, *, out: TensorType, broadcast_dimensions: Sequence[int] = ()
) -> Array:
    """Declines a result too large to be a shape: a size that fills it is better off as a number."""
    if out.shape is None or None in out.shape or math.prod(declared_shape(out)) > MAX_SIZES:
        return NotImplemented
    return broadcast_in_dim(x, out=out, broadcast_dimensions=broadcast_dimensions)


@rule("stablehlo.broadcast")
def broadcast(x: Array, *, broadcast_sizes: Sequence[int]) -> Array:
    return lax.broadcast(x, broadcast_sizes)


@rule("stablehlo.reverse", moves=True)
def reverse(x: Codes, *, dimensions: Sequence[int]) -> Array:
    return np.flip(x, tuple(dimensions)) if isinstance(x, np.ndarray) else lax.rev(x, dimensions)


@rule("stablehlo.iota")
def iota(*, out: TensorType, iota_dimension: int = 0) -> Array:
    return lax.broadcasted_iota(out.dtype, declared_shape(out), iota_dimension)


@rule("stablehlo.transpose", moves=True)
def transpose(x: Codes, *, permutation: Sequence[int] = ()) -> Array:
    return lax.transpose(x, permutation)


@rule("stablehlo.concatenate", moves=True)
def concatenate(*parts: Codes, dimension: int = 0) -> Array:
    known = all(isinstance(x, np.ndarray) for x in parts)
    return np.concatenate(parts, dimension) if known else lax.concatenate(parts, dimension)


@rule("stablehlo.slice", moves=True)
def slice_(
    x: Codes,
    *,
    start_indices: Sequence[int] = (),
    limit_indices: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Array:
    return lax.slice(x, start_indices, limit_indices, strides or None)


@rule("stablehlo.dynamic_slice")
def dynamic_slice(x: Codes, *starts: Array, slice_sizes: Sequence[int] = ()) -> Array:
    return lax.dynamic_slice(x, _scalars(starts), slice_sizes, allow_negative_indices=False)


@rule("stablehlo.dynamic_update_slice")
def dynamic_update_slice(x: Codes, update: Codes, *starts: Array) -> Array:
    return lax.dynamic_update_slice(x, update, _scalars(starts), allow_negative_indices=False)


@rule("stablehlo.pad")
def pad(
    x: Codes,
    value: Codes,
    *,
    runtime: Runtime = "litert",
    edge_padding_low: Sequence[int] = (),
    edge_padding_high: Sequence[int] = (),
    interior_padding: Sequence[int] = (),
) -> Array:
    """If one axis comes out empty, LiteRT makes every axis empty."""
    widths = list(zip(edge_padding_low, edge_padding_high, interior_padding, strict=True))
    for n, (low, high, gap) in zip(x.shape, widths, strict=True):
        if runtime == "litert" and isinstance(n, int) and n + max(n - 1, 0) * gap + low + high <= 0:
            return jnp.zeros((0,) * x.ndim, x.dtype)
    return lax.pad(x, value.reshape(()), widths)


@rule("stablehlo.optimization_barrier", "tf.XlaOptimizationBarrier")
def optimization_barrier(*xs: Opaque) -> list[Any]:
    """What is known stays known."""
    held = lax.optimization_barrier([x if isinstance(x, jax.Array) else None for x in xs])
    return [x if y is None else y for x, y in zip(xs, held, strict=True)]


def spread(x: Array, shape: Sequence[Any], axes: Sequence[int]) -> Array:
    """Broadcast to `shape`, where `x` has these axes, in any order."""
    x = x.transpose(np.argsort(axes).tolist())
    if (
        isinstance(x, np.ndarray)
        and all(isinstance(n, int) for n in shape)
        and math.prod(shape) <= MAX_SIZES
    ):
        return np.broadcast_to(
            np.expand_dims(x, tuple(k for k in range(len(shape)) if k not in axes)), shape
        )
    return lax.broadcast_in_dim(x, shape, sorted(axes))


def declared_shape(type: TensorType, inferred: dict[Any, Any] | None = None) -> list[Any]:
    """The type's shape, with sizes from `inferred`, by axis, where it is dynamic."""
    sizes = [(inferred or {}).get(k) if n is None else n for k, n in enumerate(type.shape or ())]
    if type.shape is None or any(n is None for n in sizes):
        raise Unsupported(f"only its result's type, {type}, gives its shape, and that is dynamic.")
    return sizes


def _first_dynamic(type: TensorType) -> int | None:
    return next((k for k, n in enumerate(type.shape or ()) if n is None), None)


def _scalars(starts: Sequence[Array]) -> list[Array]:
    return [start.reshape(()) for start in starts]
