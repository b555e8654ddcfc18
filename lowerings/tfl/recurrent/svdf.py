"""SVDF: a filter over features, then a filter over each result's recent history."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from lowerings.context import Context, Ref
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.tfl.fused import Activation, requantize
from lowerings.tfl.recurrent.floats import arithmetic_for, as_floats
from lowerings.tfl.recurrent.integers import ratio, scaled_linear
from lowerings.tfl.recurrent.sequence import State
from lowerings.types import Array, QArray, QType, require_storage


@rule("tfl.svdf")
def svdf(
    x: Array,
    feature: Array | QArray,
    time: Array | QArray,
    bias: Array | None,
    history: Ref,
    *,
    ctx: Context,
    rank: int,
    fused_activation_function: Activation = "NONE",
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    math = arithmetic_for(feature, asymmetric_quantize_inputs, ctx.target)
    recent = _remember(math.linear([feature])(x), State.of(ctx, history), time.shape, rank)
    y = math.total(math.total(recent * as_floats(time).reshape(recent.shape[1:])))
    return math.activate(y if bias is None else y + bias, fused_activation_function)


@rule("tfl.svdf")
def svdf_quantized(
    x: QArray,
    feature: QArray,
    time: QArray,
    bias: Array | None,
    history: Ref,
    *,
    ctx: Context,
    out: QType,
    rank: int,
    fused_activation_function: Activation = "NONE",
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    """The kernel insists on RELU but does not apply it: only the output's range clamps."""
    state = State.of(ctx, history)
    for type in x.type, feature.type, out:
        require_storage(type, np.int8)
    for type in time.type, state.type:
        require_storage(type, np.int16)
    if fused_activation_function != "RELU":
        raise Unsupported("an integer SVDF takes only the activation RELU.")
    scale = state.type.scale
    latest = scaled_linear([feature], x.type, [scale], 2**15, ctx.target)(x.codes)
    recent = _remember(latest.astype(np.int16), state, time.shape, rank).astype(np.int32)
    sums = (recent * time.codes.reshape(recent.shape[1:])).sum((2, 3), np.int32)
    sums = sums if bias is None else sums + bias
    return requantize(sums, ratio(scale, time.type.scale, out.scale), out)


def _remember(latest: Array, state: State, shape: tuple[int, ...], rank: int) -> Array:
    """Append to each filter's history, and give that as [batch, units, rank, memory]."""
    batch, (filters, memory) = latest.shape[0], shape
    if rank < 1 or filters % rank:
        raise Unsupported(f"its rank, {rank}, must divide the number of filters, {filters}.")
    history = state.read(batch, filters * memory).reshape(batch, filters, memory)
    history = jnp.concatenate([history[..., 1:], latest[..., None]], -1)
    state.write(history.reshape(batch, filters * memory))
    return history.reshape(batch, filters // rank, rank, memory)
