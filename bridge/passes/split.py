"""Split a function in two, so that the second part can be compiled for what the first gives."""

from __future__ import annotations

from dataclasses import replace

from bridge.ir import Function, Node, Value
from bridge.passes.cut import needed_nodes, uses_state


def split(function: Function, position: int, once: Node | None = None) -> tuple[Function, Function]:
    """The nodes before `position`, and the rest. The first's outputs are the second's inputs.

    Nodes that only compute constants or handles go to each part that needs them, except `once`.
    """
    before, after = function.nodes[:position], function.nodes[position:]
    varying, fixed = _varying(function, before, once)
    rest, needed = needed_nodes([*fixed, *after], function.outputs, set(varying))
    live = tuple(value for value in varying if value in needed)
    first, _ = needed_nodes(before, live, set(function.inputs))
    return replace(function, outputs=live, nodes=first), replace(function, inputs=live, nodes=rest)


def is_first(function: Function, node: Node) -> bool:
    """Whether only constants and handles are computed before the node."""
    before = function.nodes[: function.nodes.index(node)]
    return len(_varying(function, before)[1]) == len(before)


def _varying(
    function: Function, nodes: list[Node], once: Node | None = None
) -> tuple[dict[Value, None], list[Node]]:
    """The values that depend on the inputs or the state, and the nodes that give the others."""
    varying, fixed = dict.fromkeys(function.inputs), []
    for node in nodes:
        if node is once or uses_state(node) or any(value in varying for value in node.operands):
            varying.update(dict.fromkeys(node.outputs))
        else:
            fixed.append(node)
    return varying, fixed
