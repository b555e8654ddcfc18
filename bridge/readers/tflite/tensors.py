"""A `.tflite` tensor's type and data."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bridge.errors import UnsupportedModel
from bridge.ir import Stored
from bridge.readers.tflite.schema import Damaged, File, at, enum_names, items, text
from bridge.text import quote
from lowerings.types import OpaqueType, QType, TensorType, Type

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
    dtype = element_type(tensor.type)
    sizes = items(tensor.shapeSignature) or items(tensor.shape)
    shape = tuple(None if size < 0 else size for size in sizes)
    return TensorType(shape, dtype, _quantization(tensor, dtype))


def tensor_data(tensor: Any, type: Type, file: File) -> np.ndarray | Stored | None:
    """A constant's value, as a view of the file. None for any other tensor."""
    if not isinstance(type, TensorType):
        return None
    if tensor.externalBuffer or tensor.sparsity:
        raise UnsupportedModel(f"{_called(tensor)} is sparse or is stored in another file.")
    raw = _buffer(tensor, file)
    if raw is None:
        return None
    shape = items(tensor.shape)
    size = math.prod(shape) * type.dtype.itemsize
    if min(shape, default=0) < 0 or raw.size < size:
        raise Damaged(f"{_called(tensor)} is {type} but has {raw.size} bytes")
    return raw[:size].view(type.dtype).reshape(shape)


def _buffer(tensor: Any, file: File) -> np.ndarray | None:
    if tensor.buffer == 0:
        return None
    buffer = at(file.model.buffers, tensor.buffer, "buffer")
    if buffer.offset > 1:
        return file.bytes_at(buffer.offset, buffer.size)
    return buffer.data if buffer.data is not None and len(buffer.data) else None


def _quantization(tensor: Any, dtype: np.dtype) -> QType | None:
    stored = tensor.quantization
    if stored is None or "int" not in dtype.name:
        return None
    if stored.details is not None:
        raise UnsupportedModel(f"{_called(tensor)} has a quantization that bridge cannot read.")
    if stored.scale is None or not stored.scale.size:
        return None
    scales = stored.scale
    zero_points = np.array(items(stored.zeroPoint) or [0], np.int64)
    if zero_points.size not in (1, scales.size) or not np.all(np.isfinite(scales) & (scales >= 0)):
        raise Damaged(f"{_called(tensor)} has impossible scales or zero points")
    if scales.size == 1:
        return QType.per_tensor(dtype, scales[0], zero_points[0])
    shape = items(tensor.shape)
    # An early converter gave a bias the quantized dimension of its filter.
    axis = 0 if len(shape) == 1 else stored.quantizedDimension
    if at(shape, axis, "quantized dimension") != scales.size:
        raise Damaged(f"{_called(tensor)} has {scales.size} scales for {shape[axis]} channels")
    return QType(dtype, scales, np.broadcast_to(zero_points, scales.shape), axis)


def _called(tensor: Any) -> str:
    return f"the tensor {quote(text(tensor.name))}"
