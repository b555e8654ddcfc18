"""What the quantized convolutions and matrix products share: types, scales and rounding."""

from __future__ import annotations

import numpy as np
from ml_dtypes import int2, int4

from lowerings.errors import Unsupported
from lowerings.fixed_point import INT32_MAX, Multiplier
from lowerings.products import per_channel
from lowerings.tfl.fused import Activation, requantize, saturate
from lowerings.tfl.hybrid import channel_scales
from lowerings.types import Array, QArray, QType, require_storage


def output_scales(x: QType, w: QArray, axis: int, out: QType) -> np.ndarray:
    """The float64 factor from sums to output codes: one, or one for each channel along `axis`."""
    return x.scale * channel_scales(w, axis).astype(np.float64) / out.scale


def require_operands(x: QType, w: QType, wide_weights: bool = False) -> None:
    """Refuse types that LiteRT rejects, or whose bytes it would read as another type's."""
    require_storage(x, np.int8, np.uint8, np.int16)
    signed = [np.int8, int4, int2, *[np.int16] * (wide_weights and x.storage == np.int16)]
    if w.storage not in ([np.uint8] if x.storage == np.uint8 else signed):
        raise Unsupported(f"an input of {x.storage.name} cannot take weights of {w.storage.name}.")


def requantize_sums(
    sums: Array, real: np.ndarray, out: QType, activation: Activation, bound: int
) -> Array:
    """Fixed point. int32 sums round twice; int64 sums round once, with a 16-bit multiplier."""
    if sums.dtype == np.int32:
        return requantize(sums, real, out, activation, min(bound, INT32_MAX))
    m = Multiplier.of(real)
    if (m.exponent > 14).any():
        raise Unsupported("the output's scale is too small for the scales of the operands.")
    mantissa = np.minimum((m.mantissa.astype(np.int64) + 2**15) >> 16, 2**15 - 1)
    shift = per_channel(np.asarray(15 - m.exponent, np.int64), sums)
    scaled = (sums * per_channel(np.asarray(mantissa), sums) + (1 << (shift - 1))) >> shift
    return saturate(scaled.astype(np.int32) + np.int32(out.zero_point), out, activation)
