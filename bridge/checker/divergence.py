"""Find the first op that differs."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import numpy as np

from bridge.checker.bounds import compare, rounding_bound
from bridge.checker.original import Answers, Calls, Original
from bridge.checker.report import Divergence
from bridge.ir import Node
from bridge.program import State
from bridge.runtime.devices import Device


class _Found(Exception):
    pass


def first_divergence(
    original: Original, device: Device, calls: Calls, state: State
) -> Divergence | None:
    """Every op gets the original runtime's operands, so an earlier error cannot spread to it."""
    program = original.program.in_form(device.form)
    function = program.signature.function
    used = {*function.outputs, *(value for node in function.nodes for value in node.operands)}

    def observe(answers: Answers, node: Node, operands: list[Any], ours: list[Any]) -> list[Any]:
        triples = list(zip(node.outputs, ours, answers(node, operands), strict=True))
        for value, y, want in triples:
            if want is not None and value in used:
                found = compare(value.name, [np.asarray(y)], [want], rounding_bound([want]))
                if not found.ok:
                    raise _Found(Divergence(node.op, value.name, node.index, found.error))
        return [y if want is None else want for _, y, want in triples]

    try:
        for arguments, answers in zip(calls, original.answers(calls), strict=True):
            with jax.default_device(device.handle):
                state = program.interpret(
                    arguments, state, partial(observe, answers)
                ).effects.variables
    except _Found as found:
        return found.args[0]
    return None
