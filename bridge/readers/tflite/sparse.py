"""Sparse constants: a tree with a dense or a compressed level for each axis and block axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bridge.errors import Damaged
from bridge.readers.tflite.schema import called, items


@dataclass(frozen=True, eq=False)
class Level:
    size: int
    stride: int
    """How far a step on this level moves in the flattened dense tensor."""
    segments: np.ndarray | None = None
    """For a compressed level, where each parent's run of `indices` starts and ends."""
    indices: np.ndarray | None = None

    def below(self, parents: np.ndarray) -> np.ndarray:
        """The positions of this level's entries, given those of the level above."""
        if self.segments is None or self.indices is None:
            return (parents[:, None] + np.arange(self.size) * self.stride).ravel()
        return parents.repeat(np.diff(self.segments)) + self.indices.astype(np.int64) * self.stride


@dataclass(frozen=True, eq=False)
class Sparse:
    values: np.ndarray
    levels: Sequence[Level]
    shape: tuple[int, ...]

    def load(self) -> np.ndarray:
        """An absent element has the code 0, whatever the zero point."""
        positions = np.zeros(1, np.int64)
        for level in self.levels:
            positions = level.below(positions)
        dense = np.zeros(self.shape, self.values.dtype)
        dense.reshape(-1)[positions] = self.values
        return dense


def sparse_levels(tensor: Any, shape: tuple[int, ...]) -> tuple[list[Level], int]:
    """The levels, checked against the shape, and how many values they call for."""
    order, block_map = items(tensor.sparsity.traversalOrder), items(tensor.sparsity.blockMap)
    metadata = items(tensor.sparsity.dimMetadata)

    def check(ok: Any, what: str) -> None:
        if not ok:
            raise Damaged(f"{called(tensor)} is sparse, with {what} that cannot be right")

    depth = len(shape) + len(block_map)
    check(sorted(order) == list(range(depth)) and len(metadata) == depth, "a traversal order")
    check(len(set(block_map) & set(range(len(shape)))) == len(block_map), "a block map")
    sizes, strides = list(shape), [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    for k, axis in enumerate(block_map):
        block = metadata[order.index(len(shape) + k)].denseSize
        check(block > 0 and shape[axis] % block == 0, "a block size")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block

    levels, count = [], 1
    for axis, stored in zip(order, metadata, strict=True):
        if stored.format == schema.DimensionType.DENSE:
            check(stored.denseSize == sizes[axis], "a dense size")
            levels.append(Level(sizes[axis], strides[axis]))
            count *= sizes[axis]
            continue
        check(stored.format == schema.DimensionType.SPARSE_CSR, "a format")
        segments = _vector(stored.arraySegments)[: count + 1].astype(np.int64)
        indices = _vector(stored.arrayIndices)
        check(segments.size == count + 1 and segments[0] == 0, "segments")
        check(np.all(np.diff(segments) >= 0) and segments[-1] <= indices.size, "segments")
        count = int(segments[-1])
        indices = indices[:count]
        check(not count or 0 <= int(indices.min()) <= int(indices.max()) < sizes[axis], "indices")
        levels.append(Level(sizes[axis], strides[axis], segments, indices))
    return levels, count


def _vector(table: Any) -> np.ndarray:
    return np.zeros(0, np.int32) if table is None or table.values is None else table.values
