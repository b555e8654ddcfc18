"""What ops on one operand share: its checks, and the tables that apply a function to codes."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lowerings import reduction
from lowerings.errors import Unsupported
from lowerings.exact import lookup, round_away
from lowerings.fixed_functions import interpolate
from lowerings.types import Array, QArray, QType, is_float, require_storage

Function: TypeAlias = Callable[[np.ndarray], np.ndarray]


def libm(function: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
    """A float32 function, correctly rounded. NumPy's own depend on the processor."""
    return function(x.astype(np.float64)).astype(np.float32)


def host_libm(name: str, x: np.ndarray) -> np.ndarray:
    """A float32 function from the C library that LiteRT calls too, errors and all."""
    function = ctypes.CDLL(None if os.name == "posix" else "ucrtbase")[f"{name}f"]
    function.restype, function.argtypes = ctypes.c_float, [ctypes.c_float]
    return np.array([*map(function, x.tolist())], np.float32)


def require_float(x: Array) -> None:
    if not is_float(x.dtype):
        raise Unsupported(f"its input is {x.dtype}, with no scale and zero point.")


def widened(x: Array) -> Array:
    """Kernels take 16-bit floats to float32 and round once, at the end."""
    require_float(x)
    return reduction.widened(x)


def require_codes(x: QArray, out: QType) -> None:
    """An op on one quantized operand keeps its storage type."""
    require_storage(x.type, np.int8, np.uint8, np.int16)
    require_storage(out, x.type.storage)


def to_int32(x: Array) -> np.ndarray:
    """C's cast as x86 does it: whatever is out of range gives the lowest number."""
    return np.where(np.abs(x) < 2**31, x, -(2**31)).astype(np.int32)


def map_codes(function: Callable[[Any], Array], x: QArray, out: QType) -> Array:
    """Apply a function of int32 `code - zero_point` that gives codes, and clamp them.

    For 8 bits it runs on the host, to fill a table.
    """
    require_codes(x, out)
    if x.type.bits > 8:
        return _stored(function(x.centered()), out)
    with np.errstate(all="ignore"):
        table = _stored(function(x.type.all_codes() - np.int32(x.type.zero_point)), out)
    return lookup(np.asarray(table), x)


def map_reals(function: Function, x: QArray, out: QType) -> Array:
    """Apply a float32 function: to every code for 8 bits, and along a broken line for 16."""
    require_codes(x, out)
    if x.type.bits > 8:
        knots = knots_of(function, np.float32(x.type.scale), x.type.zero_point, out.scale)
        return along(knots, x.codes).astype(np.int16)

    def codes(centered: np.ndarray) -> Array:
        y = function(centered.astype(np.float32) * np.float32(x.type.scale))
        return round_away(y * (1 / np.float32(out.scale))) + out.zero_point

    return map_codes(codes, x, out)


def knots_of(function: Function, scale: Any, zero_point: int, out_scale: float) -> np.ndarray:
    """513 codes evenly spread over int16, computed in the precision of `scale`.

    Each is moved to halve the error in the middle of the chord that it begins.
    """
    real = type(scale)
    first, last = scale * (-32768 - zero_point), scale * (32767 - zero_point)
    step = (last - first) / 512
    gain = 65536 / (real(out_scale) * 32767 - real(out_scale) * -32768)
    starts = first + np.arange(513, dtype=real) * step
    with np.errstate(all="ignore"):
        y = function(starts) * gain
        left, middle = round_away(y[:-1]), round_away(function(starts[:-1] + step / 2) * gain)
        error = round_away((y[1:] + left) / 2) - middle
        end = round_away(function(np.array([last])) * gain)
        knots = np.concatenate([left - round_away(error / 2), end])
    return np.nan_to_num(np.clip(knots, -32768, 32767)).astype(np.int16)


def along(knots: np.ndarray, codes: Array) -> Array:
    """The broken line through `knots_of` at 16-bit codes, as int32."""
    return (interpolate(knots, codes.astype(np.int32) + 32768, 7) + 64) >> 7


def _stored(y: Array, out: QType) -> Array:
    return y.clip(out.min, out.max).astype(out.storage)
