"""Turn a function of an MLIR module into one of the IR, with the bodies of its calls in place."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import Damaged
from bridge.ir import Function, Node, Value
from bridge.ir.graph import REFUSED, sole_op
from bridge.passes.rewrite import rewritten
from bridge.readers.stablehlo.idioms import IDIOMS
from bridge.readers.stablehlo.values import TOKEN, constant_of, plain_attributes, to_types
from bridge.text import quote
from lowerings.registry import RULES
from lowerings.types import TensorType

MAX_OPS = 4_000_000
MAX_DEPTH = 100

_REGIONS = {
    "stablehlo.if": ("true_branch", "false_branch"),
    "stablehlo.map": ("computation",),
    "stablehlo.reduce": ("body",),
    "stablehlo.reduce_window": ("body",),
    "stablehlo.scatter": ("update_computation",),
    "stablehlo.select_and_scatter": ("select", "scatter"),
    "stablehlo.sort": ("comparator",),
    "stablehlo.while": ("cond", "body"),
}
_CONTROL_FLOW = ("stablehlo.case", "stablehlo.if", "stablehlo.while")
_DEFAULTS: dict[str, dict[str, Any]] = {"stablehlo.sort": {"dimension": -1}}
"""Those that differ from a `.tflite` file's."""

_Names: TypeAlias = dict[Any, Sequence[Value]]
"""What stands for each MLIR value in one call of a function. A tuple has several."""


