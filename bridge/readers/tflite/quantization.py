"""A tensor's quantization: per tensor, per channel, in blocks or over several axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bridge.errors import Damaged, UnsupportedModel
from bridge.readers.tflite.schema import at, called, items
from lowerings.types import QType, is_float


def quantization(
    tensor: Any, dtype: np.dtype, constant: Callable[[int], np.ndarray]
) -> QType | None:
    """`constant` gives the value of another tensor of the subgraph, by its index."""
    stored = tensor.quantization
    if stored is None or "int" not in dtype.name:
        return None
    if stored.detailsType:
        return _detailed(tensor, dtype, constant)
    if stored.scale is None or not stored.scale.size:
        return None
    scales = stored.scale
    zero_points = _zero_points(tensor, scales, np.array(items(stored.zeroPoint) or [0]))
    if scales.size == 1:
        return QType.per_tensor(dtype, scales[0], zero_points[0])
    shape = items(tensor.shape)
    # An early converter gave a bias the quantized dimension of its filter.
    axis = 0 if len(shape) == 1 else stored.quantizedDimension
    if at(shape, axis, "quantized dimension") != scales.size:
        raise Damaged(f"{called(tensor)} has {scales.size} scales for {shape[axis]} channels")
    return QType(dtype, scales, zero_points, axis)


def _detailed(tensor: Any, dtype: np.dtype, constant: Callable[[int], np.ndarray]) -> QType:
    """Scales and zero points are tensors of their own, with an element for each block."""
    details, shape = tensor.quantization.details, items(tensor.shape)
    if not isinstance(details, schema.BlockwiseQuantizationT | schema.MultiAxisQuantizationT):
        raise UnsupportedModel(f"{called(tensor)} has a quantization that bridge cannot read.")
    block = _block_shape(details, shape)
    if not shape or len(block) != len(shape) or min(block) < 1 or min(shape) < 0:
        raise Damaged(f"{called(tensor)} has the shape {shape} and blocks of {block}")
    grid = [-(-size // step) for size, step in zip(shape, block, strict=True)]
    scales = constant(details.scales)
    if not is_float(scales.dtype):
        raise UnsupportedModel(f"{called(tensor)} has scales of the type {scales.dtype.name}.")
    scales = _spread(scales.astype(np.float32, copy=False), grid)
    if scales.size != math.prod(grid):
        raise Damaged(f"{called(tensor)} has {scales.size} scales for {math.prod(grid)} blocks")
    scales = scales.reshape(grid)
    given = np.zeros(1, np.int64) if details.zeroPoints == -1 else constant(details.zeroPoints)
    zero_points = _zero_points(tensor, scales, _spread(given, grid), signed=True)
    if isinstance(details, schema.MultiAxisQuantizationT) and not details.blockSize:
        axis, *others = items(details.quantizedDimensions)
        if not others and not is_float(zero_points.dtype):
            return QType(dtype, scales.ravel(), zero_points.ravel(), axis)
    return QType(dtype, scales, zero_points, block_shape=tuple(block))


def _spread(values: np.ndarray, grid: list[int]) -> np.ndarray:
    """An axis of size 1 serves every block along it."""
    fits = values.ndim == len(grid) and all(n in (1, grid[k]) for k, n in enumerate(values.shape))
    return np.broadcast_to(values, grid) if fits else values


def _block_shape(details: Any, shape: list[int]) -> list[int]:
    """A block size applies to the last axis, as it does in every kernel that takes one."""
    if isinstance(details, schema.BlockwiseQuantizationT):
        return items(details.blockShape) or [*[1] * (len(shape) - 1), details.blockSize]
    axes = items(details.quantizedDimensions)
    if not axes or axes != sorted(set(axes) & set(range(len(shape)))):
        raise Damaged(f"a tensor of the shape {shape} has the quantized dimensions {axes}")
    block = [1 if axis in axes else max(size, 1) for axis, size in enumerate(shape)]
    return [*block[:-1], details.blockSize or block[-1]]


def _zero_points(
    tensor: Any, scales: np.ndarray, given: np.ndarray, signed: bool = False
) -> np.ndarray:
    """One for each scale. Only blocks may have `signed` scales, which some quantizers give."""
    sound = np.all(np.isfinite(scales)) and (signed or np.all(scales >= 0))
    if given.size not in (1, scales.size) or not sound or not np.all(np.isfinite(given)):
        raise Damaged(f"{called(tensor)} has impossible scales or zero points")
    whole = not is_float(given.dtype) or np.all((given == np.trunc(given)) & (abs(given) < 2**15))
    given = given.astype(np.int64 if whole else np.float32).reshape(
        scales.shape if given.size != 1 else ()
    )
    return np.broadcast_to(given, scales.shape)
