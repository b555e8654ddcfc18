"""LiteRT as an oracle."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bridge.checker.child import Child
from bridge.checker.original import Answers, Calls
from bridge.errors import OracleFailed
from bridge.ir import Value
from bridge.ir.graph import reachable
from bridge.model import Model
from lowerings.types import TensorType

RESOLVERS = {
    "reference": "BUILTIN_REF",
    "optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "AUTO",
}


class LiteRT(Child):
    def __init__(self) -> None:
        super().__init__("litert_worker.py")

    def run(
        self,
        source: Path | bytes,
        kernels: str,
        calls: Sequence[dict[int, np.ndarray]],
        fetch: Sequence[int],
        subgraph: int = 0,
        keep_all: bool = False,
        cut: tuple[list[int], ...] | None = None,
    ) -> list[list[Any]]:
        """The tensors numbered `fetch` after each of several consecutive calls.

        `cut` gives the subgraph other inputs, outputs and operators, by their numbers.
        """
        model = source if isinstance(source, bytes) else str(source)
        request = (model, RESOLVERS[kernels], subgraph, list(calls), list(fetch), keep_all, cut)
        return self.ask(f"LiteRT's {kernels} kernels", "run", *request)


class OnLiteRT:
    def __init__(self, model: Model, child: LiteRT) -> None:
        self.program, self.child = model.program, child
        self.runtime = f"LiteRT {version('ai-edge-litert')}"
        self.kernels: str = self.program.target.kernels
        self._is_settled = False
        module, function = self.program.module, model.entry.function
        whole = module.signatures[model.signature_name].function
        self.subgraph = module.functions.index(whole)
        is_cut = (function.inputs, function.outputs) != (whole.inputs, whole.outputs)
        ends = ([value.id for value in end] for end in (function.inputs, function.outputs))
        self.cut = (*ends, [node.index for node in function.nodes]) if is_cut else None

    @property
    def _has_one_answer(self) -> bool:
        """Whether LiteRT's kernel sets differ only by float rounding on this model."""
        nodes = [n for f in reachable([self.program.signature.function]) for n in f.nodes]
        types = (v.type for node in nodes for v in node.outputs)
        return not any(isinstance(type, TensorType) and type.quantization for type in types)

    def outputs(self, calls: Calls) -> Calls:
        """At first, move on to another kernel set if this one lacks an op and the answer is one."""
        others = ["optimized", "xnnpack"] * (self._has_one_answer and not self._is_settled)
        self._is_settled, failures = True, []
        for kernels in (self.kernels, *others):
            try:
                found = self._tensors(calls, self.program.signature.function.outputs, kernels)
            except OracleFailed as error:
                failures.append(error)
            else:
                self.kernels = kernels
                return found
        raise failures[0]

    def other_opinions(self, calls: Calls) -> Iterator[Calls]:
        if self.kernels == "reference" and self._has_one_answer:
            with contextlib.suppress(OracleFailed):
                yield self._tensors(calls, self.program.signature.function.outputs, "optimized")

    def answers(self, calls: Calls) -> Iterator[Answers]:
        results = (v for node in self.program.signature.function.nodes for v in node.outputs)
        values = [value for value in results if isinstance(value.type, TensorType)]

        def among(tensors: dict[Value, np.ndarray]) -> Answers:
            return lambda node, _: [tensors.get(value) for value in node.outputs]

        for tensors in self._tensors(calls, values, self.kernels, inner=True):
            yield among(dict(zip(values, tensors, strict=True)))

    def _tensors(
        self, calls: Calls, values: Sequence[Value], kernels: str, inner: bool = False
    ) -> Calls:
        """An inner tensor that LiteRT does not keep is None."""
        feeds = [{v.id: x for v, x in self.program.environment(xs).items()} for xs in calls]
        source, fetch = self.program.module.source, [value.id for value in values]
        return self.child.run(source, kernels, feeds, fetch, self.subgraph, inner, self.cut)
