"""Ops that put elements round or between those of a tensor."""

from __future__ import annotations

import numpy as np
from jax import lax

from lowerings import padding
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.types import Array, Codes, Static, TensorType

rule("tfl.mirror_pad", moves=True)(padding.mirror_pad)


def zero_code(out: TensorType) -> Array:
    """A quantized tensor is padded with the code for zero."""
    quantization = out.quantization
    zero = quantization.zero_point if quantization and not quantization.scales.ndim else 0
    return np.asarray(zero, out.dtype)


@rule("tfl.pad", "tfl.padv2", symbolic=padding.pad_dimensions)
def pad(x: Codes, paddings: Static, value: Codes | None, *, out: TensorType) -> Array:
    return padding.pad(x, padding.margins(x, paddings), zero_code(out) if value is None else value)


@rule("tfl.dilate", moves=True)
def dilate(x: Codes, dilations: Static, value: Codes) -> Array:
    if dilations.shape != (x.ndim,) or any(factor < 1 for factor in dilations.flat):
        raise Unsupported(f"it needs {x.ndim} positive dilations, but has {dilations.tolist()}.")
    return lax.pad(x, value.reshape(()), [(0, 0, factor - 1) for factor in dilations.tolist()])
