"""The ops of `tf.random.Generator`, whose variable holds a counter's two halves and a key."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from lowerings import sampling
from lowerings.context import Context, Ref
from lowerings.errors import Unsupported
from lowerings.random_bits import Stream
from lowerings.registry import rule
from lowerings.tf.random import integer_sampler, shape_from
from lowerings.tf.random_stateless import require_philox
from lowerings.types import Array, Static, TensorType

SAMPLERS = {
    "tf.StatefulUniform": sampling.uniform,
    "tf.StatefulStandardNormalV2": sampling.normal,
    "tf.StatefulTruncatedNormal": sampling.truncated_normal,
    "tf.StatefulUniformFullInt": sampling.any_integer,
}


def _register(op: str, sampler: sampling.Sampler) -> None:
    @rule(op, effects=True)
    def generate(
        state: Ref, algorithm: Array, shape: Static, *, ctx: Context, out: TensorType
    ) -> Array:
        sizes = shape_from(shape)
        stream = _advance(ctx, state, algorithm, math.prod(sizes))
        return sampling.fill(sampler, stream, sizes, out.dtype)


for _op, _sampler in SAMPLERS.items():
    _register(_op, _sampler)


@rule("tf.StatefulUniformInt", effects=True)
def uniform_int(
    state: Ref, algorithm: Array, shape: Static, minval: Array, maxval: Array, *, ctx: Context
) -> Array:
    sizes = shape_from(shape)
    stream = _advance(ctx, state, algorithm, math.prod(sizes))
    return sampling.fill(integer_sampler(ctx, minval, maxval, sizes), stream, sizes, minval.dtype)


@rule("tf.RngSkip")
def skip(state: Ref, algorithm: Array, delta: Array, *, ctx: Context) -> None:
    _advance(ctx, state, algorithm, delta.reshape(()).astype(np.uint64))


@rule("tf.RngReadAndSkip", effects=True)
def read_and_skip(state: Ref, algorithm: Array, delta: Array, *, ctx: Context) -> Array:
    before = ctx.read(state)
    skip(state, algorithm, delta, ctx=ctx)
    return before[:3]


def _advance(ctx: Context, state: Ref, algorithm: Array, samples: Any) -> Stream:
    """The stream as it was."""
    require_philox(ctx, algorithm)
    held = jnp.asarray(ctx.read(state))
    if held.dtype != np.int64 or held.ndim != 1 or held.shape[0] < 3:
        raise Unsupported("the generator's state must be a vector of at least 3 int64 values.")
    low, high, key = held[:3].astype(np.uint64)
    stream = Stream(key, low, high)
    _, *counter = stream.skip(jnp.asarray(samples, np.uint64) * sampling.BLOCKS_PER_SAMPLE)
    ctx.write(state, jnp.concatenate([jnp.stack(counter).astype(np.int64), held[2:]]))
    return stream
