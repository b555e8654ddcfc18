"""The rotation that AI Edge Quantizer puts before low-bit weights."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from lowerings.errors import Unsupported
from lowerings.flexbuffer import positive, read_map
from lowerings.registry import rule
from lowerings.types import Array


@rule("tfl.custom.aeq.hadamard_rotation")
def hadamard_rotation(x: Array, *, custom_option: bytes) -> Array:
    """Butterflies in LiteRT's order, since a quantizer follows. It ignores the option of signs."""
    size = positive(read_map(custom_option), "hadamard_size")
    if x.dtype != np.float32 or size & (size - 1) or x.shape[-1] % size:
        raise Unsupported("it takes float32 rows whose length is a multiple of a power of two.")
    y = x
    for stage in range(size.bit_length() - 1):
        low, high = jnp.unstack(y.reshape(-1, 2, 1 << stage), axis=1)
        y = jnp.stack([low + high, low - high], 1)
    return y.reshape(x.shape) * np.float32(1 / np.sqrt(size))
