"""Arithmetic on NumPy arrays of objects: Python integers and symbolic dimensions.

Each function gives `NotImplemented` unless its answer holds for every value of the dimensions.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def _elementwise(op: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def decided(x: Any, y: Any) -> Any:
        try:
            return np.asarray(np.frompyfunc(op, 2, 1)(x, y), object)
        except (jax.errors.InconclusiveDimensionOperation, ZeroDivisionError):
            return NotImplemented

    return decided


def _nonzero(size: Any) -> Any:
    if size > 0 or size < 0:  # `!=` would hold for any dimension that merely may differ from 0.
        return size
    raise ZeroDivisionError


def _truncated_quotient(x: Any, y: Any) -> Any:
    x_sign, y_sign = (1 if v >= 0 else -1 for v in (x, _nonzero(y)))
    return x_sign * y_sign * (x_sign * x // (y_sign * y))


divide = _elementwise(_truncated_quotient)
truncate_mod = _elementwise(lambda x, y: x - y * _truncated_quotient(x, y))
floor_divide = _elementwise(lambda x, y: x // _nonzero(y))
floor_mod = _elementwise(lambda x, y: x % _nonzero(y))
maximum = _elementwise(jax.core.max_dim)
minimum = _elementwise(jax.core.min_dim)

less = _elementwise(lambda x, y: x < y)
less_equal = _elementwise(lambda x, y: x <= y)
greater = _elementwise(lambda x, y: x > y)
greater_equal = _elementwise(lambda x, y: x >= y)
equal = _elementwise(lambda x, y: not (x < y or x > y))
not_equal = _elementwise(lambda x, y: x < y or x > y)


def sign(x: Any) -> Any:
    return _elementwise(lambda size, zero: (size > zero) - (size < zero))(x, 0)


def power(x: Any, y: Any) -> Any:
    counts = all(isinstance(count, int) and 0 <= count < 64 for count in y.flat)
    return (
        _elementwise(lambda size, count: math.prod([size] * count))(x, y)
        if counts
        else NotImplemented
    )


def clip(x: Any, low: Any, high: Any) -> Any:
    capped = minimum(x, high)
    return capped if capped is NotImplemented else maximum(capped, low)
