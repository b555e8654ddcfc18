"""Files as memory, so that weights are never copied."""

from __future__ import annotations

import mmap
from pathlib import Path

from bridge.errors import InvalidModel
from bridge.text import printable


def map_file(path: Path) -> bytes | mmap.mmap:
    try:
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.peek(1) else b""
    except OSError as error:
        raise InvalidModel(f"cannot read {printable(str(path))}: {error.strerror}.") from None
