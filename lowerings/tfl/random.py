"""Random numbers. Each node has a variable that counts the blocks of four words it has drawn."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lowerings import sampling
from lowerings.context import Context, Ref
from lowerings.random_bits import Stream, reserve
from lowerings.registry import rule
from lowerings.types import Array, Static, TensorType


@rule("tfl.random_uniform")
def random_uniform(
    shape: Static, draws: Ref, *, ctx: Context, seed: int = 0, seed2: int = 0
) -> Array:
    return _sample(sampling.uniform, shape.tolist(), draws, ctx, seed, seed2)


@rule("tfl.random_standard_normal")
def random_standard_normal(
    shape: Static, draws: Ref, *, ctx: Context, seed: int = 0, seed2: int = 0
) -> Array:
    return _sample(sampling.normal, shape.tolist(), draws, ctx, seed, seed2)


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
    samples = num_samples.item()
    stream = _reserve(ctx, draws, sampling.multinomial_blocks(logits, samples), seed, seed2)
    return sampling.multinomial(stream, logits, samples).astype(out.dtype)


def _sample(
    sampler: sampling.Sampler, shape: list[Any], draws: Ref, ctx: Context, *seeds: int
) -> Array:
    stream = _reserve(ctx, draws, (math.prod(shape) + 3) // 4, *seeds)
    return sampling.fill(sampler, stream, shape, np.dtype(np.float32))


def _reserve(ctx: Context, draws: Ref, blocks: Any, *seeds: int) -> Stream:
    """LiteRT keeps only the low halves of the seeds."""
    return reserve(ctx, draws, blocks, *np.array(seeds).astype(np.int32).tolist())
