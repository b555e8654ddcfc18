"""TensorFlow as an oracle."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bridge.checker.child import Child
from bridge.checker.original import Answers, Calls
from bridge.errors import OracleFailed
from bridge.ir import Node
from bridge.model import Model
from bridge.passes.cut import uses_state
from bridge.readers.tensorflow import Source
from bridge.summary import ops
from bridge.text import quote_all
from lowerings.types import TensorType


class TensorFlow(Child):
    def __init__(self) -> None:
        if importlib.util.find_spec("tensorflow") is None:
            raise OracleFailed(
                "TensorFlow is not installed, and it alone can say what this model should give. "
                "Install bridge with its extra `tf`."
            )
        super().__init__("tensorflow_worker.py")


class OnTensorFlow:
    kernels = "CPU"

    def __init__(self, model: Model, child: TensorFlow) -> None:
        self.program, self.child = model.program, child
        self.source: Source = self.program.module.source
        self.ends = self.source.used[model.entry.function]
        tensors = [*self.ends.inputs.values(), *self.ends.outputs.values()]
        if inner := [name for name in tensors if self.source.is_in_function(name)]:
            raise OracleFailed(
                f"TensorFlow cannot cut inside a function, as at {quote_all(inner)}."
            )
        self.runtime = f"TensorFlow {self._ask('version')[0]}"
        # Running a graph can write files, which looking at a model must never do.
        unknown = self.source.ops_that_run(self.ends) - {*ops()["tf"]}
        if risky := self._ask("with_outside_effects", sorted(unknown)):
            raise OracleFailed(f"TensorFlow would run {quote_all(risky)}, which can write files.")

    def outputs(self, calls: Calls) -> Calls:
        source, inputs = self.source, self.program.signature.function.inputs
        feeds = [
            {
                name: env[value]
                for name, value in zip(self.ends.inputs.values(), inputs, strict=True)
            }
            for env in map(self.program.environment, calls)
        ]
        origin = source.origin if isinstance(source.origin, bytes) else str(source.origin)
        fetch = list(self.ends.outputs.values())
        return self._ask("run", origin, source.tags, source.added, source.setup, feeds, fetch)

    def other_opinions(self, calls: Calls) -> Iterator[Calls]:
        return iter(())

    def answers(self, calls: Calls) -> Iterator[Answers]:
        """TensorFlow shows no tensor inside a function, so each op runs by itself."""
        return (self._alone for _ in calls)

    def _alone(self, node: Node, operands: Sequence[Any]) -> Sequence[np.ndarray | None]:
        op = self.source.converter.origins.get(node.outputs[0]) if node.outputs else None
        is_plain = all(isinstance(x, np.ndarray) for x in operands) and not node.regions
        is_plain &= all(isinstance(value.type, TensorType) for value in node.outputs)
        if op and op.scope and is_plain and not uses_state(node):
            definition = op.scope.definition(op).SerializeToString()
            try:
                return self._ask("run_op", definition, operands)
            except OracleFailed:
                pass
        return [None] * len(node.outputs)

    def _ask(self, function: str, *arguments: Any) -> Any:
        return self.child.ask("TensorFlow", function, *arguments)
