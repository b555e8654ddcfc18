"""The operands and options of one direction of a full LSTM, sorted by gate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lowerings.errors import Unsupported
from lowerings.tfl.fused import Activation
from lowerings.tfl.recurrent.sequence import State

INPUT, FORGET, CELL, OUTPUT = range(4)


@dataclass(frozen=True)
class Gate:
    """Each operand is an array, a `QArray` or, from `peephole` on, perhaps None."""

    weights: Any
    recurrent: Any
    bias: Any
    peephole: Any
    norm: Any
    auxiliary: Any


@dataclass(frozen=True)
class Layer:
    gates: dict[int, Gate]
    """Without an INPUT gate, one minus the forget gate stands in for it."""
    projection: Any
    projection_bias: Any
    hidden: State
    cell: State
    activation: Activation
    cell_clip: float
    projection_clip: float
    time_major: bool
    """A batch-major kernel runs the members of the batch one by one, which shows in its quirks."""

    @property
    def cells(self) -> int:
        return self.gates[OUTPUT].weights.shape[0]

    @property
    def outputs(self) -> int:
        return self.gates[OUTPUT].recurrent.shape[-1]

    def read(self, batch: int) -> tuple[Any, Any]:
        return self.hidden.read(batch, self.outputs), self.cell.read(batch, self.cells)

    def write(self, state: tuple[Any, Any]) -> None:
        self.hidden.write(state[0])
        self.cell.write(state[1])

    def by_gate(self, sums: Any) -> dict[int, Any]:
        """The parts of a last axis along which the gates lie side by side."""
        n = self.cells
        return {name: sums[..., k * n : (k + 1) * n] for k, name in enumerate(self.gates)}


def sort_gates(
    operands: Sequence[Any], norms: Sequence[Any] = (), auxiliary: Sequence[Any] = ()
) -> dict[int, Gate]:
    """From four input weights, four recurrent weights, three peepholes and four biases."""
    absent = [None] * 4
    peepholes = [operands[8], operands[9], None, operands[10]]
    norms = norms if norms and norms[FORGET] is not None else absent
    columns = operands[:4], operands[4:8], operands[11:15], peepholes, norms, auxiliary or absent
    gates = dict(enumerate(map(Gate, *columns)))
    if gates[INPUT].weights is None:
        del gates[INPUT]
    for gate in gates.values():
        if gate.weights is None or gate.recurrent is None or gate.bias is None:
            raise Unsupported("a gate lacks its input weights, recurrent weights or bias.")
    return gates
