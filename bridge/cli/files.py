"""Arrays and results on disk. Nothing is unpickled, and a failure leaves the old file whole."""

from __future__ import annotations

import contextlib
import os
import urllib.parse
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from bridge.errors import InvalidInput
from bridge.text import printable, quote, quote_all


def read_inputs(given: Sequence[str], names: Sequence[str]) -> dict[str, np.ndarray]:
    """From NAME=FILE.npy, FILE.npz, or FILE.npy if the model has one input."""
    feeds: dict[str, np.ndarray] = {}
    for text in given:
        named = max((name for name in names if text.startswith(f"{name}=")), key=len, default=None)
        if named is None and "=" in text and not Path(text).exists():
            named = text.partition("=")[0]
        found = _read(text) if named is None else {named: read_array(text[len(named) + 1 :])}
        if not isinstance(found, dict):
            if len(names) != 1:
                raise InvalidInput(f"write --input NAME=FILE, with a name from {quote_all(names)}.")
            found = {names[0]: found}
        if twice := feeds.keys() & found.keys():
            raise InvalidInput(f"the input {quote_all(twice)} is given twice.")
        feeds |= found
    return feeds


def read_array(path: str) -> np.ndarray:
    found = _read(path)
    if not isinstance(found, dict):
        return found
    if len(found) != 1:
        raise InvalidInput(f"{printable(path)} must hold one array, but has {quote_all(found)}.")
    return next(iter(found.values()))


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As `.npz`, or as `.npy` if the path says so. Rows of different sizes become NAME/0, ..."""
    flat: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        ragged = array.dtype == object
        flat |= {f"{name}/{k}": row for k, row in enumerate(array)} if ragged else {name: array}
    single = path.suffix.lower() == ".npy"
    if single and len(flat) != 1:
        raise InvalidInput(f"a .npy file holds one array, but there are {len(flat)}: use .npz.")
    with replacing(path) as file:
        if single:
            np.save(file, _portable(*flat.values()))
            return
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in flat.items():
                with archive.open(f"{_member(name)}.npy", "w", force_zip64=True) as member:
                    np.save(member, _portable(array))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot write {quote(str(path))}: {error.strerror}.") from None


def _read(path: str) -> Any:
    try:
        found = np.load(path, mmap_mode="r", allow_pickle=False)
        return found if isinstance(found, np.ndarray) else dict(found)
    except OSError as error:
        raise InvalidInput(f"cannot read {printable(path)}: {error.strerror}.") from None
    except (EOFError, ValueError, zipfile.BadZipFile, zlib.error):
        problem = "is not a whole .npy or .npz file of numbers. Write it with numpy.save."
        raise InvalidInput(f"{printable(path)} {problem}") from None


def _member(name: str) -> str:
    """The name itself, unless unpacking it could reach outside the archive's folder."""
    unsafe = name.startswith("/") or ".." in name or "\\" in name or name[1:2] == ":"
    return urllib.parse.quote(name, safe="") if unsafe or not name.isprintable() else name


def _portable(array: np.ndarray) -> np.ndarray:
    """The format has no bfloat16 or int4, so they are widened."""
    if array.dtype.isbuiltin != 2:
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
