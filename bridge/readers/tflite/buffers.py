"""Find a tensor's bytes: in the flatbuffer, after it, or in a file beside the model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from bridge.errors import Damaged, InvalidModel, UnsupportedModel
from bridge.readers.tflite.schema import File, at, called, text
from bridge.text import printable, quote

_PLAIN_PACKINGS = ("", "unpacked")


def tensor_bytes(tensor: Any, file: File) -> np.ndarray | None:
    """A view of the file that holds them. None if the tensor has none."""
    if tensor.externalBuffer:
        return _external(tensor, file)
    if tensor.buffer == 0:
        return None
    buffer = at(file.model.buffers, tensor.buffer, "buffer")
    raw = file.bytes_at(buffer.offset, buffer.size) if buffer.offset > 1 else buffer.data
    return raw if raw is not None and len(raw) else None


def _external(tensor: Any, file: File) -> np.ndarray:
    buffer = file.external_buffers.get(tensor.externalBuffer)
    if buffer is None:
        number = tensor.externalBuffer
        raise Damaged(f"it refers to external buffer {number}, which it does not hold")
    if (packing := text(buffer.packing)) not in _PLAIN_PACKINGS:
        raise UnsupportedModel(f"{called(tensor)} has the unknown packing {quote(packing)}.")
    name = text(at(file.model.externalBufferGroups, buffer.group, "external buffer group").name)
    if name not in file.neighbours:
        file.neighbours[name] = _mapped(name, file.folder)
    data, end = file.neighbours[name], buffer.offset + buffer.length
    if end > data.size:
        raise Damaged(f"{quote(name)} ends at byte {data.size}, before its data at {end}")
    return data[buffer.offset : end]


def _mapped(name: str, folder: Path | None) -> np.ndarray:
    subject = f"the model keeps weights in {quote(name)}"
    if folder is None:
        raise InvalidModel(f"{subject}. Load it by its path, with that file in the same folder.")
    place = printable(str(folder))
    root = Path(os.path.realpath(folder))
    path = root if "\0" in name else Path(os.path.realpath(root / name))
    if root not in path.parents:
        raise InvalidModel(
            f"{subject}, which is not inside its folder, {place}. "
            "bridge follows no path or link out of that folder."
        )
    try:
        if not path.is_file():
            raise InvalidModel(f"{subject}, but {place} has no such file. Copy it there.")
        return np.asarray(np.memmap(path, mode="r")) if path.stat().st_size else np.empty(0, "u1")
    except OSError as error:
        raise InvalidModel(f"{subject}, which cannot be read: {error.strerror}.") from None
