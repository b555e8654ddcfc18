"""The counter-based generators of Salmon et al. (2011), and the streams that they make."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Ref
from lowerings.types import Array

_PHILOX_MULTIPLIERS = np.array([0xD2511F53, 0xCD9E8D57], np.uint64)
_PHILOX_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)
_THREEFRY_PARITY = np.uint32(0x1BD11BDA)
_THREEFRY_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


class Stream(NamedTuple):
    """Philox's blocks of four words from a 128-bit counter on. All three are uint64 scalars."""

    key: Array
    low: Array
    high: Array

    def skip(self, blocks: Any) -> Stream:
        low = jnp.asarray(blocks, np.uint64) + self.low
        return Stream(self.key, low, self.high + (low < self.low).astype(np.uint64))

    def at(self, offsets: Array) -> Array:
        """uint32 [..., 4]: the blocks that lie this far on."""
        return _blocks(self, offsets)

    def first(self, count: Any) -> Array:
        """The first `count` words."""
        return self.at(lax.iota(np.uint64, (count + 3) // 4)).ravel()[:count]


def reserve(ctx: Context, draws: Ref, blocks: Any, seed: int, seed2: int) -> Stream:
    """The stream of a node that counts its `draws`. The call after starts `blocks` further on.

    Where both seeds are 0 the runtimes seed themselves from the system. Here the variable's name is
    the seed: it differs from other nodes and from call to call, but repeats after a reset.
    """
    if seed == seed2 == 0:
        seed, seed2 = zlib.crc32(draws.name.encode()), ctx.target.seed
    first = ctx.read(draws)
    ctx.write(draws, first + jnp.asarray(blocks, np.uint64))
    return Stream(np.array(seed % 2**64, np.uint64), first, np.array(seed2 % 2**64, np.uint64))


def words(x: Array) -> tuple[Array, Array]:
    """The low and the high half of uint64."""
    return jnp.asarray(x).astype(np.uint32), (jnp.asarray(x) >> 32).astype(np.uint32)


def joined(low: Array, high: Array) -> Array:
    return low.astype(np.uint64) | high.astype(np.uint64) << 32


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


@jax.jit
def _blocks(stream: Stream, offsets: Array) -> Array:
    key, low, high = stream.skip(offsets)
    return jnp.stack(philox(words(key), (*words(low), *words(high))), -1)
