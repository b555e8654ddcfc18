"""The Philox 4x32-10 generator, and the ways in which TensorFlow makes floats of its bits."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.types import Array

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def blocks(seed: int, stream: int, first: Array, count: Any) -> Array:
    """uint32 [count, 4]: the blocks of a stream, from number `first` on."""
    low, high = _halves(first + lax.iota(np.uint64, count))
    words = [low, high, *(jnp.full_like(low, stream >> k & 0xFFFFFFFF) for k in (0, 32))]
    for round in range(10):
        steps = zip((seed, seed >> 32), _KEY_STEPS, strict=True)
        key = [np.uint32((part + round * step) & 0xFFFFFFFF) for part, step in steps]
        low0, high0 = _halves(words[0].astype(np.uint64) * _MULTIPLIERS[0])
        low1, high1 = _halves(words[2].astype(np.uint64) * _MULTIPLIERS[1])
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0]
    return jnp.stack(words, 1)


def uniform(words: Array) -> Array:
    """float32 in [0, 1), from the low 23 bits of each word."""
    return (words & 0x7FFFFF).astype(np.float32) * 2.0**-23


def uniform_double(words: Array) -> Array:
    """float64 in [0, 1), from the low 52 bits of each pair of words, the high word first."""
    high, low = words[..., 0::2] & 0xFFFFF, words[..., 1::2]
    return high.astype(np.float64) * 2.0**-20 + low.astype(np.float64) * 2.0**-52


def normal(words: Array) -> Array:
    """float32 by the Box-Muller transform of each pair of words."""
    radius = jnp.sqrt(-2 * jnp.log(jnp.maximum(uniform(words[..., 0::2]), 1e-7)))
    angle = uniform(words[..., 1::2]) * (2 * np.pi)
    return jnp.stack([radius * jnp.sin(angle), radius * jnp.cos(angle)], -1).reshape(words.shape)


def _halves(x: Array) -> tuple[Array, Array]:
    return x.astype(np.uint32), (x >> 32).astype(np.uint32)
