"""The full LSTM on floats, with float or 8-bit weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from lowerings.tfl.recurrent.floats import Arithmetic, Hybrid, as_floats
from lowerings.tfl.recurrent.lstm_layer import CELL, FORGET, INPUT, OUTPUT, Layer
from lowerings.tfl.recurrent.sequence import joined, scan
from lowerings.types import Array


def float_lstm(
    x: Array, layer: Layer, math: Arithmetic, auxiliary: Array | None = None, reverse: bool = False
) -> Array:
    """Sequences are [time, batch, features].

    For the activation NONE, LiteRT copies nothing where it would activate, so the output gate
    multiplies the cell gate in place of the cell state.
    """
    gates = layer.gates.values()
    start = joined([gate.bias for gate in gates])
    if layer.gates[FORGET].norm is not None:
        start = np.zeros(start.shape, np.float32)
    driven = start + math.linear([gate.weights for gate in gates])(x)
    if auxiliary is not None:
        driven = driven + math.linear([gate.auxiliary for gate in gates])(auxiliary)
    recurrent = _recurrence(layer, math)
    project = None if layer.projection is None else math.linear([layer.projection])
    unfinished = None
    if layer.activation == "NONE" and not isinstance(math, Hybrid):
        unfinished = _unfinished_cell_gate(layer, x, auxiliary, start, driven)

    def finish(name: int, sums: Array, cell: Array) -> Array:
        gate = layer.gates[name]
        if gate.peephole is not None:
            sums = sums + math.times(as_floats(gate.peephole), cell)
        if gate.norm is not None:
            sums = math.times(math.normalize(sums), gate.norm) + gate.bias
        return math.activate(sums, layer.activation) if name == CELL else math.logistic(sums)

    def step(state: tuple[Array, Array], inputs: Any) -> tuple[tuple[Array, Array], Array]:
        (hidden, cell), (driven, unfinished) = state, inputs
        sums = layer.by_gate(driven + recurrent(hidden))
        forget, candidate = finish(FORGET, sums[FORGET], cell), finish(CELL, sums[CELL], cell)
        if unfinished is not None:
            candidate = jnp.where(unfinished[0], unfinished[1], candidate)
        admit = finish(INPUT, sums[INPUT], cell) if INPUT in sums else 1 - forget
        cell = _clip(math.times(forget, cell) + math.times(candidate, admit), layer.cell_clip)
        shown = candidate if layer.activation == "NONE" else math.activate(cell, layer.activation)
        hidden = finish(OUTPUT, sums[OUTPUT], cell) * shown
        if project:
            hidden = project(hidden)
            if layer.projection_bias is not None:
                hidden = hidden + layer.projection_bias
            hidden = _clip(hidden, layer.projection_clip)
        return (hidden, cell), hidden

    state, y = scan(step, layer.read(x.shape[1]), (driven, unfinished), reverse)
    layer.write(state)
    return y


def _recurrence(layer: Layer, math: Arithmetic) -> Callable[[Array], Array]:
    """What the hidden state adds to all the gates. Diagonal weights are always floats."""
    weights = [gate.recurrent for gate in layer.gates.values()]
    if all(len(w.shape) == 2 for w in weights):
        return math.linear(weights)

    def term(w: Any, hidden: Array) -> Array:
        return math.times(w, hidden) if len(w.shape) == 1 else math.linear([w])(hidden)

    return lambda hidden: jnp.concatenate([term(w, hidden) for w in weights], -1)


def _unfinished_cell_gate(
    layer: Layer, x: Array, auxiliary: Array | None, start: Array, driven: Array
) -> tuple[Array, Array]:
    """Where a cell gate with no activation is a partial sum, and that sum.

    The float kernel alternates between two buffers, once for each input that is not all zero and
    once for diagonal weights. After an even count, it reads the one that it left behind.
    """
    diagonal = layer.gates[CELL].recurrent.ndim == 1
    even = jnp.asarray(not diagonal)
    for given in (x,) if auxiliary is None else (x, auxiliary):
        even ^= jnp.any(given != 0, (1, 2) if layer.time_major else 2, keepdims=True)
    return even, layer.by_gate(jnp.broadcast_to(start, driven.shape) if diagonal else driven)[CELL]


def _clip(x: Array, limit: float) -> Array:
    """NaN becomes the upper limit."""
    bound = np.float32(limit)
    return jnp.where(x < bound, jnp.maximum(x, -bound), bound) if limit > 0 else x
