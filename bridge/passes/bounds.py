"""Show TensorFlow's slices and ranges what is fixed about their run-time bounds.

The rewrites only add operands. A rule uses those that turn out to be known at trace time.
"""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bridge.ir import Node, Value
from bridge.passes.rewrite import Producers
from lowerings.types import TensorType

Polynomial: TypeAlias = Counter[tuple[Value, ...]]
"""The coefficient of each product of scalars."""

STRIDED = {
    "tf.ResourceStridedSliceAssign": 5,
    "tf.StridedSlice": 4,
    "tf.StridedSliceAssign": 5,
    "tf.StridedSliceGrad": 5,
    "tf.TensorStridedSliceUpdate": 5,
}
"""How many operands each has. `begin` and `end` are the second and third."""
MAX_DEPTH = 4


def spread_bounds(node: Node, producers: Producers) -> Node | None:
    """x[:, i : i + 3] also gets the entries of `begin`, of `end` and of their difference."""
    if node.op == "tf.Slice" and len(node.operands) == 3 and node.operands[1] in producers:
        return replace(node, inputs=(*node.inputs, *_scalars(producers, node.operands[1])))
    if STRIDED.get(node.op) != len(node.operands):
        return None
    if not any(vector in producers for vector in node.operands[1:3]):
        return None
    begin, end = (_scalars(producers, vector) for vector in node.operands[1:3])
    if begin and end and len(begin) != len(end):
        return None
    pairs = list(itertools.zip_longest(begin, end))
    widths = [a and b and _difference(producers, b, a) for a, b in pairs]
    return replace(
        node, inputs=(*node.inputs, *(a for a, _ in pairs), *(b for _, b in pairs), *widths)
    )


def recover_range_width(node: Node, producers: Producers) -> Node | None:
    """range(i, i + n) also gets n."""
    if node.op != "tf.Range" or len(node.operands) != 3 or node.operands[0].constant is not None:
        return None
    start, limit, _ = node.operands
    if not (isinstance(start.type, TensorType) and start.type.dtype.kind == "i"):
        return None
    width = _difference(producers, limit, start)
    return replace(node, inputs=(*node.inputs, width)) if width else None


def _scalars(producers: Producers, vector: Value, depth: int = MAX_DEPTH) -> list[Value]:
    """The vector's entries, or none."""
    if isinstance(vector.constant, np.ndarray):
        return [_constant(entry) for entry in vector.constant.ravel().tolist()]
    node = producers.get(vector)
    if node and node.op == "tf.Pack":
        return node.operands
    if node and node.op == "tf.ConcatV2" and depth:
        parts = [_scalars(producers, part, depth - 1) for part in node.operands[:-1]]
        return [entry for part in parts for entry in part] if all(parts) else []
    return []


def _difference(producers: Producers, a: Value, b: Value) -> Value | None:
    """a - b, if that is a constant or a value that the graph has."""
    for depths in itertools.product(range(MAX_DEPTH), repeat=2):
        terms = _expanded(producers, a, depths[0])
        terms.subtract(_expanded(producers, b, depths[1]))
        left = {factors: times for factors, times in terms.items() if times}
        if left.keys() <= {()}:
            return _constant(left.get((), 0))
        (factors, times), *others = left.items()
        if len(factors) == times == 1 and not others:
            return factors[0]
    return None


def _expanded(producers: Producers, value: Value, depth: int) -> Polynomial:
    if isinstance(value.constant, np.ndarray) and value.constant.size == 1:
        return Counter({(): value.constant.item()})
    node = producers.get(value)
    arithmetic = node and node.op in ("tf.Add", "tf.AddV2", "tf.Sub", "tf.Mul")
    if not (depth and node and arithmetic and len(node.operands) == 2):
        return Counter({(value,): 1})
    a, b = (_expanded(producers, operand, depth - 1) for operand in node.operands)
    if node.op != "tf.Mul":
        (a.subtract if node.op == "tf.Sub" else a.update)(b)
        return a
    product: Polynomial = Counter()
    for these, those in itertools.product(a, b):
        product[tuple(sorted(these + those, key=id))] += a[these] * b[those]
    return product


def _constant(number: int) -> Value:
    array = np.asarray(number)
    return Value(-1, str(number), TensorType((), array.dtype), array)
