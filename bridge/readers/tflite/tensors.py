"""A `.tflite` tensor's type and data."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bridge.errors import Damaged, UnsupportedModel
from bridge.ir import Stored
from bridge.readers.tflite.buffers import tensor_bytes
from bridge.readers.tflite.packed import Packed, bits_of
from bridge.readers.tflite.quantization import quantization
from bridge.readers.tflite.schema import File, at, called, enum_names, items
from bridge.readers.tflite.sparse import Sparse, sparse_levels
from lowerings.types import OpaqueType, TensorType, Type

_OPAQUE = {
    schema.TensorType.STRING: OpaqueType("string"),
    schema.TensorType.RESOURCE: OpaqueType("resource"),
    schema.TensorType.VARIANT: OpaqueType("list"),
}
_FLOAT8 = {"float8_e4m3fn": ml_dtypes.float8_e4m3fn, "float8_e5m2": ml_dtypes.float8_e5m2}


def element_type(code: int) -> np.dtype:
    name = enum_names(schema.TensorType).get(code)
    if name is None:
        raise UnsupportedModel(f"tensor type {code} is newer than the installed ai-edge-litert.")
    return np.dtype(_FLOAT8.get(name.lower(), name.lower()))


def tensor_type(tensor: Any, graph: Any, file: File) -> Type:
    if tensor.type in _OPAQUE:
        return _OPAQUE[tensor.type]

    def constant(index: int) -> np.ndarray:
        other = at(graph.tensors, index, "tensor")
        data = None if other.type in _OPAQUE else _data(other, file)
        if data is None:
            raise UnsupportedModel(f"{called(tensor)} has a quantization that is not constant.")
        return _on_host(data)

    dtype = element_type(tensor.type)
    sizes = items(tensor.shapeSignature) or items(tensor.shape)
    shape = tuple(None if size < 0 else size for size in sizes)
    return TensorType(shape, dtype, quantization(tensor, dtype, constant))


def tensor_data(tensor: Any, type: Type, file: File) -> np.ndarray | Stored | None:
    """A constant's value, as a view of the file. None for any other tensor."""
    return _data(tensor, file) if isinstance(type, TensorType) else None


def _data(tensor: Any, file: File) -> np.ndarray | Packed | Sparse | None:
    raw, shape = tensor_bytes(tensor, file), tuple(items(tensor.shape))
    if raw is None and not tensor.sparsity:
        return None
    if min(shape, default=0) < 0:
        raise Damaged(f"{called(tensor)} is a constant with a negative size")
    if tensor.sparsity:
        levels, count = sparse_levels(tensor, shape)
        if raw is None and count:
            return None
        return Sparse(_on_host(_elements(tensor, raw, (count,))), levels, shape)
    return _elements(tensor, raw, shape)


def _elements(tensor: Any, raw: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | Packed:
    dtype = element_type(tensor.type)
    raw = np.zeros(0, np.uint8) if raw is None else raw
    size = -(-math.prod(shape) * bits_of(dtype) // 8)
    if raw.size < size:
        raise Damaged(f"{called(tensor)} is {TensorType(shape, dtype)} but has {raw.size} bytes")
    if bits_of(dtype) < 8:
        return Packed(raw[:size], dtype, shape)
    return raw[:size].view(dtype).reshape(shape)


def _on_host(data: np.ndarray | Packed | Sparse) -> np.ndarray:
    if isinstance(data, Packed):
        return data.on_host()
    return data.load() if isinstance(data, Sparse) else data
