"""Cut a function at named tensors and drop what its outputs no longer need."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bridge.errors import InvalidInput
from bridge.ir import Function, Node, Signature, Value
from bridge.ir.graph import reachable
from bridge.text import quote, quote_all
from lowerings.types import OpaqueType


def cut(
    signature: Signature, inputs: Sequence[str] | None, outputs: Sequence[str] | None
) -> Signature:
    """Names are the signature's or tensors'. Without `inputs`, the needed old ones stay."""
    function = signature.function
    old_inputs = dict(zip(signature.input_names, function.inputs, strict=True))
    old_outputs = dict(zip(signature.output_names, function.outputs, strict=True))
    tensors = {v.name: v for node in function.nodes for v in (*node.operands, *node.outputs)}
    starts = old_inputs if inputs is None else _find(inputs, tensors | old_outputs | old_inputs)
    ends = old_outputs if outputs is None else _find(outputs, tensors | old_inputs | old_outputs)

    nodes, needed = needed_nodes(function.nodes, ends.values(), set(starts.values()))
    if inputs is None and outputs is not None:
        starts = {name: value for name, value in starts.items() if value in needed}
    if missing := [k for k, v in old_inputs.items() if v in needed and v not in starts.values()]:
        raise InvalidInput(f"the outputs also need {quote_all(missing)}: add them to the inputs.")
    body = replace(function, inputs=(*starts.values(),), outputs=(*ends.values(),), nodes=nodes)
    return Signature(body, tuple(starts), tuple(ends))


def needed_nodes(
    nodes: Sequence[Node], ends: Iterable[Value], given: set[Value]
) -> tuple[list[Node], set[Value]]:
    """The nodes that `ends` or the model's state depend on, and the values that they all read."""
    needed, kept = set(ends), []
    for node in reversed(nodes):
        if has_effects(node) or any(v in needed and v not in given for v in node.outputs):
            kept.append(node)
            needed.update(node.operands)
    return kept[::-1], needed


def has_effects(node: Node) -> bool:
    """Whether the node might change state."""

    def writes(node: Node) -> bool:
        return not node.outputs or any(value.variable for value in node.operands)

    inner: Iterable[Function] = reachable(node.regions)
    return writes(node) or any(writes(n) for function in inner for n in function.nodes)


def _find(names: Sequence[str], values: dict[str, Value]) -> dict[str, Value]:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in values:
            close = difflib.get_close_matches(name, values)
            hint = f"Close names: {quote_all(close)}." if close else "See `bridge inspect --graph`."
            raise InvalidInput(f"the model has no tensor {quote(name)}. {hint}")
        if isinstance(values[name].type, OpaqueType):
            raise InvalidInput(f"cannot cut at {quote(name)}, which is a {values[name].type}.")
    return {name: values[name] for name in names}
