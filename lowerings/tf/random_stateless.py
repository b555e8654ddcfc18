"""Random ops that are functions of a seed, or of a key and a counter."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from lowerings import rejection_sampling, sampling
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.random_bits import Stream, joined
from lowerings.registry import rule
from lowerings.tf.random import integer_sampler, sample_count, shape_from
from lowerings.types import Array, Static, TensorType

PHILOX, AUTO_SELECT = 1, 3
SAMPLERS = {
    "tf.StatelessRandomUniform": sampling.uniform,
    "tf.StatelessRandomNormal": sampling.normal,
    "tf.StatelessTruncatedNormal": sampling.truncated_normal,
    "tf.StatelessRandomUniformFullInt": sampling.any_integer,
}
_SCRAMBLING_KEY = np.array(0x02461E29_3EC8F720, np.uint64)


def _register(op: str, sampler: sampling.Sampler) -> None:
    @rule(op)
    def from_seed(shape: Static, seed: Array, *, out: TensorType) -> Array:
        return sampling.fill(sampler, _seeded(seed), shape_from(shape), out.dtype)

    @rule(f"{op}V2")
    def from_key(
        shape: Static, key: Array, counter: Array, alg: Array, *, ctx: Context, out: TensorType
    ) -> Array:
        return sampling.fill(sampler, _keyed(ctx, key, counter, alg), shape_from(shape), out.dtype)


for _op, _sampler in SAMPLERS.items():
    _register(_op, _sampler)


@rule("tf.StatelessRandomUniformInt")
def uniform_int(shape: Static, seed: Array, minval: Array, maxval: Array, *, ctx: Context) -> Array:
    sizes = shape_from(shape)
    sampler = integer_sampler(ctx, minval, maxval, sizes)
    return sampling.fill(sampler, _seeded(seed), sizes, minval.dtype)


@rule("tf.StatelessRandomUniformIntV2")
def uniform_int_from_key(
    shape: Static,
    key: Array,
    counter: Array,
    alg: Array,
    minval: Array,
    maxval: Array,
    *,
    ctx: Context,
) -> Array:
    sizes = shape_from(shape)
    sampler = integer_sampler(ctx, minval, maxval, sizes)
    return sampling.fill(sampler, _keyed(ctx, key, counter, alg), sizes, minval.dtype)


@rule("tf.StatelessMultinomial")
def multinomial(logits: Array, num_samples: Static, seed: Array, *, out: TensorType) -> Array:
    return sampling.multinomial(_seeded(seed), logits, sample_count(num_samples)).astype(out.dtype)


@rule("tf.StatelessShuffle")
def shuffle(x: Array, key: Array, counter: Array, alg: Array, *, ctx: Context) -> Array:
    return sampling.shuffled(_keyed(ctx, key, counter, alg), x)


@rule("tf.StatelessRandomGammaV2")
def gamma(shape: Static, seed: Array, alpha: Array) -> Array:
    return _gamma(_seeded(seed), shape_from(shape), alpha)


@rule("tf.StatelessRandomGammaV3")
def gamma_from_key(
    shape: Static, key: Array, counter: Array, alg: Array, alpha: Array, *, ctx: Context
) -> Array:
    return _gamma(_keyed(ctx, key, counter, alg), shape_from(shape), alpha)


@rule("tf.StatelessParameterizedTruncatedNormal")
def parameterized_truncated_normal(
    shape: Static,
    seed: Array,
    means: Array,
    stddevs: Array,
    minvals: Array,
    maxvals: Array,
    *,
    ctx: Context,
) -> Array:
    parameters = means, stddevs, minvals, maxvals
    return rejection_sampling.normal_within(ctx, _seeded(seed), shape_from(shape), *parameters)


@rule("tf.StatelessRandomGetAlg")
def get_algorithm() -> Array:
    return np.array(PHILOX, np.int32)


@rule("tf.StatelessRandomGetKeyCounter")
def get_key_counter(seed: Array) -> list[Array]:
    key, low, high = _seeded(seed)
    return [key[None], jnp.stack([low, high])]


@rule("tf.StatelessRandomGetKeyCounterAlg")
def get_key_counter_algorithm(seed: Array) -> list[Array]:
    return [*get_key_counter(seed), get_algorithm()]


def require_philox(ctx: Context, algorithm: Array) -> None:
    """TensorFlow's CPU kernels have no other."""
    known = (algorithm == PHILOX) | (algorithm == AUTO_SELECT)
    reason = "the algorithm must be Philox. Export the model with alg='philox'."
    if isinstance(algorithm, np.ndarray) and not known.all():
        raise Unsupported(reason)
    ctx.require(known, reason)


def _seeded(seed: Array) -> Stream:
    """One block of Philox scrambles the seed."""
    if seed.shape != (2,):
        raise Unsupported(f"the seed must have the shape [2], but has {list(seed.shape)}.")
    zero, seed = np.zeros((), np.uint64), seed.astype(np.int64).astype(np.uint64)
    block = Stream(_SCRAMBLING_KEY, seed[0], seed[1]).at(zero)
    key, high = joined(block[0::2], block[1::2])
    return Stream(key, zero, high)


def _keyed(ctx: Context, key: Array, counter: Array, algorithm: Array) -> Stream:
    require_philox(ctx, algorithm)
    if key.shape != (1,) or counter.ndim != 1 or counter.shape[0] < 2:
        shapes = f"{list(key.shape)} and {list(counter.shape)}"
        raise Unsupported(f"the key and counter must have the shapes [1] and [2], not {shapes}.")
    return Stream(key[0], counter[0], counter[1])


def _gamma(stream: Stream, shape: list[Any], alpha: Array) -> Array:
    outer = len(shape) - alpha.ndim
    if outer < 0 or tuple(shape[outer:]) != alpha.shape:
        raise Unsupported(f"the shape {shape} must end with that of `alpha`, {list(alpha.shape)}.")
    return rejection_sampling.gamma(stream, alpha, shape[:outer])
