"""MLIR's types, constants and attributes as plain Python."""

from __future__ import annotations

import math
import re
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the names of the narrow types)
import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from bridge.errors import UnsupportedModel
from bridge.text import quote
from lowerings.types import TensorType

TOKEN = TensorType((0,), np.dtype(bool))
"""A token only orders effects, and nodes are in order anyway, so it is an empty array."""

_SPELLINGS = {
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    "i1": "bool",
    "index": "int64",
}
_STEMS = {"f": "float", "i": "int", "si": "int", "ui": "uint"}
_ELEMENT = re.compile(r"(f|[su]?i)(\d+)(E\w+)?")
_ENUM = re.compile(r"#\w+<\w+ (\w+)>")
_DENSE = re.compile(r"dense<([^>]*)>")
_FIELD = re.compile(r"(\w+) = (\[[^]]*]|-?\d+)")
_CONVOLUTION_FIELDS = [
    f"{operand}_{field}"
    for operand in ("input", "kernel", "output")
    for field in (
        ("input_feature_dimension", "output_feature_dimension", "spatial_dimensions")
        if operand == "kernel"
        else ("batch_dimension", "feature_dimension", "spatial_dimensions")
    )
]
_HINTS = frozenset(
    """algorithm api_version known_expanding_dimensions known_nonexpanding_dimensions
    has_side_effect operand_layouts output_operand_aliases precision_config result_accuracy
    result_layouts""".split()  # noqa: SIM905
)
_DICTIONARIES = ("backend_config", "mhlo.attributes", "mhlo.backend_config")


def to_types(type: Any) -> list[TensorType]:
    """One, or the leaves of a tuple."""
    if isinstance(type, ir.TupleType):
        return [leaf for k in range(type.num_types) for leaf in to_types(type.get_type(k))]
    if isinstance(type, ir.RankedTensorType):
        return [TensorType(tuple(n if n >= 0 else None for n in type.shape), _dtype(type))]
    if isinstance(type, ir.UnrankedTensorType):
        return [TensorType(None, _dtype(type))]
    if str(type).endswith("hlo.token"):
        return [TOKEN]
    raise UnsupportedModel(f"It has a value of the type {quote(str(type))}.")


def constant_of(op: Any) -> np.ndarray:
    """The bindings give no buffer for narrow and complex types, so those are read as printed."""
    ((type,),) = map(to_types, op.results.types)
    shape: Any = type.shape
    if type.dtype.kind in "biuf" and type.dtype.isbuiltin == 1:
        value = op.attributes["value"]
        if isinstance(value, ir.DenseElementsAttr):
            view = np.asarray(value).view(type.dtype)
            flat = view.flat[:1] if value.is_splat else view.copy()
            return np.broadcast_to(flat.reshape(() if value.is_splat else shape), shape)
    elif printed := _DENSE.search(op.get_asm(use_local_scope=True)):
        flat = _elements(printed[1], type.dtype)
        return np.broadcast_to(flat.reshape(shape if flat.size == math.prod(shape) else ()), shape)
    raise UnsupportedModel(f"A constant of {type} is not stored as dense elements.")


def plain_attributes(op: Any) -> dict[str, Any]:
    """Without hints. Dimension numbers and a custom call's options become attributes each."""
    found: dict[str, Any] = {}
    for name, attribute in _items(op.attributes):
        if name in _DICTIONARIES:
            found |= _plain(attribute) if isinstance(attribute, ir.DictAttr) else {}
        elif name.endswith("dimension_numbers"):
            found |= _dimension_numbers(attribute)
        elif not (name in _HINTS or "." in name or name.startswith("_")):
            value = _plain(attribute)
            found[name] = tuple(value.ravel().tolist()) if isinstance(value, np.ndarray) else value
    return found


def _dtype(type: Any) -> np.dtype:
    name = str(type.element_type)
    if parts := _ELEMENT.fullmatch(name):
        spelled = f"{_STEMS[parts[1]]}{parts[2]}" + (f"_{parts[3].lower()}" if parts[3] else "")
    try:
        return np.dtype(_SPELLINGS.get(name) or (spelled if parts else "?!"))
    except TypeError:
        raise UnsupportedModel(f"It has elements of the type {quote(name)}.") from None


def _elements(printed: str, dtype: np.dtype) -> np.ndarray:
    """Long lists are printed as bytes, and infinities and NaN as their bits."""
    if printed.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(printed[3:-1]), dtype)
    part = np.finfo(dtype).dtype if dtype.kind == "c" else dtype

    def number(word: str) -> Any:
        if word.startswith("0x"):
            return np.array(int(word, 16), f"uint{8 * part.itemsize}").view(part)
        return np.array(float(word)).astype(part)

    return np.array([*map(number, re.findall(r"[-+\w.]+", printed))], part).view(dtype)


def _items(attributes: Any) -> list[tuple[str, Any]]:
    return [(item.name, item.attr) for item in map(attributes.__getitem__, range(len(attributes)))]


def _plain(attribute: Any) -> Any:
    """What has no counterpart in Python stays as it is printed."""
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes.decode(errors="backslashreplace")
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.FlatSymbolRefAttr):
        return attribute.value
    if isinstance(attribute, ir.DenseI64ArrayAttr | ir.DenseBoolArrayAttr):
        return tuple(attribute)
    if isinstance(attribute, ir.ArrayAttr):
        return tuple(map(_plain, attribute))
    if isinstance(attribute, ir.DictAttr):
        return {name: _plain(item) for name, item in _items(attribute)}
    if isinstance(attribute, ir.DenseElementsAttr) and _dtype(attribute.type).isbuiltin == 1:
        return np.array(attribute)
    printed = str(attribute)
    return enum[1] if (enum := _ENUM.fullmatch(printed)) else printed


def _dimension_numbers(attribute: Any) -> dict[str, Any]:
    if stablehlo.ConvDimensionNumbers.isinstance(attribute):
        numbers = stablehlo.ConvDimensionNumbers(attribute)
        fields = {name: getattr(numbers, name) for name in _CONVOLUTION_FIELDS}
        return {name: x if isinstance(x, int) else tuple(x) for name, x in fields.items()}
    return {
        name: tuple(map(int, re.findall(r"-?\d+", text))) if text.startswith("[") else int(text)
        for name, text in _FIELD.findall(str(attribute))
    }
