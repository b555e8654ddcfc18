"""Find the first op that differs."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from bridge.checker.bounds import compare, rounding_bound
from bridge.checker.original import Calls, Original
from bridge.checker.report import Divergence
from bridge.ir import Node
from bridge.program import State
from bridge.runtime.devices import Device
from lowerings.types import TensorType


class _Found(Exception):
    pass


def first_divergence(
    original: Original, device: Device, calls: Calls, state: State
) -> Divergence | None:
    """Every op gets the original runtime's operands, so an earlier error cannot spread to it."""
    program = original.program.in_form(device.form)
    results = (value for node in program.signature.function.nodes for value in node.outputs)
    values = [value for value in results if isinstance(value.type, TensorType)]
    theirs: dict[Any, Any] = {}

    def observe(node: Node, ours: list[Any]) -> list[Any]:
        pairs = list(zip(node.outputs, ours, strict=True))
        for value, y in pairs:
            if (want := theirs.get(value)) is not None:
                found = compare(value.name, [np.asarray(y)], [want], rounding_bound([want]))
                if not found.ok:
                    raise _Found(Divergence(node.op, value.name, node.index, found.error))
        return [y if theirs.get(value) is None else theirs[value] for value, y in pairs]

    try:
        for arguments, tensors in zip(calls, original.tensors(calls, values), strict=True):
            theirs = dict(zip(values, tensors, strict=True))
            with jax.default_device(device.handle):
                state = program.interpret(arguments, state, observe).effects.variables
    except _Found as found:
        return found.args[0]
    return None
