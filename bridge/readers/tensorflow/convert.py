"""Turn a dataflow body into a function of the IR, whose nodes are in program order."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bridge.errors import Damaged, UnsupportedModel
from bridge.ir import Function, Node, Value, Variable
from bridge.ir.graph import REFUSED, Deferred, Stored, sole_op
from bridge.readers.tensorflow import kinds
from bridge.readers.tensorflow.dataflow import ALIAS, ARGUMENT, Body, End, Op, origin
from bridge.readers.tensorflow.frames import INDEX, Irregular, structured
from bridge.readers.tensorflow.modules import called_module
from bridge.readers.tensorflow.scopes import CUSTOM_GRADIENT, Library
from bridge.readers.tensorflow.values import (
    function_attributes,
    plain_attributes,
    to_array,
    to_type,
    type_named,
    whole_shape,
)
from bridge.text import quote
from lowerings.context import Ref
from lowerings.tf.tables import MutableTable
from lowerings.types import OpaqueType, TensorType, Type


@dataclass
class Converter:
    """For one model. A resource's handle becomes a constant, also inside the regions it enters."""

    library: Library
    restore: Callable[[bytes, bytes], Stored] | None = None
    """A checkpoint's tensor, by its key and the part of it that is wanted."""
    variables: dict[str, Variable] = field(default_factory=dict)
    origins: dict[Value, Op] = field(default_factory=dict)
    """The op behind each node's first result."""
    constants: dict[str, np.ndarray] = field(default_factory=dict)

    def function(
        self, name: str, body: Body, given: Sequence[Value], region: bool = False
    ) -> Function:
        """Only a region gives a TF1 reference variable itself, in place of its value."""
        builder = _Builder(self, body, given)
        outputs = builder.outputs() if region else [*map(builder.read, builder.outputs())]
        return Function(name, tuple(builder.inputs), tuple(outputs), builder.nodes)


