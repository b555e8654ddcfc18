"""Recover static shapes from the way that TensorFlow's converter spells a run-time index."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bridge.ir import Node, Value
from bridge.passes.rewrite import Producers
from lowerings.types import TensorType


def recover_set_item(node: Node, producers: Producers) -> Node | None:
    """concatenation(xs[:i], item, xs[i + 1:]) -> set_item(xs, i, item)

    Every unfused RNN has this in its loop. The slices change size on each trip, but the whole
    does not.
    """
    if node.op != "tfl.concatenation" or len(node.operands) != 3 or not _is_plain(node):
        return None
    head, item, tail = node.operands
    before, after = (_operands(producers, value, "tfl.slice", 3) for value in (head, tail))
    if not (before and after and before[0] is after[0]):
        return None
    if not (_is_all(before[1], 0) and _is_all(after[2], -1) and _is_one_row(item, node.outputs[0])):
        return None
    index, following = _leading(producers, before[2], -1), _leading(producers, after[1], 0)
    terms = _operands(producers, following, "tfl.add", 2)
    if not terms or not any(a is index and _is_all(b, 1) for a, b in (terms, terms[::-1])):
        return None
    return replace(node, op="bridge.set_item", inputs=(before[0], index, item), attributes={})


def recover_known_bounds(node: Node, producers: Producers) -> Node | None:
    """In x[i, 1:3] the bounds are packed with i, which hides that the others are constants."""
    if node.op != "tfl.strided_slice" or len(node.operands) != 4:
        return None
    known = {
        name: tuple(_scalar(entry) for entry in pack.operands)
        for name, value in zip(("known_begin", "known_end"), node.operands[1:3], strict=True)
        if (pack := producers.get(value)) and pack.op == "tfl.pack"
    }
    return replace(node, attributes=node.attributes | known)


def _scalar(value: Value) -> int | None:
    constant = value.constant
    return constant.item() if isinstance(constant, np.ndarray) and constant.ndim == 0 else None


def _leading(producers: Producers, vector: Value, rest: int) -> Value | None:
    """The scalar i, if the vector is [i, rest, rest, ...]."""
    first, *others = _operands(producers, vector, "tfl.concatenation", 2) or [vector]
    shaped = [_operands(producers, first, op, 2) for op in ("tfl.reshape", "tfl.expand_dims")]
    scalar = next((operands[0] for operands in shaped if operands), None)
    if scalar is None or not isinstance(scalar.type, TensorType) or scalar.type.shape != ():
        return None
    return scalar if all(_is_all(value, rest) for value in others) else None


def _operands(producers: Producers, value: Value | None, op: str, count: int) -> list[Value]:
    node = producers.get(value)
    found = node and node.op == op and len(node.operands) == count and _is_plain(node)
    return node.operands if node and found else []


def _is_plain(node: Node) -> bool:
    activation = node.attributes.get("fused_activation_function", "NONE")
    return node.attributes.get("axis", 0) == 0 and activation == "NONE" and len(node.outputs) == 1


def _is_all(value: Value, number: int) -> bool:
    return isinstance(value.constant, np.ndarray) and bool(np.all(value.constant == number))


def _is_one_row(item: Value, whole: Value) -> bool:
    a, b = item.type, whole.type
    if not (isinstance(a, TensorType) and isinstance(b, TensorType)):
        return False
    return a.quantization == b.quantization and (a.shape or ())[:1] == (1,)
