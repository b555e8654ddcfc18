"""A program compiled to run a data set: micro-batches that fit the cache, on every core."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import lax

from bridge.ir.graph import reachable
from bridge.program import Program, State
from bridge.runtime.devices import Device
from lowerings.types import Padded, TensorType

CPU_BATCH_ELEMENTS = 1 << 16
"""A micro-batch's largest tensor has about this many elements, so that layers meet in L2."""
ACCELERATOR_BATCH_ELEMENTS = 1 << 27
CPU_CALL_ELEMENTS = 1 << 23
"""One call computes about this many elements in all, which hides the cost of making it."""
MAX_SAMPLES_PER_CALL = 1 << 12
BRANCHES = frozenset({"tfl.if", "stablehlo.case"})
"""A batch would run every branch on every sample, even a loop that only ends on some."""


class Batches:
    """Compiles once, whatever the number of samples: the last call is padded."""

    def __init__(
        self, program: Program, device: Device, sample: Sequence[Any], state: State
    ) -> None:
        self.program, self.device = program.in_form(device.form), device
        self.checks: list[tuple[Any, str]] = []
        self.steps, self.batch = _plan(program, device, sample)

        def one(arguments: Sequence[Any], state: State) -> tuple[Any, Any]:
            traced = self.program(arguments, state)
            self.checks = traced.checks
            return traced.outputs, traced.effects.fault if traced.checks else None

        def many(arguments: Sequence[Any], state: State) -> Any:
            if self.batch > 1:
                return lax.map(jax.vmap(lambda xs: one(xs, state)), arguments)
            results = lax.map(lambda xs: one(xs, state), [x[:, 0] for x in arguments])
            return jax.tree.map(lambda y: y[:, None], results)

        shapes = [jax.ShapeDtypeStruct((self.steps, self.batch, *x.shape), x.dtype) for x in sample]
        with jax.enable_x64(True):
            self.compiled = device.compile(many, shapes, state)

    def __call__(self, arrays: Sequence[np.ndarray], state: State) -> list[np.ndarray]:
        total, size = len(arrays[0]), self.steps * self.batch
        infos, tree = jax.tree.flatten(self.compiled.out_info)
        results = [np.empty((total, *info.shape[2:]), info.dtype) for info in infos]

        def run(start: int) -> None:
            count = min(size, total - start)
            chunks = [x[start : start + count] for x in arrays]
            if count < size:  # Repeat a real sample, on which every loop is known to end.
                chunks = [x[np.minimum(np.arange(size), count - 1)] for x in chunks]
            chunks = [x.reshape(self.steps, self.batch, *x.shape[1:]) for x in chunks]
            with jax.enable_x64(True):
                leaves = jax.tree.leaves(self.compiled(chunks, state))
            for result, leaf in zip(results, leaves, strict=True):
                rows = np.asarray(leaf).reshape(size, *result.shape[1:])
                result[start : start + count] = rows[:count]

        # On an accelerator, a second thread overlaps one call's transfers with another's work.
        with ThreadPoolExecutor(_cores() if self.device.form == "cpu" else 2) as pool:
            list(pool.map(run, range(0, total, size)))
        outputs, faults = jax.tree.unflatten(tree, results)
        if faults is not None and faults.any():
            first = int(np.flatnonzero(faults)[0])
            raise self.program.failure(self.checks[faults[first] - 1], first)
        return [
            stack([rows[:size] for rows, size in zip(*y, strict=True)], value)
            if isinstance(y, Padded)
            else y
            for y, value in zip(outputs, self.program.signature.function.outputs, strict=True)
        ]


def stack(rows: Sequence[Any], value: Any) -> np.ndarray:
    """One array if the samples' results have one shape, and else an object array of them."""
    if not rows:
        return np.empty((0, *(size or 0 for size in value.type.shape)), value.type.dtype)
    if len({row.shape for row in rows}) == 1:
        return np.stack(rows)
    return np.fromiter(rows, object, len(rows))


def _plan(program: Program, device: Device, sample: Sequence[Any]) -> tuple[int, int]:
    """Micro-batches in a call, and samples in a micro-batch."""

    def elements(value: Any) -> int:
        shape = value.type.shape if isinstance(value.type, TensorType) else None
        return math.prod(d or 1 for d in shape or ())

    given = sum(math.prod(x.shape) for x in sample)
    growth = max(given // max(sum(map(elements, program.inputs.values())), 1), 1)
    nodes = program.signature.function.nodes
    computed = set(program.inputs.values())
    for node in nodes:
        if not computed.isdisjoint(node.operands):
            computed.update(node.outputs)
    sizes = [max(elements(value) * growth, 1) for value in computed]
    inner = (
        node for function in reachable([program.signature.function]) for node in function.nodes
    )
    if any(node.op in BRANCHES for node in inner):
        return _power_of_two(CPU_CALL_ELEMENTS // sum(sizes), 256), 1
    if device.form != "cpu":
        return 1, _power_of_two(ACCELERATOR_BATCH_ELEMENTS // max(sizes), MAX_SAMPLES_PER_CALL)
    batch = _power_of_two(CPU_BATCH_ELEMENTS // max(sizes), 256)
    steps = CPU_CALL_ELEMENTS // (batch * sum(sizes))
    return _power_of_two(steps, MAX_SAMPLES_PER_CALL // batch), batch


def _power_of_two(wanted: int, most: int) -> int:
    return 1 << (min(max(wanted, 1), most).bit_length() - 1)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
