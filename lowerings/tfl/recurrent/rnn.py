"""The plain recurrent layer, as one step, a sequence, or a sequence in both directions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Ref
from lowerings.registry import rule
from lowerings.tfl.fused import Activation
from lowerings.tfl.recurrent.floats import Arithmetic, Hybrid, arithmetic_for
from lowerings.tfl.recurrent.sequence import State, Weights, both_directions, scan, time_first
from lowerings.types import Array, QArray


@rule("tfl.rnn")
def rnn(
    x: Array,
    weights: Array | QArray,
    recurrent: Array | QArray,
    bias: Array,
    hidden: Ref,
    *,
    ctx: Context,
    fused_activation_function: Activation = "NONE",
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    math = arithmetic_for(weights, asymmetric_quantize_inputs, ctx.target)
    state = State.of(ctx, hidden)
    return _run([(x[None], weights)], recurrent, bias, state, math, fused_activation_function)[0]


@rule("tfl.unidirectional_sequence_rnn")
def unidirectional_sequence_rnn(
    x: Array,
    weights: Array | QArray,
    recurrent: Array | QArray,
    bias: Array,
    hidden: Ref,
    *,
    ctx: Context,
    time_major: bool = False,
    fused_activation_function: Activation = "NONE",
    asymmetric_quantize_inputs: bool = False,
) -> Array:
    math = arithmetic_for(weights, asymmetric_quantize_inputs, ctx.target)
    inputs = [(time_first(x, time_major), weights)]
    y = _run(inputs, recurrent, bias, State.of(ctx, hidden), math, fused_activation_function)
    return time_first(y, time_major)


@rule("tfl.bidirectional_sequence_rnn")
def bidirectional_sequence_rnn(
    x: Array,
    forward_weights: Array | QArray,
    forward_recurrent: Array | QArray,
    forward_bias: Array,
    forward_hidden: Ref,
    backward_weights: Array | QArray,
    backward_recurrent: Array | QArray,
    backward_bias: Array,
    backward_hidden: Ref,
    auxiliary: Array | None,
    forward_auxiliary: Array | QArray | None,
    backward_auxiliary: Array | QArray | None,
    *,
    ctx: Context,
    time_major: bool = False,
    fused_activation_function: Activation = "NONE",
    merge_outputs: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> list[Array]:
    """An auxiliary input that has no weights is the backward direction's input, if time-major.

    The time-major hybrid kernel goes through the whole sequence once for each time step, carrying
    its state along, and gives the last pass.
    """
    math = arithmetic_for(forward_weights, asymmetric_quantize_inputs, ctx.target)
    hybrid = isinstance(math, Hybrid)
    forward, backward = [(x, forward_weights)], [(x, backward_weights)]
    if auxiliary is not None and forward_auxiliary is not None and backward_auxiliary is not None:
        if time_major or hybrid:
            auxiliary = _misread(auxiliary, x.shape[2], time_major)
        forward.append((auxiliary, forward_auxiliary))
        backward.append((auxiliary, backward_auxiliary))
    elif auxiliary is not None and time_major:
        backward = [(auxiliary, backward_weights)]

    def run(inputs: Any, recurrent: Weights, bias: Array, hidden: Ref, reverse: bool) -> Array:
        inputs = [(time_first(given, time_major), w) for given, w in inputs]
        layer = recurrent, bias, State.of(ctx, hidden), math, fused_activation_function
        return _run(inputs, *layer, reverse, repeat=hybrid and time_major)

    return both_directions(
        run(forward, forward_recurrent, forward_bias, forward_hidden, False),
        run(backward, backward_recurrent, backward_bias, backward_hidden, True),
        time_major,
        merge_outputs,
    )


def _run(
    inputs: Sequence[tuple[Array, Weights]],
    recurrent: Weights,
    bias: Array,
    state: State,
    math: Arithmetic,
    activation: Activation,
    reverse: bool = False,
    repeat: bool = False,
) -> Array:
    """Each input is [time, batch, features], with its weights."""
    driven = bias
    for x, weights in inputs:
        driven = driven + math.linear([weights])(x)
    feedback = math.linear([recurrent])

    def step(hidden: Array, driven: Array) -> tuple[Array, Array]:
        hidden = math.activate(driven + feedback(hidden), activation)
        return hidden, hidden

    length, batch, units = driven.shape
    hidden = state.read(batch, units)
    if repeat:
        hidden = lax.fori_loop(1, length, lambda _, h: scan(step, h, driven, reverse)[0], hidden)
    hidden, y = scan(step, hidden, driven, reverse)
    state.write(hidden)
    return y


def _misread(auxiliary: Array, stride: int, time_major: bool) -> Array:
    """The auxiliary input as a kernel sees it that steps through it by the main input's width.

    A wider main input takes LiteRT past the tensor's end. Then the rows are read as they lie.
    """
    _, inner, width = auxiliary.shape
    if stride >= width:
        return auxiliary
    i, j, k = (lax.broadcasted_iota(np.int32, auxiliary.shape, axis) for axis in range(3))
    index = i * inner * stride + j * (width if time_major else stride) + k
    return jnp.ravel(auxiliary)[index]
