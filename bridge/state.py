"""A module's state: what it starts as, and what it is now."""

from __future__ import annotations

import threading

import numpy as np

from bridge.evaluator import find_problems, refusal
from bridge.ir import Module, Signature
from bridge.passes.variables import assignments, initializers
from bridge.program import Program, State
from lowerings.context import Target
from lowerings.tfl.variables import assigned_flag
from lowerings.types import TensorType


class Store:
    """Shared by all the signatures of one loaded model."""

    def __init__(self, module: Module, target: Target) -> None:
        self.module, self.target = module, target
        self.lock = threading.Lock()
        self.current: State | None = None

        roots = [signature.function for signature in module.signatures.values()]
        values: State = {v.name: v.initial for v in module.variables}
        for function in initializers(roots):
            if problems := find_problems([function], target.kernels):
                raise refusal(module.name, problems)
            names = tuple(value.name for value in function.outputs)
            program = Program(module, Signature(function, (), names), target)
            values = program.interpret([], values).effects.variables

        assigned = dict(pair for function in roots for pair in assignments(function))
        changing = {v.name for v in module.variables} | {ref.name for ref in assigned if ref}
        self.frozen: State = {
            name: x for name, x in values.items() if name not in changing and None not in assigned
        }
        """Variables that keep their first value. They are weights, not state."""
        self.initial: State = {k: np.array(x) for k, x in values.items() if k not in self.frozen}
        for ref, value in assigned.items():
            if ref and ref.name not in values and isinstance(value.type, TensorType):
                shape = [1 if size is None else size for size in value.type.shape or ()]
                self.initial[ref.name] = np.zeros(shape, value.type.dtype)
                self.initial[assigned_flag(ref).name] = np.zeros((), bool)
