"""Ops that only rearrange elements. Quantized ones copy codes, as LiteRT does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.errors import Unsupported
from lowerings.exact import lookup, round_away
from lowerings.registry import rule
from lowerings.tfl.fused import saturate
from lowerings.types import Array, Codes, QArray, QType, Static, TensorType


@rule("tfl.reshape", moves=True)
def reshape(x: Codes, shape: Static | None, *, new_shape: Sequence[int] = ()) -> Array:
    """Only a vector overrules the attribute, in which old files spell a scalar as [0]."""
    if shape is not None and shape.ndim == 1:
        return x.reshape(shape.tolist())
    return x.reshape(() if list(new_shape) == [0] else new_shape)


@rule("tfl.pad", "tfl.padv2")
def pad(x: Codes, paddings: Static, value: Codes | None, *, out: TensorType) -> Array:
    """Without a value, the padding is the code for zero."""
    if paddings.shape != (x.ndim, 2) or any(
        isinstance(p, np.integer) and p < 0 for p in paddings.flat
    ):
        raise Unsupported(f"paddings must be {x.ndim} pairs of sizes, but are {paddings.tolist()}.")
    if value is None:
        value = np.asarray(out.quantization.zero_point if out.quantization else 0, x.dtype)
    return lax.pad(x, value.reshape(()), [(low, high, 0) for low, high in paddings.tolist()])


@rule("tfl.concatenation", moves=True)
def concatenation(
    *xs: Codes, axis: int, fused_activation_function: Literal["NONE"] = "NONE"
) -> Array:
    """Scalars count as vectors of one."""
    return jnp.concatenate([x.reshape(1) if x.ndim == 0 else x for x in xs], axis)


@rule("tfl.concatenation")
def concatenation_quantized(
    *xs: QArray, out: QType, axis: int, fused_activation_function: Literal["NONE"] = "NONE"
) -> Array:
    """Only the uint8 kernel converts between scales, and it does so in float32."""

    def converted(x: QArray) -> Array:
        if x.type == out or out.storage not in (np.int8, np.uint8):
            return x.codes
        if out.storage == np.int8:
            raise Unsupported(f"an operand is {x.type} but the result {out}; they must be equal.")
        scale = np.float32(x.type.scale) * (1 / np.float32(out.scale))
        real = x.type.all_codes().astype(np.float32) * scale - x.type.zero_point * scale
        return lookup(np.asarray(saturate(round_away(real) + out.zero_point, out)), x)

    return concatenation(*map(converted, xs), axis=axis)
