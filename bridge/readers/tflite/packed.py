"""Integers narrower than a byte, which the file packs lowest bits first, with no row padding."""

from __future__ import annotations

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from jax import lax

from lowerings.types import Array

MAX_UNPACKED_ON_HOST = 1 << 16
"""Larger tensors stay packed in the compiled program, which unpacks them as it uses them."""


@dataclass(frozen=True, eq=False)
class Packed:
    raw: np.ndarray
    dtype: np.dtype
    shape: tuple[int, ...]

    def load(self) -> Array:
        size = math.prod(self.shape)
        if size <= MAX_UNPACKED_ON_HOST:
            return self.on_host()
        # Without the barrier, XLA would fold the unpacking into a wider constant.
        codes = lax.bitcast_convert_type(lax.optimization_barrier(self.raw), self.dtype)
        return codes.reshape(-1)[:size].reshape(self.shape)

    def on_host(self) -> np.ndarray:
        bits = bits_of(self.dtype)
        fields = (self.raw[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)
        return fields.ravel()[: math.prod(self.shape)].view(self.dtype).reshape(self.shape)


def bits_of(dtype: np.dtype) -> int:
    return ml_dtypes.iinfo(dtype).bits if "int" in dtype.name else 8 * dtype.itemsize
