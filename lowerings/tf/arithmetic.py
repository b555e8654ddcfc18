"""Elementwise arithmetic on two operands."""

from __future__ import annotations

import operator

from lowerings import shape_arithmetic
from lowerings.registry import rule
from lowerings.types import Array


@rule("tf.Add", "tf.AddV2", symbolic=operator.add)
def add(x: Array, y: Array) -> Array:
    return x + y


@rule("tf.Mul", symbolic=operator.mul)
def multiply(x: Array, y: Array) -> Array:
    return x * y


@rule("tf.Less", symbolic=shape_arithmetic.less)
def less(x: Array, y: Array) -> Array:
    return x < y
