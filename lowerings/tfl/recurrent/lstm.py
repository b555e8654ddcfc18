"""The full LSTM, as one step, a sequence, or a sequence in both directions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from lowerings.context import Context, Ref
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.tfl.fused import Activation
from lowerings.tfl.recurrent.floats import arithmetic_for
from lowerings.tfl.recurrent.lstm_float import float_lstm
from lowerings.tfl.recurrent.lstm_int8 import lstm_with_8_bit_gates
from lowerings.tfl.recurrent.lstm_int16 import lstm_with_16_bit_gates
from lowerings.tfl.recurrent.lstm_layer import FORGET, OUTPUT, Layer, sort_gates
from lowerings.tfl.recurrent.sequence import State, both_directions, time_first
from lowerings.types import Array, QArray, TensorType


@rule("tfl.lstm")
def lstm(
    x: Array | QArray,
    *operands: Array | QArray | Ref | None,
    ctx: Context,
    out: TensorType,
    fused_activation_function: Activation = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    kernel_type: Literal["FULL"] = "FULL",
    asymmetric_quantize_inputs: bool = False,
    intermediates: Sequence[TensorType] = (),
) -> Array:
    if len(x.shape) != 2:
        raise Unsupported("its input must be [batch, features].")
    x = QArray(x.codes[None], x.type) if isinstance(x, QArray) else x[None]
    layer = _layer(ctx, operands, fused_activation_function, cell_clip, proj_clip, True)
    if isinstance(x, QArray) and len(intermediates) == 12:
        return lstm_with_8_bit_gates(x, layer, intermediates, out, ctx.target)[0]
    return _forward(x, layer, intermediates, out, asymmetric_quantize_inputs, ctx)[0]


@rule("tfl.unidirectional_sequence_lstm")
def unidirectional_sequence_lstm(
    x: Array | QArray,
    *operands: Array | QArray | Ref | None,
    ctx: Context,
    out: TensorType,
    fused_activation_function: Activation = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    time_major: bool = False,
    asymmetric_quantize_inputs: bool = False,
    diagonal_recurrent_tensors: bool = False,
    intermediates: Sequence[TensorType] = (),
) -> Array:
    """Recurrent weights are diagonal if they are vectors, whatever the attribute says."""
    layer = _layer(ctx, operands, fused_activation_function, cell_clip, proj_clip, time_major)
    x = time_first(x, time_major)
    y = _forward(x, layer, intermediates, out, asymmetric_quantize_inputs, ctx)
    return time_first(y, time_major)


@rule("tfl.bidirectional_sequence_lstm")
def bidirectional_sequence_lstm(
    x: Array,
    *operands: Array | QArray | Ref | None,
    ctx: Context,
    fused_activation_function: Activation = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    merge_outputs: bool = False,
    time_major: bool = True,
    asymmetric_quantize_inputs: bool = False,
) -> list[Array]:
    """An auxiliary input that has no weights of its own is the backward direction's input.

    With merged batch-major outputs, LiteRT keeps the hidden state of all but the first member of
    the batch outside its tensor. Here each member has its own row.
    """
    if len(operands) != 47:
        raise Unsupported(f"it takes 48 operands, but has {len(operands) + 1}.")
    x, auxiliary = time_first(x, time_major), time_first(operands[38], time_major)
    inputs = [(x, auxiliary)] * 2
    if operands[39 + FORGET] is None:
        inputs = [(x, None), (x if auxiliary is None else auxiliary, None)]
    ys = []
    for k, (main, extra) in enumerate(inputs):
        own = operands[17 * k : 17 * k + 17]
        gates = sort_gates(own, auxiliary=operands[39 + 4 * k : 43 + 4 * k])
        hidden, cell = (State.of(ctx, ref) for ref in operands[34 + 2 * k : 36 + 2 * k])
        options = fused_activation_function, cell_clip, proj_clip, time_major
        layer = Layer(gates, own[15], own[16], hidden, cell, *options)
        arithmetic = arithmetic_for(gates[OUTPUT].weights, asymmetric_quantize_inputs, ctx.target)
        ys.append(float_lstm(main, layer, arithmetic, extra, reverse=k == 1))
    return both_directions(ys[0], ys[1], time_major, merge_outputs)


def _layer(ctx: Context, operands: Sequence[Any], *options: Any) -> Layer:
    if len(operands) not in (19, 23):
        raise Unsupported(f"it takes 20 or 24 operands, but has {len(operands) + 1}.")
    hidden, cell = State.of(ctx, operands[17]), State.of(ctx, operands[18])
    gates = sort_gates(operands, norms=operands[19:])
    return Layer(gates, operands[15], operands[16], hidden, cell, *options)


def _forward(
    x: Array | QArray,
    layer: Layer,
    intermediates: Sequence[TensorType],
    out: TensorType,
    asymmetric: bool,
    ctx: Context,
) -> Array:
    if isinstance(x, QArray):
        return lstm_with_16_bit_gates(x, layer, intermediates, out, ctx.target)
    return float_lstm(x, layer, arithmetic_for(layer.gates[OUTPUT].weights, asymmetric, ctx.target))
