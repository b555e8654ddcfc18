"""Build `.tflite` files. It shares nothing with the reader but LiteRT's generated classes."""

import functools
from dataclasses import dataclass, replace

import flatbuffers
import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.harness.options import options_for
from tests.harness.tensors import Dynamic, Tensor, const


@dataclass(frozen=True)
class Handle:
    index: int


class Graph:
    """A subgraph. Pass one as an attribute, as in `body_subgraph_index=graph`, to call it."""

    def __init__(self, name="main"):
        self.name = name
        self.tensors, self.names, self.operators = [], [], []
        self.inputs, self.outputs = [], []

    def tensor(self, tensor, name=None):
        """A handle for a constant or a variable that several ops use."""
        self.names.append(name or f"t{len(self.tensors)}")
        self.tensors.append(tensor)
        return Handle(len(self.tensors) - 1)

    def input(self, tensor, name=None):
        self.inputs.append(self.tensor(tensor, name or f"x{len(self.inputs)}").index)
        return Handle(self.inputs[-1])

    def op(self, op, /, *operands, out=None, named=None, intermediates=(), **attributes):
        """Append an op, and give its result or a list of them.

        An operand is a handle, None, a description, or the values of a constant. `out` is a type
        or a list of types, by default the first operand's.
        """
        inputs = [self._operand(operand) for operand in operands]
        if out is None:
            out = self.tensors[inputs[0]].type
        results = [self.tensor(t, named) for t in (out if isinstance(out, list) else [out])]
        inner = [self.tensor(t).index for t in intermediates]
        self.operators.append((op, inputs, [r.index for r in results], inner, attributes))
        return results if isinstance(out, list) else results[0]

    def returns(self, *results):
        self.outputs = [result.index for result in results]
        return self

    def _operand(self, operand):
        if operand is None:
            return -1
        if not isinstance(operand, Handle | Tensor):
            operand = const(operand)
        if isinstance(operand, Tensor):
            operand = (self.input if operand.role == "input" else self.tensor)(operand)
        return operand.index


def build(*graphs, signatures=None, seed=0, shapes=None, edit=None):
    """The file's bytes.

    Args:
        signatures: {key: (graph, {input name: handle}, {output name: handle})}.
        shapes: {tensor index: shape} for the first graph's tensors that declare none.
        edit: called with the finished `ModelT`.
    """
    model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
    graphs, rng = list(graphs), np.random.default_rng(seed)

    def number(graph):
        if graph not in graphs:
            graphs.append(graph)
        return graphs.index(graph)

    for graph in graphs:  # Grows as callees turn up.
        known = (shapes or {}) if graph is graphs[0] else {}
        model.subgraphs.append(_subgraph(graph, model, rng, number, known))
    model.signatureDefs = [
        schema.SignatureDefT(*map(_tensor_maps, ends), key, number(graph))
        for key, (graph, *ends) in (signatures or {}).items()
    ]
    if edit:
        edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def pack(values):
    """Bytes as the file holds them: types narrower than a byte go lowest bits first."""
    bits = ml_dtypes.iinfo(values.dtype).bits if "int" in values.dtype.name else 8
    raw = np.frombuffer(values.tobytes(), np.uint8)
    if bits >= 8:
        return raw
    return np.packbits(np.unpackbits(raw[:, None], 1, bits, "little"), bitorder="little")


def _subgraph(graph, model, rng, number, shapes):
    made = schema.SubGraphT([], graph.inputs, graph.outputs, [], graph.name)
    for k, (tensor, name) in enumerate(zip(graph.tensors, graph.names, strict=True)):
        if tensor.shape is None:
            tensor = replace(tensor, shape=shapes.get(k, ()))
        made.tensors.append(_tensor(tensor, name, model, rng))
    for tensor, written in zip(graph.tensors, list(made.tensors), strict=True):
        if tensor.edit:
            tensor.edit(written, made, model)
    for op, inputs, outputs, inner, attributes in graph.operators:
        operator = schema.OperatorT(len(model.operatorCodes), inputs, outputs, intermediates=inner)
        if op.startswith("tfl.custom."):
            code, custom = schema.BuiltinOperator.CUSTOM, op.removeprefix("tfl.custom.")
            raw = attributes.get("custom_option", flexbuffers.Dumps(attributes) * bool(attributes))
            operator.customOptions = np.frombuffer(raw, np.uint8)
        else:
            name, custom = op.removeprefix("tfl.").replace(".", "_").upper(), None
            code = getattr(schema.BuiltinOperator, name)
            numbered = functools.partial(_numbered, number=number)
            options_for(operator, name, {k: numbered(v) for k, v in attributes.items()})
        version = 2 if op == "tfl.broadcast_to" else 1  # LiteRT has no first version of that.
        model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom, version, code))
        made.operators.append(operator)
    return made


def _numbered(value, number):
    if isinstance(value, list | tuple):
        return [_numbered(item, number) for item in value]
    return number(value) if isinstance(value, Graph) else value


def _tensor(tensor, name, model, rng):
    code = getattr(schema.TensorType, tensor.element.upper())
    made = schema.TensorT([int(size) for size in tensor.shape], code, name=name)
    made.isVariable = tensor.role == "variable"
    if any(isinstance(size, Dynamic) for size in tensor.shape):
        made.shapeSignature = [-1 if isinstance(size, Dynamic) else size for size in tensor.shape]
    if tensor.scales:
        made.quantization = schema.QuantizationParametersT(
            scale=list(tensor.scales),
            zeroPoint=list(tensor.zero_points),
            quantizedDimension=tensor.axis,
        )
    if tensor.role == "constant":
        made.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT(pack(tensor.sample(rng))))
    return made


def _tensor_maps(ends):
    return [schema.TensorMapT(name, handle.index) for name, handle in ends.items()]
