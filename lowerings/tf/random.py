"""Random ops whose kernels keep a generator. Here each node has a variable that counts its draws.

With seeds, consecutive calls give what they give in a fresh TensorFlow session.
"""

from __future__ import annotations

import math
from typing import Any

from lowerings import rejection_sampling, sampling
from lowerings.context import Context, Ref
from lowerings.errors import Unsupported
from lowerings.random_bits import Stream, reserve
from lowerings.registry import rule
from lowerings.slicing import sizes_from
from lowerings.types import Array, Static, TensorType

SAMPLERS = {
    "tf.RandomUniform": sampling.uniform,
    "tf.RandomStandardNormal": sampling.normal,
    "tf.TruncatedNormal": sampling.truncated_normal,
}


def _register(op: str, sampler: sampling.Sampler) -> None:
    @rule(op)
    def random(
        shape: Static, draws: Ref, *, ctx: Context, out: TensorType, seed: int = 0, seed2: int = 0
    ) -> Array:
        sizes = shape_from(shape)
        return sampling.fill(sampler, _reserve(ctx, draws, sizes, seed, seed2), sizes, out.dtype)


for _op, _sampler in SAMPLERS.items():
    _register(_op, _sampler)


@rule("tf.RandomUniformInt")
def uniform_int(
    shape: Static,
    minval: Array,
    maxval: Array,
    draws: Ref,
    *,
    ctx: Context,
    seed: int = 0,
    seed2: int = 0,
) -> Array:
    sizes = shape_from(shape)
    sampler = integer_sampler(ctx, minval, maxval, sizes)
    return sampling.fill(sampler, _reserve(ctx, draws, sizes, seed, seed2), sizes, minval.dtype)


@rule("tf.Multinomial")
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
    samples = sample_count(num_samples)
    stream = reserve(ctx, draws, sampling.multinomial_blocks(logits, samples), seed, seed2)
    return sampling.multinomial(stream, logits, samples).astype(out.dtype)


@rule("tf.RandomShuffle")
def shuffle(x: Array, draws: Ref, *, ctx: Context, seed: int = 0, seed2: int = 0) -> Array:
    blocks = (x.shape[0] + 2) // 4 if x.ndim and 0 not in x.shape else 0
    return sampling.shuffled(reserve(ctx, draws, blocks, seed, seed2), x)


@rule("tf.RandomGamma")
def gamma(
    shape: Static, alpha: Array, draws: Ref, *, ctx: Context, seed: int = 0, seed2: int = 0
) -> Array:
    outer = shape_from(shape)
    stream = _reserve(ctx, draws, [*outer, *alpha.shape], seed, seed2)
    return rejection_sampling.gamma(stream, alpha, outer)


@rule("tf.ParameterizedTruncatedNormal")
def parameterized_truncated_normal(
    shape: Static,
    means: Array,
    stdevs: Array,
    minvals: Array,
    maxvals: Array,
    draws: Ref,
    *,
    ctx: Context,
    seed: int = 0,
    seed2: int = 0,
) -> Array:
    """A parameter is one number, or one for each index along the first axis."""
    sizes, parameters = shape_from(shape), (means, stdevs, minvals, maxvals)
    if not sizes or any(x.shape not in ((), (1,), (sizes[0],)) for x in parameters):
        raise Unsupported(f"each parameter must be one number, or one for each row of {sizes}.")
    columns = (x.reshape(x.size, *[1] * (len(sizes) - 1)) for x in parameters)
    stream = _reserve(ctx, draws, sizes, seed, seed2)
    return rejection_sampling.normal_within(ctx, stream, sizes, *columns)


def shape_from(shape: Static) -> list[Any]:
    if shape.ndim != 1:
        raise Unsupported(f"`shape` must be a vector, but is {shape.tolist()}.")
    return sizes_from(shape, "shape")


def sample_count(num_samples: Static) -> Any:
    if num_samples.ndim:
        raise Unsupported(f"`num_samples` must be a scalar, but is {num_samples.tolist()}.")
    return sizes_from(num_samples, "num_samples")


def integer_sampler(
    ctx: Context, minval: Array, maxval: Array, shape: list[Any]
) -> sampling.Sampler:
    if minval.ndim or maxval.ndim:
        raise Unsupported("`minval` and `maxval` must be scalars.")
    if 0 not in shape:
        ctx.require(minval < maxval, "`minval` must be less than `maxval`.")
    return sampling.integer_within(minval, maxval)


def _reserve(ctx: Context, draws: Ref, shape: list[Any], *seeds: int) -> Stream:
    return reserve(ctx, draws, math.prod(shape) * sampling.BLOCKS_PER_SAMPLE, *seeds)
