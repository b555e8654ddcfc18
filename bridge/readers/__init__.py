"""Readers turn a file into the IR. A format is known by its content, not by its name."""

from __future__ import annotations

import mmap
import os
from pathlib import Path

from bridge.errors import InvalidModel
from bridge.ir import Module
from bridge.readers import tflite
from bridge.text import printable

_LOOKALIKES = {
    b"version https://git-lfs": "It is a Git LFS pointer: run `git lfs pull` to get the model.",
    b"<": "It looks like a web page: download the raw file.",
    b"PK\x03\x04": "It is a zip archive: unpack the .tflite file from it.",
    b"\x1f\x8b": "It is compressed with gzip: unpack it first.",
    b"\x89HDF": "It is an HDF5 file: convert a Keras model with tf.lite.TFLiteConverter.",
}


def read(source: str | os.PathLike[str] | bytes) -> Module:
    """Read a model from a path, whose weights stay mapped, or from its bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        content = bytes(source)
        return _parse(content, "the model", content)
    path = Path(source)
    name = printable(str(path))
    try:
        with path.open("rb") as file:
            empty = not file.peek(1)
            data = b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InvalidModel(f"cannot read {name}: {error.strerror}.") from None
    return _parse(data, name, path.absolute())


def _parse(data: bytes | mmap.mmap, name: str, source: Path | bytes) -> Module:
    if data[4:8] == tflite.IDENTIFIER:
        return tflite.read(data, name, source)
    if not len(data):
        raise InvalidModel(f"{name} is empty.")
    hints = [hint for start, hint in _LOOKALIKES.items() if data[:64].lstrip().startswith(start)]
    raise InvalidModel(" ".join([f"{name} is not a TensorFlow Lite model.", *hints]))
