"""A loaded model as its original runtime runs it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np

from bridge.checker.litert import LiteRT
from bridge.errors import OracleFailed
from bridge.ir import Value
from bridge.ir.graph import reachable
from bridge.model import Model
from lowerings.types import TensorType

Calls = Sequence[Sequence[np.ndarray]]
"""For each of several consecutive calls, a list of arrays."""


class Original:
    def __init__(self, model: Model, child: LiteRT) -> None:
        self.program, self.child = model.program, child
        self.runtime = f"LiteRT {version('ai-edge-litert')}"
        self.kernels: str = self.program.target.kernels
        module, function = self.program.module, model.entry.function
        whole = module.signatures[model.signature_name].function
        self.subgraph = module.functions.index(whole)
        is_cut = (function.inputs, function.outputs) != (whole.inputs, whole.outputs)
        ends = ([value.id for value in end] for end in (function.inputs, function.outputs))
        self.cut = (*ends, [node.index for node in function.nodes]) if is_cut else None

    @property
    def has_one_answer(self) -> bool:
        """Whether LiteRT's kernel sets differ only by float rounding on this model."""
        nodes = [n for f in reachable([self.program.signature.function]) for n in f.nodes]
        types = (v.type for node in nodes for v in node.outputs)
        return not any(isinstance(type, TensorType) and type.quantization for type in types)

    def first_outputs(self, calls: Calls) -> Calls:
        """Move on to another kernel set if this one lacks an op and the answer is the same."""
        try:
            return self.outputs(calls)
        except OracleFailed:
            for kernels in ("optimized", "xnnpack") if self.has_one_answer else ():
                try:
                    found = self.outputs(calls, kernels)
                except OracleFailed:
                    continue
                self.kernels = kernels
                return found
            raise

    def outputs(self, calls: Calls, kernels: str | None = None) -> Calls:
        return self.tensors(calls, self.program.signature.function.outputs, kernels, False)

    def tensors(
        self, calls: Calls, values: Sequence[Value], kernels: str | None = None, inner: bool = True
    ) -> Calls:
        """An inner tensor that LiteRT does not keep is None."""
        feeds = [{v.id: x for v, x in self.program.environment(xs).items()} for xs in calls]
        source, fetch = self.program.module.source, [value.id for value in values]
        kernels = kernels or self.kernels
        return self.child.run(source, kernels, feeds, fetch, self.subgraph, inner, self.cut)
