"""A model's weights as arguments, for fine-tuning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bridge import specs
from bridge.errors import InvalidInput
from bridge.ir import Value
from bridge.ir.graph import reachable
from bridge.passes.variables import resources
from bridge.program import Program, State
from bridge.text import quote_all
from lowerings.types import is_float


class Parameters:
    def __init__(self, program: Program, state: State) -> None:
        self.program, self.state = program, state
        function, stored = program.signature.function, {**program.frozen, **state}
        trainable = resources(function.nodes) & program.module.trainable()
        self.variables = {k: stored[k] for k in sorted(trainable) if is_float(stored[k].dtype)}
        self.constants: dict[str, list[Value]] = {}
        nodes = [] if self.variables else [n for f in reachable([function]) for n in f.nodes]
        for value in dict.fromkeys(value for node in nodes for value in node.operands):
            x = value.constant
            if isinstance(x, np.ndarray) and x.ndim and is_float(x.dtype):
                name = value.name
                while name in self.constants and self.constants[name][0].constant is not x:
                    name += "_"
                self.constants.setdefault(name, []).append(value)

    def values(self) -> dict[str, Any]:
        return self.variables | {name: uses[0].constant for name, uses in self.constants.items()}

    def checked(self, params: Mapping[str, Any]) -> dict[str, Any]:
        own = self.values()
        if unknown := [str(name) for name in params if name not in own]:
            raise InvalidInput(
                f"the model has no parameter {quote_all(unknown)}. See its `params`."
            )
        return {
            k: specs.conform(specs.Spec(k, own[k].shape, own[k].dtype), x)
            for k, x in params.items()
        }

    def apply(self, params: Mapping[str, Any], arguments: Sequence[Any]) -> list[Any]:
        def updated(values: Mapping[str, Any]) -> dict[str, Any]:
            return {k: params.get(k, x) if k in self.variables else x for k, x in values.items()}

        replaced = {v: x for name, x in params.items() for v in self.constants.get(name, ())}
        program = replace(self.program, frozen=updated(self.program.frozen), replaced=replaced)
        return jax.tree.map(
            jnp.asarray, program.without_retry(arguments, updated(self.state)).outputs
        )
