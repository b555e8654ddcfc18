"""The integer LSTM that converters write: 8-bit activations and weights, 16-bit gates and cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Target
from lowerings.errors import Unsupported
from lowerings.exact import clamp
from lowerings.fixed_functions import inverse_sqrt, logistic16, tanh16
from lowerings.fixed_point import Multiplier, multiply, multiply_varying, shift_right_away
from lowerings.tfl.recurrent.integers import (
    clip,
    exponent_of,
    next_cell,
    quantization,
    saturate16,
    scaled_linear,
    stored,
)
from lowerings.tfl.recurrent.lstm_layer import CELL, FORGET, INPUT, OUTPUT, Layer
from lowerings.tfl.recurrent.sequence import joined, scan
from lowerings.types import Array, QArray, QType, TensorType, require_storage


def lstm_with_16_bit_gates(
    x: QArray, layer: Layer, intermediates: Sequence[TensorType], out: TensorType, target: Target
) -> Array:
    """Sequences are [time, batch, features]. The activation is tanh, whatever the option says.

    The intermediates are the four gates before normalization, then the unprojected output.
    """
    require_storage(x.type, np.int8)
    require_storage(layer.hidden.type, np.int8)
    require_storage(layer.cell.type, np.int16)
    if len(intermediates) != 5:
        raise Unsupported(f"it needs 5 intermediate tensors, but lists {len(intermediates)}.")
    exponent = exponent_of(layer.cell.type)
    if not -15 <= exponent <= -9:
        raise Unsupported(f"its cell state has the scale 2^{exponent}, outside 2^-15 to 2^-9.")
    gates, normalized = layer.gates.values(), layer.gates[FORGET].norm is not None
    scales = {
        name: quantization(intermediates[name], "a gate").scale if normalized else 2.0**-12
        for name in layer.gates
    }
    bias = None if normalized else joined([stored(gate.bias) for gate in gates])
    steps = [*scales.values()]
    drive = scaled_linear([gate.weights for gate in gates], x.type, steps, 2**15, target, bias)
    recur = scaled_linear([g.recurrent for g in gates], layer.hidden.type, steps, 2**16, target)
    emit = _emitter(layer, quantization(intermediates[4], "the unprojected output"), out, target)

    def apart(x: Array) -> Array:
        """XLA's CPU code is scalar for whatever it fuses into a table look-up."""
        return lax.optimization_barrier(x) if target.form == "cpu" else x

    def finish(name: int, sums: Array, cell: Array) -> Array:
        gate = layer.gates[name]
        if gate.peephole is not None:
            real = np.float32(2.0**exponent * gate.peephole.type.scale / scales[name])
            product = _peephole(gate.peephole.codes, layer, cell.shape[0]) * cell
            sums = saturate16(sums + multiply(product, Multiplier.of(real)))
        if normalized:
            sums = apart(_normalize(sums, gate.norm, stored(gate.bias)))
        return tanh16(sums) if name == CELL else logistic16(sums)

    def step(state: tuple[Array, Array], driven: Array) -> tuple[tuple[Array, Array], Array]:
        hidden, cell = state[0], state[1].astype(np.int32)
        sums = layer.by_gate(apart(saturate16(driven + recur(hidden))))
        forget = finish(FORGET, sums[FORGET], cell)
        admit = finish(INPUT, sums[INPUT], cell) if INPUT in sums else 32767 - forget
        cell = next_cell(cell, forget, admit, finish(CELL, sums[CELL], cell), exponent)
        cell = apart(clip(cell, layer.cell_clip, layer.cell.type))
        hidden = apart(emit(finish(OUTPUT, sums[OUTPUT], cell) * tanh16(cell, 15 + exponent)))
        return (hidden, cell.astype(np.int16)), hidden

    state, y = scan(step, layer.read(x.shape[1]), drive(x.codes))
    layer.write(state)
    return y


def _emitter(
    layer: Layer, inner: QType, out: TensorType, target: Target
) -> Callable[[Array], Array]:
    """From the output gate times the squashed cell, in Q0.30, to the output's codes."""
    multiplier = Multiplier.of(np.float32(2.0**-30 / inner.scale))

    def narrow(x: Array, zero_point: int) -> Array:
        return clamp(x + np.int32(zero_point), -128, 127).astype(np.int8)

    if layer.projection is None:
        return lambda x: narrow(multiply(x, multiplier), inner.zero_point)
    # Ahead of a projection, LiteRT takes the zero point with the opposite sign.
    inner, state = QType.per_tensor(np.int8, inner.scale, -inner.zero_point), layer.hidden.type
    bias = stored(layer.projection_bias)
    project = scaled_linear([layer.projection], inner, [state.scale], 2**8, target, bias)

    def emit(x: Array) -> Array:
        y = narrow(project(narrow(multiply(x, multiplier), inner.zero_point)), state.zero_point)
        return clip(y, layer.projection_clip, quantization(out, "its result"))

    return emit


def _peephole(weights: Array, layer: Layer, batch: int) -> Array:
    """The weight that each cell gets.

    LiteRT takes the rows of the cell state to be as wide as the output. After a projection to
    fewer values, the weights therefore repeat early, and the last cells get none.
    """
    weights, cells, outputs = weights.astype(np.int32), layer.cells, layer.outputs
    if outputs == cells:
        return weights
    if outputs > cells:
        raise Unsupported("with peepholes, an integer LSTM cannot project to more than its cells.")
    rows = batch if layer.time_major else 1
    repeated = jnp.tile(weights[:outputs], rows)
    return jnp.pad(repeated, (0, rows * (cells - outputs))).reshape(rows, cells)


def _normalize(x: Array, weights: QArray, bias: Array) -> Array:
    """Layer normalization to Q3.12. The variance is only right if the width divides 2^20."""
    width, wide = x.shape[-1], x.astype(np.int64)
    mean = _truncated(wide.sum(-1, keepdims=True) * 1024, width)
    squares = (wide * wide).sum(-1, keepdims=True)
    variance = ((squares * (2**20 // width) - mean * mean) >> 20).astype(np.int32)
    guard = max(1, int(np.float32(10000) * np.float32(weights.type.scale)))
    inverse = inverse_sqrt(jnp.where(variance < 1, np.int32(guard), variance))
    y = multiply_varying(1024 * x - mean.astype(np.int32), *inverse)
    y = shift_right_away(y * weights.codes.astype(np.int32) + bias, 10)
    m = Multiplier.of(weights.type.scale)
    return saturate16(multiply(y, Multiplier(m.mantissa, m.exponent + np.int32(12))))


def _truncated(x: Any, divisor: int) -> Array:
    return lax.div(x, jnp.full_like(x, divisor))
