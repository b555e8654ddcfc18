"""Checked access to what LiteRT's generated classes unpack. They verify nothing themselves."""

from __future__ import annotations

import functools
import mmap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bridge.errors import Damaged
from bridge.text import quote

T = TypeVar("T")


@dataclass(frozen=True)
class File:
    data: bytes | mmap.mmap
    model: Any
    """The unpacked `ModelT`, whose vectors are views of `data`."""
    folder: Path | None
    neighbours: dict[str, np.ndarray] = field(default_factory=dict)
    """The files of external buffers that are mapped so far, by the model's names for them."""

    @functools.cached_property
    def external_buffers(self) -> dict[int, Any]:
        return {buffer.id: buffer for buffer in items(self.model.externalBuffers)}

    def bytes_at(self, offset: int, size: int) -> np.ndarray:
        if offset + size > len(self.data):
            raise Damaged(f"it ends at byte {len(self.data)}, before its data at {offset + size}")
        return np.frombuffer(self.data, np.uint8, size, offset)


def items(vector: Any) -> list[Any]:
    """A vector, which may be absent, as a list."""
    return [] if vector is None else vector.tolist() if isinstance(vector, np.ndarray) else vector


def at(vector: Sequence[T] | None, index: int, what: str) -> T:
    if vector is None or not 0 <= index < len(vector):
        raise Damaged(f"it refers to {what} {index}, which it does not hold")
    return vector[index]


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="backslashreplace")


def called(tensor: Any) -> str:
    return f"the tensor {quote(text(tensor.name))}"


@functools.cache
def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}