class _Builder:
    def __init__(self, converter: Converter, body: Body, given: Sequence[Value]) -> None:
        self.converter, self.library, self.body = converter, converter.library, body
        self.numbers = itertools.count()
        self.nodes: list[Node] = []
        self.inputs = [self._new(value.name, value.type) for value in given]
        self.results: dict[Op, Sequence[Value]] = {
            op: [outer if isinstance(outer.constant, Ref) else inner]
            for op, outer, inner in zip(body.arguments, given, self.inputs, strict=True)
        }

    def outputs(self) -> list[Value]:
        try:
            ops = structured(self.body).ops()
        except Irregular as error:
            return [
                self._refuse(e.name, type_named("float32"), str(error)) for e in self.body.results
            ]
        for op in ops:
            if op.kind != ARGUMENT:
                self.results[op] = self._convert(op, [*map(self._value, op.inputs)])
        return [*map(self._value, self.body.results)]

    def read(self, value: Value) -> Value:
        """Any op but those that change it takes a TF1 reference variable's present value."""
        if not (isinstance(value.type, OpaqueType) and value.type.element):
            return value
        result = self._new(value.name, value.type.element)
        self._emit("tf.ReadVariableOp", [value], [result], {})
        return result

    def _convert(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        kind = op.kind
        if kind in (ALIAS, "RefIdentity"):
            return operands
        if kind in kinds.SILENT:
            return []
        if kind == INDEX:
            return [self._new("index", type_named("int32", ()), np.array(int(op.name), np.int32))]
        if kind in kinds.HANDLES:
            return [self._handle(op)]
        if kind == "Const" or kind in kinds.PLACEHOLDERS:
            return [self._leaf(op)]
        if kind == "RestoreV2" and self.converter.restore:
            return self._restored(op, self.converter.restore)
        # The regions made from TF1's control flow may take references, and so may a few ops.
        kept = len(operands) if op.regions else kind in kinds.TAKE_A_REFERENCE
        operands = [*operands[:kept], *map(self.read, operands[kept:])]
        if kind in kinds.FORWARDS:
            return operands
        if kind == CUSTOM_GRADIENT:
            return self._custom_gradient(op, operands)
        if kind == "XlaCallModule":
            return self._call_module(op, operands)
        if kind in kinds.LOOPS:
            return self._loop(op, operands)
        if kind in kinds.BRANCHES and operands:
            return self._branch(op, [self.read(operands[0]), *operands[1:]])
        if kind in kinds.GIVE_THEIR_REFERENCE:
            return self._node(op, operands, [], {}) or operands[:1]
        return self._node(op, operands, self.library.types(op), self._regions(op, None))

    def _node(
        self, op: Op, operands: list[Value], types: Sequence[Type], regions: dict[str, Any]
    ) -> list[Value]:
        name = f"tf.{op.kind}"
        attributes = plain_attributes(name, op.attrs) | regions
        if op.kind == "Assert":
            operands, attributes = operands[:1], {"message": _message(op)}
        if isinstance(combiner := regions.get(kinds.COMBINERS.get(op.kind, "")), Function):
            attributes["applies"] = sole_op(combiner) or ""
        if op.kind in kinds.RANDOM_OPS:
            operands = [*operands, self._draws(op)]
        outputs = [self._new(End(op, k).name, type) for k, type in enumerate(types)]
        self._emit(name, operands, outputs, attributes)
        self.converter.origins.update(dict.fromkeys(outputs[:1], op))
        return outputs

    def _call_module(self, op: Op, operands: list[Value]) -> list[Value]:
        """A refusal waits until the op is needed, which that of a saved gradient may never be."""
        types, attributes = self.library.types(op), plain_attributes(f"tf.{op.kind}", op.attrs)
        try:
            module = called_module(op.name, attributes, len(operands), len(types))
        except UnsupportedModel as error:
            return [self._refuse(op.name, type, str(error)) for type in types]
        return self._node(op, operands, types, {"module": module})

    def _loop(self, op: Op, operands: list[Value]) -> list[Value]:
        regions = self._regions(op, operands)
        body = regions.get("body")
        if not isinstance(body, Function) or len(body.outputs) != len(operands):
            raise Damaged(f"the body of {quote(op.name)} does not give what it takes")
        return self._choice(op, operands, regions, [operands, body.outputs])

    def _branch(self, op: Op, operands: list[Value]) -> list[Value]:
        regions = self._regions(op, operands[1:])
        arms = Node(op.kind, (), (), regions, 0).regions
        if len({len(arm.outputs) for arm in arms}) != 1:
            raise Damaged(f"the branches of {quote(op.name)} do not match")
        return self._choice(op, operands, regions, [arm.outputs for arm in arms])

    def _choice(
        self, op: Op, operands: list[Value], regions: dict[str, Any], rows: list[Sequence[Value]]
    ) -> list[Value]:
        """Each result comes from one of `rows`."""
        results = self._node(op, operands, [_unshaped(value.type) for value in rows[0]], regions)
        for k, column in enumerate(zip(*rows, strict=True)):
            refs = {v.constant if isinstance(v.constant, Ref) else None for v in column}
            if len(refs) > 1:
                reason = "Which variable it gives depends on the data. Choose among values instead."
                results[k] = self._refuse(op.name, column[0].type, reason)
            elif None not in refs:
                results[k] = column[0]
        return results

    def _regions(self, op: Op, passed: Sequence[Value] | None) -> dict[str, Any]:
        given = [replace(value, type=_unshaped(value.type)) for value in passed or ()]
        found: dict[str, Any] = {
            key: self.converter.function(f"{op.name}/{key}", body, given, region=True)
            for key, body in op.regions.items()
        }
        for key, names in function_attributes(op.attrs).items():
            if isinstance(names, str):
                found[key] = self._region(op, names, key, passed)
            else:
                found[key] = tuple(
                    self._region(op, n, f"{key}{k}", passed) for k, n in enumerate(names)
                )
        return found

    def _region(self, op: Op, name: str, role: str, passed: Sequence[Value] | None) -> Function:
        owner, arguments = f"{op.name}/{role}", self.library.function(name).signature.input_arg
        given = [Value(0, f"{owner}/{a.name}", to_type(a.type)) for a in arguments]
        if passed is not None:
            if len(passed) != len(given):
                raise Damaged(f"{quote(op.name)} gives {quote(name)} the wrong number of arguments")
            pairs = zip(given, passed, strict=True)
            given = [b if isinstance(b.type, OpaqueType) else a for a, b in pairs]
        return self.converter.function(owner, op.scope.region(name, owner), given, region=True)

    def _custom_gradient(self, op: Op, operands: list[Value]) -> list[Value]:
        """The operands past those that it forwards are captured by the gradient."""
        forwarded = operands[: len(op.attrs["T"].list.type)]
        outputs = [self._new(End(op, k).name, value.type) for k, value in enumerate(forwarded)]
        name = self.library.gradient_of(op)
        gradient = Deferred(self._region(op, name, "gradient", None))
        attributes = {"gradient": gradient, "targets": self.library.gradient_targets(name)}
        self._emit("bridge.custom_gradient", operands, outputs, attributes)
        pairs = zip(forwarded, outputs, strict=True)
        return [old if isinstance(old.type, OpaqueType) else new for old, new in pairs]

    def _leaf(self, op: Op) -> Value:
        """Strings, and placeholders that are not fed, have no value."""
        type, constants = self.library.types(op)[0], self.converter.constants
        if op.kind != "Const" or isinstance(type, OpaqueType):
            return self._new(op.name, type)
        if op.name not in constants:
            constants[op.name] = to_array(op.attrs["value"].tensor)
        return self._new(op.name, type, constants[op.name])

    def _handle(self, op: Op) -> Value:
        element: Any = to_type(op.attrs["dtype"].type) if op.kind in kinds.REFERENCES else None
        return self._new(op.name, OpaqueType("resource", element), resource_of(op))

    def _restored(self, op: Op, restore: Callable[[bytes, bytes], Stored]) -> list[Value]:
        keys, parts = ([*origin(e).op.attrs["value"].tensor.string_val] for e in op.inputs[1:3])
        parts += (parts[-1:] or [b""]) * len(keys)
        listed = zip(self.library.types(op), keys, parts, strict=False)
        return [self._new(op.name, type, restore(key, part)) for type, key, part in listed]

    def _draws(self, op: Op) -> Value:
        type = TensorType((), np.dtype(np.uint64))
        fresh = Variable(f"{op.name}.draws", type, np.zeros((), type.dtype))
        variable = self.converter.variables.setdefault(fresh.name, fresh)
        return Value(next(self.numbers), variable.name, type, variable=variable)

    def _refuse(self, name: str, type: Type, reason: str) -> Value:
        result = self._new(name, type)
        self._emit(REFUSED, [], [result], {"reason": reason})
        return result

    def _value(self, end: End) -> Value:
        results = self.results[end.op]
        if end.position >= len(results):
            results = self._more_results(end)
        return results[end.position]

    def _more_results(self, end: End) -> Sequence[Value]:
        """Only its users tell how many results an op has that nothing describes."""
        op, first = end.op, next(iter(self.results[end.op]), None)
        node = next((n for n in reversed(self.nodes) if n.outputs[:1] == (first,)), None)
        if not node or self.library.describes(op) or end.position > 2**10:
            raise Damaged(f"it refers to {quote(end.name)}, which that op does not give")
        more = range(len(node.outputs), end.position + 1)
        node.outputs += tuple(self._new(End(op, k).name, node.outputs[0].type) for k in more)
        self.results[op] = node.outputs
        return node.outputs

    def _new(self, name: str, type: Type, constant: Any = None) -> Value:
        return Value(next(self.numbers), name, type, constant)

    def _emit(
        self, op: str, inputs: Sequence[Value], outputs: Sequence[Value], attributes: Any
    ) -> None:
        self.nodes.append(Node(op, tuple(inputs), tuple(outputs), attributes, len(self.nodes)))


def _unshaped(type: Type) -> Type:
    return replace(type, shape=None) if isinstance(type, TensorType) else type


def resource_of(op: Op) -> Ref:
    """Handles with the same container and shared name are one resource."""
    container, shared = (
        op.attrs[key].s.decode(errors="backslashreplace") if key in op.attrs else ""
        for key in ("container", "shared_name")
    )
    name = f"{container}{'/' * bool(container)}{shared or op.name}"
    if op.kind not in kinds.MUTABLE_TABLES:
        return Ref(name)
    shape = whole_shape(op.attrs["value_shape"].shape) if "value_shape" in op.attrs else ()
    return MutableTable(name, shape)


def _message(op: Op) -> str:
    """The constant strings among what a failed Assert prints."""
    sources = (origin(end).op for end in op.inputs[1:])
    texts = (t for s in sources if s.kind == "Const" for t in s.attrs["value"].tensor.string_val)
    return " ".join(b" ".join(texts).decode(errors="backslashreplace").split())