class Converter:
    """For one module. The names of its values begin with `prefix`."""

    def __init__(self, module: Any, prefix: str = "") -> None:
        ops = (view.operation for view in module.body)
        self.functions = {
            op.attributes["sym_name"].value: op for op in ops if op.name == "func.func"
        }
        self.prefix = prefix
        self._numbers, self._steps, self._depth = itertools.count(), 0, 0
        self._constants: dict[Any, Value] = {}
        self._types: dict[Any, list[TensorType]] = {}

    def argument_types(self, symbol: str) -> list[TensorType]:
        return self._flat(self._body(symbol).arguments.types)

    def function(self, symbol: str, fixed: Mapping[int, np.ndarray] | None = None) -> Function:
        """The arguments at the `fixed` positions are constants, and no longer inputs."""
        types = enumerate(self.argument_types(symbol))
        given = [self._new("arg", type, (fixed or {}).get(k)) for k, type in types]
        nodes: list[Node] = []
        outputs = self._inline(self._body(symbol), given, {}, nodes)
        inputs = tuple(value for value in given if value.constant is None)
        return rewritten(Function(self.prefix + symbol, inputs, tuple(outputs), nodes), IDIOMS)

    def _body(self, symbol: str) -> Any:
        if symbol not in self.functions or not len(self.functions[symbol].regions[0].blocks):
            raise Damaged(f"its StableHLO lacks the function {quote(symbol)}")
        return self.functions[symbol].regions[0].blocks[0]

    def _inline(
        self, block: Any, given: Sequence[Value], names: _Names, nodes: list[Node]
    ) -> list[Value]:
        """Add the block's ops to `nodes`, and give what it returns."""
        *ops, end = (view.operation for view in block)
        self._steps, self._depth = self._steps + len(ops), self._depth + 1
        if self._steps > MAX_OPS or self._depth > MAX_DEPTH:
            raise Damaged("its StableHLO functions call themselves, or unfold to millions of ops")
        self._bind(block.arguments, given, names)
        for op in ops:
            self._bind(op.results, self._convert(op, names, nodes), names)
        self._depth -= 1
        return [value for operand in end.operands for value in names[operand]]

    def _convert(self, op: Any, names: _Names, nodes: list[Node]) -> Sequence[Value]:
        kind, types = op.name, self._flat(op.results.types)
        operands = [value for operand in op.operands for value in names[operand]]
        if kind == "stablehlo.constant":
            if op not in self._constants:
                self._constants[op] = self._new("constant", types[0], constant_of(op))
            return [self._constants[op]]
        if kind in ("stablehlo.after_all", "stablehlo.create_token"):
            return [self._new("token", TOKEN, np.zeros(0, bool))]
        if kind == "stablehlo.tuple" or (
            kind == "stablehlo.convert" and [operands[0].type] == types
        ):
            return operands
        attributes = _DEFAULTS.get(kind, {}) | plain_attributes(op)
        if kind == "stablehlo.get_tuple_element":
            before = map(op.operands[0].type.get_type, range(attributes["index"]))
            return operands[len(self._flat(before)) :][: len(types)]
        if kind == "func.call":
            return self._inline(self._body(attributes["callee"]), operands, {}, nodes)
        if (numbers := _known_integers(operands)) and types:
            # A module for several platforms branches on their index. Only one branch has rules.
            if kind == "stablehlo.case":
                chosen = numbers[0] if 0 <= numbers[0] < len(op.regions) else len(op.regions) - 1
                return self._inline(op.regions[chosen].blocks[0], [], names, nodes)
            if kind in ("stablehlo.clamp", "stablehlo.convert") and types[0].dtype.kind in "iu":
                number = min(max(numbers[:2]), numbers[-1])
                return [self._new("constant", types[0], np.array(number).astype(types[0].dtype))]
        if kind == "stablehlo.composite":
            kind, attributes = self._composite(attributes)
        elif kind == "stablehlo.custom_call":
            kind = f"{kind}.{attributes.pop('call_target_name')}"
            shapes = attributes.pop("indices_of_shape_operands", ())
            operands = [value for k, value in enumerate(operands) if k not in shapes]
            if called := attributes.pop("called_computations", ()):
                attributes["called_computations"] = tuple(map(self._called, called))
        outputs = tuple(self._new(kind.rpartition(".")[2], type) for type in types)
        node = Node(kind, tuple(operands), outputs, attributes, len(nodes))
        nodes.append(_told(self._with_regions(node, op, names)))
        return outputs

    def _composite(self, attributes: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """An artifact cannot hold a `chlo` op, so it holds a composite of that name."""
        name, options = attributes["name"], attributes.get("composite_attributes", {})
        if name.startswith("chlo.") and any(not r.objections(options) for r in RULES.get(name, ())):
            return name, options
        return "stablehlo.composite", attributes | {
            "decomposition": self._called(attributes["decomposition"])
        }

    def _called(self, symbol: str) -> Function:
        return self._region(self.prefix + symbol, self._body(symbol), {})

    def _region(self, name: str, block: Any, names: _Names) -> Function:
        inputs = [self._new("arg", type) for type in self._flat(block.arguments.types)]
        nodes: list[Node] = []
        return Function(
            name, tuple(inputs), tuple(self._inline(block, inputs, names, nodes)), nodes
        )

    def _with_regions(self, node: Node, op: Any, names: _Names) -> Node:
        """What the regions use from outside becomes their last arguments, and the last operands."""
        roles = _REGIONS.get(node.op) or [f"branch{k}" for k in range(len(op.regions))]
        regions = {
            role: self._region(f"{node.name}/{role}", region.blocks[0], names)
            for role, region in zip(roles, op.regions, strict=True)
            if len(region.blocks)
        }
        captured = tuple(dict.fromkeys(v for region in regions.values() for v in _free(region)))
        if captured and node.op not in _CONTROL_FLOW:
            reason = f"The region of this {quote(node.op)} uses values from outside it."
            return replace(node, op=REFUSED, attributes={"reason": reason})
        for region in regions.values():
            region.inputs += captured
        node.inputs += captured
        if node.op == "stablehlo.while":
            regions["body"].outputs += captured
            node.outputs += tuple(self._new("captured", value.type) for value in captured)
        node.attributes |= (
            {"branches": (*regions.values(),)} if node.op == "stablehlo.case" else regions
        )
        return node

    def _bind(self, own: Any, values: Sequence[Value], names: _Names) -> None:
        rest = iter(values)
        for one in own:
            names[one] = [*itertools.islice(rest, len(self._flat([one.type])))]

    def _flat(self, types: Any) -> list[TensorType]:
        known = self._types
        return [
            t for type in types for t in known.get(type) or known.setdefault(type, to_types(type))
        ]

    def _new(self, stem: str, type: Any, constant: np.ndarray | None = None) -> Value:
        number = next(self._numbers)
        return Value(number, f"{self.prefix}{stem}_{number}", type, constant)


def _told(node: Node) -> Node:
    """With the attributes that rules may ask of a reader."""
    named = {name for rule in RULES.get(node.op, ()) for name in rule.attributes}
    if "runtime" in named:
        node.attributes["runtime"] = "xla"
    if "applies" in named and node.regions:
        node.attributes["applies"] = sole_op(node.regions[-1]) or ""
    return node


def _known_integers(operands: Sequence[Value]) -> list[int]:
    """All of them, if each is an integer constant of rank 0, or else none."""
    xs: Any = [value.constant for value in operands]
    known = all(isinstance(x, np.ndarray) and not x.ndim and x.dtype.kind in "iu" for x in xs)
    return [*map(int, xs)] if known else []


def _free(region: Function) -> list[Value]:
    defined = {*region.inputs, *(value for node in region.nodes for value in node.outputs)}
    used = (*(value for node in region.nodes for value in node.operands), *region.outputs)
    return [value for value in used if value.constant is None and value not in defined]
