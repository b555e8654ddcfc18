"""Random numbers. Each node has a variable that counts the blocks of four words it has drawn.

Where both seeds are 0 LiteRT seeds itself from the system. Here such a node takes its seed from
the variable's name: it differs from other nodes and from call to call, but repeats after a reset.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lowerings import philox
from lowerings.context import Context, Ref
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.types import Array, Static, TensorType


@rule("tfl.random_uniform")
def random_uniform(
    shape: Static, draws: Ref, *, ctx: Context, seed: int = 0, seed2: int = 0
) -> Array:
    return _sample(philox.uniform, shape.tolist(), draws, ctx, seed, seed2)


@rule("tfl.random_standard_normal")
def random_standard_normal(
    shape: Static, draws: Ref, *, ctx: Context, seed: int = 0, seed2: int = 0
) -> Array:
    return _sample(philox.normal, shape.tolist(), draws, ctx, seed, seed2)


@rule("tfl.multinomial")
def multinomial(
    logits: Array,
    num_samples: Static,
    draws: Ref,
    *,
    ctx: Context,
    out: TensorType,
    seed: int = 0,
    seed2: int = 0,
) -> Array:
    """A logit that is not finite is never drawn; a row of them gives the number of classes."""
    if logits.ndim != 2 or logits.shape[1] == 0:
        raise Unsupported(f"the logits must be [batch, classes], but are {list(logits.shape)}.")
    batch, samples = logits.shape[0], num_samples.item()
    reserved = batch * ((samples + 3) // 4) * 2048
    words = _draw((batch * samples + 1) // 2, reserved, draws, ctx, seed, seed2)
    fractions = philox.uniform_double(words).ravel()[: batch * samples].reshape(batch, samples)
    finite = jnp.isfinite(logits)
    highest = jnp.max(jnp.where(finite, logits, -np.inf), 1, keepdims=True)
    weights = jnp.where(finite, jnp.exp(logits.astype(np.float64) - highest), 0)
    totals = jnp.cumsum(weights, 1)
    search = jax.vmap(lambda row, wanted: jnp.searchsorted(row, wanted, side="right"))
    return search(totals, fractions * totals[:, -1:]).astype(out.dtype)


def _sample(
    convert: Callable[[Array], Array], shape: list[Any], draws: Ref, ctx: Context, *seeds: int
) -> Array:
    size = math.prod(shape)
    count = (size + 3) // 4
    return convert(_draw(count, count, draws, ctx, *seeds)).ravel()[:size].reshape(shape)


def _draw(count: Any, reserved: Any, draws: Ref, ctx: Context, *seeds: int) -> Array:
    """The next `count` blocks. The call after starts `reserved` blocks on."""
    seed, stream = np.array(seeds).astype(np.int32).tolist()  # LiteRT keeps only the low halves.
    if seed == stream == 0:
        seed = zlib.crc32(draws.name.encode())
        stream = ctx.target.seed
    first = ctx.read(draws)
    ctx.write(draws, first + jnp.asarray(reserved, np.uint64))
    return philox.blocks(seed, stream, first, count)
