"""StableHLO's reference interpreter as the oracle, for the ops that LiteRT has no kernel for."""

import numpy as np
from jax.extend.mlir import ir
from jax.interpreters.mlir import dtype_to_ir_type, make_ir_context
from jaxlib.mlir.dialects import stablehlo

from tests.harness.case import Case
from tests.harness.flatbuffer import Graph
from tests.harness.tensors import Tensor

_SCALARS = {"dimension", "iota_dimension", "feature_group_count", "batch_group_count"}
_VIEWABLE = {"bool": "uint8", "bfloat16": "float32", "complex64": "float32"}
_COMPARE_TYPES = {"FLOAT_TOTAL_ORDER": "TOTALORDER"}


def specified(op, /, *operands, **options):
    """A `Case`, of one op or a `Graph`. A result's type needs a shape unless its operand has it."""
    case = Case(op, *operands, **options)
    case.oracle = lambda *inputs: _interpret(case.graph, inputs)
    return case


def region(op, type, **attributes):
    """A region that applies one op to two scalars."""
    graph = Graph("region")
    return graph.returns(graph.op(op, type[()], type[()], **{"out": type[()], **attributes}))


def _interpret(graph, inputs):
    with make_ir_context(), ir.Location.unknown():
        lines, types = _body(graph, "v", dict(zip(graph.inputs, inputs, strict=True)))
        fetched = {}
        for k in graph.outputs:
            whole = ir.ShapedType(ir.Type.parse(types[k]))
            # Python cannot view MLIR's booleans, bfloat16 and complex numbers.
            element = _VIEWABLE.get(graph.tensors[k].element, graph.tensors[k].element)
            part = _type(Tensor(element)[whole.shape])
            for op in ("real", "imag") if graph.tensors[k].dtype.kind == "c" else ("convert",):
                lines.append(f"%{op}{k} = stablehlo.{op} %v{k} : ({whole}) -> {part}")
                fetched[f"%{op}{k}"] = part
        names, listed = ", ".join(fetched), ", ".join(fetched.values())
        text = f"func.func @main() -> ({listed}) {{ {' '.join(lines)} return {names} : {listed} }}"
        parts = map(_array, stablehlo.eval_module(ir.Module.parse(text), []))
        return [
            (next(parts) + 1j * next(parts) if dtype.kind == "c" else next(parts)).astype(dtype)
            for dtype in (graph.tensors[k].dtype for k in graph.outputs)
        ]


def _array(attribute):
    shape = ir.ShapedType(attribute.type).shape
    return np.zeros(shape) if 0 in shape else np.array(ir.DenseElementsAttr(attribute))


def _type(tensor):
    return str(ir.RankedTensorType.get([*map(int, tensor.shape)], dtype_to_ir_type(tensor.dtype)))


def _body(graph, stem, values):
    types = {k: _type(t) for k, t in enumerate(graph.tensors) if t.shape is not None}
    values = {k: t.values for k, t in enumerate(graph.tensors) if t.role == "constant"} | values
    lines = []
    for k, x in values.items():
        literal = str(x.tolist()).lower() if x.dtype == bool else f'"0x{x.tobytes().hex()}"'
        lines.append(
            f"%{stem}{k} = stablehlo.constant dense<{literal if x.size else ''}> : {types[k]}"
        )
    for op, inputs, outputs, _, attributes in graph.operators:
        for k in outputs:
            if k not in types:
                shape = [*map(int, ir.ShapedType(ir.Type.parse(types[inputs[0]])).shape)]
                types[k] = _type(Tensor(graph.tensors[k].element)[shape])
        regions = [_region(a, f"{stem}r") for a in attributes.values() if isinstance(a, Graph)]
        ends = [", ".join(f"%{stem}{k}" for k in ks) for ks in (outputs, inputs)]
        typed = [", ".join(types[k] for k in ks) for ks in (inputs, outputs)]
        lines.append(
            f'{ends[0]} = "{op}"({ends[1]}) {"".join(regions)} '
            f"{{{', '.join(_attributes(op, attributes))}}} : ({typed[0]}) -> ({typed[1]})"
        )
    return lines, types


def _region(graph, stem):
    lines, types = _body(graph, stem, {})
    arguments = ", ".join(f"%{stem}{k}: {types[k]}" for k in graph.inputs)
    results = ", ".join(f"%{stem}{k}" for k in graph.outputs)
    typed = ", ".join(types[k] for k in graph.outputs)
    return f"({{ ^b({arguments}): {' '.join(lines)} stablehlo.return {results} : {typed} }})"


def _attributes(op, attributes):
    rest = {k: v for k, v in attributes.items() if not isinstance(v, Graph)}
    rest.pop("precision_config", None)

    def grouped(name, kind, *parts):
        keys = [key for key in list(rest) if any(part in key for part in parts)]
        fields = ", ".join(f"{key} = {rest.pop(key)}" for key in keys)
        return f"{name} = #stablehlo.{kind}{fields}>"

    if op == "stablehlo.dot_general":
        yield grouped("dot_dimension_numbers", "dot<", "_dimensions")
    if op == "stablehlo.convolution":
        yield grouped("dimension_numbers", "conv<raw ", "_dimension")
    if op == "stablehlo.gather":
        yield grouped("dimension_numbers", "gather<", "_dim", "_map")
    if op == "stablehlo.scatter":
        yield grouped("scatter_dimension_numbers", "scatter<", "_dim")
    for name, value in rest.items():
        if name == "comparison_direction":
            yield f"{name} = #stablehlo<comparison_direction {value}>"
        elif name == "compare_type":
            yield f"{name} = #stablehlo<comparison_type {_COMPARE_TYPES.get(value, value)}>"
        elif name == "padding":
            pairs = np.reshape(value, (-1, 2)).tolist()
            yield f"{name} = dense<{pairs}> : tensor<{len(pairs)}x2xi64>"
        elif name in _SCALARS or isinstance(value, bool):
            yield f"{name} = {str(value).lower()}"
        else:
            element = "i1" if name == "window_reversal" else "i64"
            yield f"{name} = array<{element}{': ' * bool(value)}{str(list(value))[1:-1].lower()}>"
