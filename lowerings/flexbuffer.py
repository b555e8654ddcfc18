"""The options of custom ops and the attributes of composites."""

from __future__ import annotations

import math
import struct
from typing import Any

from flatbuffers import flexbuffers

from lowerings.errors import Unsupported

_DAMAGE = (AssertionError, LookupError, RecursionError, TypeError, ValueError, struct.error)


def read_map(raw: bytes) -> dict[str, Any]:
    """A FlexBuffer map as plain Python. No bytes are an empty map."""
    try:
        value = flexbuffers.Loads(raw) if raw else {}
    except _DAMAGE:
        value = None
    if not isinstance(value, dict):
        raise Unsupported("its options are not a FlexBuffer map.")
    return value


def number(options: dict[str, Any], name: str, default: float = 0) -> float:
    """Kernels read an absent option as 0."""
    value = options.get(name, default)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise Unsupported(f"its option {name!r} is not a finite number.")
    return value


def positive(options: dict[str, Any], name: str) -> int:
    if (value := int(number(options, name))) < 1:
        raise Unsupported(f"its option {name!r} must be at least 1.")
    return value
