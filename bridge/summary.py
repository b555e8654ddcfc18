"""What a model holds and what bridge supports, as plain data that JSON can carry."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

from bridge import readers
from bridge.evaluator import find_problems
from bridge.ir import Value
from bridge.ir.graph import reachable
from bridge.passes.cut import select
from bridge.passes.variables import assignments, resources, variables
from bridge.readers.tensorflow import READ_OPS
from lowerings.registry import RULES
from lowerings.types import RESOURCE, TensorType


def inspect(
    path: str | os.PathLike[str] | bytes, tags: Sequence[str] | None = None
) -> dict[str, Any]:
    """Signatures, state, a count of each op, and what is unsupported. Nothing is run."""
    module = readers.read(path, tags)
    signatures = module.signatures.values()
    roots = [signature.function for signature in signatures]
    problems = find_problems(
        [select(module, k, None, None).function for k in module.signatures], "reference"
    )
    state: dict[str, Any] = {variable.name: variable.type for variable in variables(roots)}
    state |= dict.fromkeys(sorted(resources((n for f in roots for n in f.nodes), True)), RESOURCE)
    assigned = {ref.name: v.type for root in roots for ref, v in assignments(root) if ref}
    counts = Counter(node.op for function in reachable(roots) for node in function.nodes)
    return {
        "model": module.name,
        "signatures": {
            name: {
                "inputs": _ends(signature.input_names, signature.function.inputs),
                "outputs": _ends(signature.output_names, signature.function.outputs),
            }
            for name, signature in module.signatures.items()
        },
        "state": {name: str(type) for name, type in (state | assigned).items()},
        "ops": dict(counts.most_common()),
        "unsupported": [
            {
                "op": problem.place.node.op,
                "function": problem.place.function.name,
                "node": problem.place.node.index,
                "name": problem.place.node.name,
                "reason": problem.reason,
            }
            for problem in problems
        ],
    }


def ops() -> dict[str, list[str]]:
    """The ops that bridge runs, by dialect."""
    found: dict[str, list[str]] = {}
    for op in sorted({*RULES, *(f"tf.{name}" for name in READ_OPS)}):
        dialect, _, name = op.partition(".")
        if dialect != "bridge":
            found.setdefault(dialect, []).append(name)
    return found


def _ends(names: Sequence[str], values: Sequence[Value]) -> list[dict[str, Any]]:
    return [{"name": name, **_type(value)} for name, value in zip(names, values, strict=True)]


def _type(value: Value) -> dict[str, Any]:
    type = value.type
    if not isinstance(type, TensorType):
        return {"type": str(type), "dtype": type.kind, "shape": None, "quantization": None}
    q = type.quantization
    return {
        "type": str(type),
        "dtype": type.dtype.name,
        "shape": None if type.shape is None else list(type.shape),
        "quantization": q
        and {"scale": q.scales.tolist(), "zero_point": q.zero_points.tolist(), "axis": q.axis},
    }
