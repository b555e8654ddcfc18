"""How TensorFlow and LiteRT make random numbers of a stream's words.

A sampler takes a stream, a count and a type, and gives a vector.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.errors import Unsupported
from lowerings.random_bits import Stream, joined
from lowerings.types import Array

Sampler: TypeAlias = Callable[[Stream, Any, np.dtype], Array]

BLOCKS_PER_SAMPLE = 256
"""What TensorFlow sets aside for each number, however few it uses."""

_DOUBLE = np.dtype(np.float64)


def fill(sampler: Sampler, stream: Stream, shape: Sequence[Any], dtype: np.dtype) -> Array:
    return sampler(stream, math.prod(shape), dtype).reshape(shape)


def uniform(stream: Stream, count: Any, dtype: np.dtype) -> Array:
    return fractions(stream.first(count * _words_in(dtype)), dtype)


def normal(stream: Stream, count: Any, dtype: np.dtype) -> Array:
    pairs = stream.first((count + 1) // 2 * 2 * _words_in(dtype))
    return box_muller(pairs, dtype)[:count].astype(dtype)


def truncated_normal(stream: Stream, count: Any, dtype: np.dtype) -> Array:
    """Each block's worth of numbers has a stretch of the stream, and keeps its first within ±2."""
    width = 4 // _words_in(dtype)
    groups = (count + width - 1) // width
    starts = lax.iota(np.uint64, groups) * (width * BLOCKS_PER_SAMPLE // 4)

    def draw(carry: Any) -> Any:
        trip, found, kept = carry
        drawn = box_muller(stream.at(starts + trip), dtype)
        for k in range(width):
            inside = jnp.abs(drawn[:, k, None]) < 2
            kept = jnp.where(inside & (found == np.arange(width)), drawn[:, k, None], kept)
            found += inside
        return trip + 1, found, kept

    kept = jnp.zeros((groups, width), _working_type(dtype))
    start = np.uint64(0), jnp.zeros((groups, 1), np.int32), kept
    *_, kept = lax.while_loop(lambda carry: jnp.any(carry[1] < width), draw, start)
    return kept.ravel()[:count].astype(dtype)


def any_integer(stream: Stream, count: Any, dtype: np.dtype) -> Array:
    bits = stream.first(count * _words_in(dtype))
    return (joined(*_pairs(bits)) if dtype.itemsize == 8 else bits).astype(dtype)


def integer_within(low: Array, high: Array) -> Sampler:
    """From `low` up to but not including `high`."""

    def sampler(stream: Stream, count: Any, dtype: np.dtype) -> Array:
        unsigned = np.dtype(f"u{dtype.itemsize}")
        first, end = (jnp.asarray(bound).astype(unsigned) for bound in (low, high))
        return (first + any_integer(stream, count, unsigned) % (end - first)).astype(dtype)

    return sampler


def multinomial(stream: Stream, logits: Array, samples: Any) -> Array:
    """A logit that is not finite is never drawn; a row of them gives the number of classes."""
    wanted = fill(uniform, stream, (_batch(logits), samples), _DOUBLE)
    finite = jnp.isfinite(logits)
    highest = jnp.max(jnp.where(finite, logits, -np.inf), 1, keepdims=True).astype(_DOUBLE)
    totals = jnp.cumsum(jnp.where(finite, jnp.exp(logits.astype(_DOUBLE) - highest), 0), 1)
    search = jax.vmap(functools.partial(jnp.searchsorted, side="right"))
    return search(totals, wanted * totals[:, -1:])


def multinomial_blocks(logits: Array, samples: Any) -> Any:
    """How many blocks one call sets aside."""
    return _batch(logits) * ((samples + 3) // 4) * 8 * BLOCKS_PER_SAMPLE


def shuffled(stream: Stream, x: Array) -> Array:
    """The rows, by Fisher and Yates: each in turn swaps with itself or a later one."""
    if x.ndim == 0 or x.shape[0] == 0:
        return x
    rows = lax.iota(np.uint32, x.shape[0])
    partners = rows + stream.first(x.shape[0]) % (rows[::-1] + 1)

    def swap(order: jax.Array, pair: jax.Array) -> Any:
        return order.at[pair].set(order[pair[::-1]]), None

    order, _ = lax.scan(swap, rows, jnp.stack([rows, partners], 1))
    return jnp.take(x, order, 0, mode="clip")


def fractions(words: Array, dtype: np.dtype) -> Array:
    """In [0, 1), from as many low bits as the mantissa has. A double takes its high word first."""
    if dtype == _DOUBLE:
        high, low = _pairs(words)
        return (high & 0xFFFFF).astype(dtype) * 2.0**-20 + low.astype(dtype) * 2.0**-52
    steps = 1 << jnp.finfo(dtype).nmant
    return ((words & steps - 1).astype(np.float32) * (1 / steps)).astype(dtype)


def box_muller(words: Array, dtype: np.dtype) -> Array:
    """Two normal numbers for each two fractions along the last axis, in at least float32."""
    drawn = fractions(words, _working_type(dtype))
    first, second = _pairs(drawn)
    radius, angle = jnp.sqrt(-2 * jnp.log(jnp.maximum(first, 1e-7))), second * (2 * np.pi)
    return jnp.stack([radius * jnp.sin(angle), radius * jnp.cos(angle)], -1).reshape(drawn.shape)


def _batch(logits: Array) -> Any:
    if logits.ndim != 2 or logits.shape[1] == 0:
        raise Unsupported(f"the logits must be [batch, classes], but are {list(logits.shape)}.")
    return logits.shape[0]


def _pairs(x: Array) -> tuple[Array, Array]:
    x = x.reshape(*x.shape[:-1], x.shape[-1] // 2, 2)
    return x[..., 0], x[..., 1]


def _words_in(dtype: np.dtype) -> int:
    return 2 if dtype.itemsize == 8 else 1


def _working_type(dtype: np.dtype) -> np.dtype:
    return _DOUBLE if dtype == _DOUBLE else np.dtype(np.float32)
