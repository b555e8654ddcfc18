"""The counter-based generators of Salmon et al. (2011), on tuples of uint32 arrays."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from lowerings.types import Array

_PHILOX_MULTIPLIERS = np.array([0xD2511F53, 0xCD9E8D57], np.uint64)
_PHILOX_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)
_THREEFRY_PARITY = np.uint32(0x1BD11BDA)
_THREEFRY_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def words(x: Array) -> tuple[Array, Array]:
    """The low and the high half of uint64."""
    return jnp.asarray(x).astype(np.uint32), (jnp.asarray(x) >> 32).astype(np.uint32)


def philox(key: Sequence[Array], counter: Sequence[Array]) -> tuple[Array, ...]:
    """Philox-4x32-10."""
    a, b, c, d = counter
    for _ in range(10):
        low_a, high_a = words(a.astype(np.uint64) * _PHILOX_MULTIPLIERS[0])
        low_c, high_c = words(c.astype(np.uint64) * _PHILOX_MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ key[0], low_c, high_a ^ d ^ key[1], low_a
        key = [half + step for half, step in zip(key, _PHILOX_KEY_STEPS, strict=True)]
    return a, b, c, d


def threefry(key: Sequence[Array], counter: Sequence[Array]) -> tuple[Array, ...]:
    """Threefry-2x32-20."""
    keys = [*key, key[0] ^ key[1] ^ _THREEFRY_PARITY]
    a, b = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, 6):
        for bits in _THREEFRY_ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = (b << bits | b >> (32 - bits)) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + np.uint32(group)
    return a, b
