"""Random bits, in the order of LiteRT's kernel, which is not that of XLA's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.errors import Unsupported
from lowerings.random_bits import philox, threefry, words
from lowerings.registry import rule
from lowerings.stablehlo.movement import declared_shape
from lowerings.types import Array, TensorType


@rule("stablehlo.rng_bit_generator")
def rng_bit_generator(
    state: Array,
    *,
    outs: Sequence[TensorType],
    algorithm: Literal["DEFAULT", "PHILOX", "THREEFRY"] = "DEFAULT",
) -> list[Array]:
    """The state is a key, a counter and, for Philox, an upper counter that never advances."""
    lengths = (2,) if algorithm == "THREEFRY" else (2, 3)
    if state.dtype != np.uint64 or state.ndim != 1 or state.shape[0] not in lengths:
        raise Unsupported(f"the state must be {' or '.join(map(str, lengths))} uint64 values.")
    dtype, shape = outs[-1].dtype, declared_shape(outs[-1])
    if dtype.kind not in "iu" or dtype.itemsize < 4:
        raise Unsupported(f"it gives 32- or 64-bit integers, not {dtype}.")
    count = math.prod(shape) * dtype.itemsize // 4
    blocks = -(-count // (2 if algorithm == "THREEFRY" else 4))
    key, counters = words(state[0]), words(state[1] + lax.iota(np.uint64, blocks))
    if algorithm == "THREEFRY":
        block = threefry(key, counters)
    else:
        block = philox(key, (*counters, *words(state[2 % state.shape[0]])))
    bits = jnp.stack(block, -1).ravel()[:count]
    bits = bits.reshape(*shape, 2) if dtype.itemsize == 8 else bits.reshape(shape)
    advanced = jnp.asarray(state).at[1].add(np.uint64(blocks))
    return [advanced, lax.bitcast_convert_type(bits, dtype)]
