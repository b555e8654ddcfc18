"""Ops that put elements round or between those of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.slicing import Span, at_most, require_sizes, sizes_from, take_span
from lowerings.types import Array, Codes, Static, TensorType


def pad_with_zero(x: Array, pairs: Sequence[Sequence[Any]], out: TensorType) -> Array:
    """A quantized tensor is padded with the code for zero."""
    quantization = out.quantization
    zero = quantization.zero_point if quantization and not quantization.scales.ndim else 0
    return _pad(x, pairs, np.asarray(zero, x.dtype))


def _pad_dimensions(x: np.ndarray, paddings: np.ndarray, value: np.ndarray | None = None) -> Any:
    if any(map(is_symbolic_dim, paddings.flat)):
        return NotImplemented
    return np.pad(x, _pairs(x, paddings), constant_values=0 if value is None else value.item())


@rule("tfl.pad", "tfl.padv2", symbolic=_pad_dimensions)
def pad(x: Codes, paddings: Static, value: Codes | None, *, out: TensorType) -> Array:
    pairs = _pairs(x, paddings)
    return pad_with_zero(x, pairs, out) if value is None else _pad(x, pairs, value)


@rule("tfl.mirror_pad", moves=True)
def mirror_pad(
    x: Codes, paddings: Static, *, mode: Literal["REFLECT", "SYMMETRIC"] = "REFLECT", ctx: Context
) -> Array:
    """REFLECT leaves the border element out of the mirror image; SYMMETRIC repeats it."""
    border = int(mode == "REFLECT")
    for axis, (low, high) in enumerate(_pairs(x, paddings)):
        if low == 0 and high == 0:
            continue
        room = x.shape[axis] - border
        reason = f"axis {axis} can be padded by at most {room}, not by {low} and {high}."
        require_sizes(ctx, at_most(low, room) & at_most(high, room), reason)
        before = take_span(x, axis, Span(low - 1 + border, low, -1))
        after = take_span(x, axis, Span(room - 1, high, -1))
        x = jnp.concatenate([before, x, after], axis)
    return x


@rule("tfl.dilate", moves=True)
def dilate(x: Codes, dilations: Static, value: Codes) -> Array:
    if dilations.shape != (x.ndim,) or any(factor < 1 for factor in dilations.flat):
        raise Unsupported(f"it needs {x.ndim} positive dilations, but has {dilations.tolist()}.")
    return lax.pad(x, value.reshape(()), [(0, 0, factor - 1) for factor in dilations.tolist()])


def _pairs(x: Array, paddings: np.ndarray) -> list[list[Any]]:
    if paddings.shape != (x.ndim, 2):
        raise Unsupported(f"paddings must be {x.ndim} pairs of sizes, but are {paddings.tolist()}.")
    return sizes_from(paddings, "paddings")


def _pad(x: Array, pairs: Sequence[Sequence[Any]], value: Array) -> Array:
    return lax.pad(x, value.reshape(()), [(low, high, 0) for low, high in pairs])
