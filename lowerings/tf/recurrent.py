"""The fused LSTM and GRU cells. As in TensorFlow, only the states carry a gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Target
from lowerings.elementwise import differentiated
from lowerings.products import matmul
from lowerings.reduction import widened
from lowerings.registry import rule
from lowerings.tf.image_layout import require_shape
from lowerings.types import Array


@rule("tf.LSTMBlockCell")
def lstm_block_cell(
    x: Array,
    cs: Array,
    h: Array,
    w: Array,
    *vectors: Array,
    ctx: Context,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> list[Array]:
    projected, step = _lstm(
        x, cs, w, vectors, "icfo", forget_bias, cell_clip, use_peephole, ctx.target
    )
    return step(projected, cs, h)


@rule("tf.BlockLSTM")
def block_lstm(
    length: Array,
    x: Array,
    cs: Array,
    h: Array,
    w: Array,
    *vectors: Array,
    ctx: Context,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> list[Array]:
    cell = _lstm(x, cs, w, vectors, "icfo", forget_bias, cell_clip, use_peephole, ctx.target)
    return _over_time(*cell, length, cs, h, ctx)


@rule("tf.BlockLSTMV2")
def block_lstm_v2(
    length: Array,
    x: Array,
    cs: Array,
    h: Array,
    w: Array,
    *vectors: Array,
    ctx: Context,
    cell_clip: float = 0.0,
    use_peephole: bool = False,
) -> list[Array]:
    cell = _lstm(x, cs, w, vectors, "ifco", 0.0, cell_clip, use_peephole, ctx.target)
    return _over_time(*cell, length, cs, h, ctx)


@rule("tf.GRUBlockCell")
def gru_block_cell(
    x: Array, h: Array, w_ru: Array, w_c: Array, b_ru: Array, b_c: Array, *, ctx: Context
) -> list[Array]:
    gates = matmul(jnp.concatenate([x, h], -1), w_ru, ctx.target) + b_ru
    r, u = jnp.split(lax.logistic(gates), 2, -1)
    c = jnp.tanh(matmul(jnp.concatenate([x, h * r], -1), w_c, ctx.target) + b_c)
    return [*map(lax.stop_gradient, (r, u, c)), u * (h - c) + c]


def _lstm(
    x: Array,
    cs: Array,
    w: Array,
    vectors: tuple[Array, ...],
    order: str,
    forget_bias: float,
    clip: float,
    peephole: bool,
    target: Target,
) -> tuple[Array, Callable[..., list[Array]]]:
    """The input's share of the gates, for all times at once, and the step that takes it."""
    inputs, cells = x.shape[-1], cs.shape[-1]
    wci, wcf, wco, bias = map(widened, vectors)
    require_shape(w, (inputs + cells, 4 * cells), "w")
    require_shape(bias, (4 * cells,), "b")
    clipped = differentiated(lambda t, *_: t)(functools.partial(jnp.clip, min=-clip, max=clip))

    def step(projected: Array, cs: Array, h: Array) -> list[Array]:
        """The gradient takes no notice of the clipping."""
        sums = projected + matmul(h, w[inputs:], target)
        gates, cs = dict(zip(order, jnp.split(sums, 4, -1), strict=True)), widened(cs)

        def gate(z: Array, weights: Array) -> Array:
            return lax.logistic(z + cs * weights if peephole else z)

        i, f, ci = gate(gates["i"], wci), gate(gates["f"] + forget_bias, wcf), jnp.tanh(gates["c"])
        cs = ci * i + cs * f
        cs = clipped(cs) if clip > 0 else cs
        o, co = gate(gates["o"], wco), jnp.tanh(cs)
        h = co * o
        i, f, o, ci, co = lax.stop_gradient((i, f, o, ci, co))
        return [y.astype(x.dtype) for y in (i, cs, f, o, ci, co, h)]

    return matmul(x, w[:inputs], target) + bias, step


def _over_time(
    projected: Array,
    step: Callable[..., list[Array]],
    length: Array,
    cs: Array,
    h: Array,
    ctx: Context,
) -> list[Array]:
    """All results are 0 from `length` on, where TensorFlow defines only `cs` and `h`."""
    steps = jnp.asarray(projected.shape[0], np.int64)
    ctx.require((length >= 0) & (length <= steps), "`seq_len_max` is out of range.")

    def advance(state: Any, now: Array) -> tuple[Any, list[Array]]:
        results = step(now, *state)
        return (results[1], results[6]), results

    live = (jnp.arange(projected.shape[0]) < length)[:, None, None]
    _, results = lax.scan(advance, (cs, h), jnp.where(live, projected, 0))
    return [jnp.where(live, y, 0) for y in results]
