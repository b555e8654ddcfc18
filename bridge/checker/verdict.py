"""`check`: run a model here and on its original runtime, and say whether the two agree."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bridge import samples, specs
from bridge.checker import bounds
from bridge.checker.divergence import first_divergence
from bridge.checker.litert import LiteRT, OnLiteRT
from bridge.checker.original import Calls, Original
from bridge.checker.report import Comparison, Report
from bridge.checker.tensorflow import OnTensorFlow, TensorFlow
from bridge.errors import InvalidInput, OracleFailed
from bridge.model import Model, load
from bridge.readers.tensorflow import Source
from bridge.runtime import devices

CALLS = 3
NOISE_MARGIN = 4
"""A float output may be off by this many times what the original's own rounding moves it."""

Feeds = Mapping[str, Any]


def check(
    model: Model | str | os.PathLike[str] | bytes,
    inputs: Feeds | Sequence[Feeds] | None = None,
    *,
    device: str = "cpu",
) -> Report:
    """Compare a model with TensorFlow, or with LiteRT in the kernel set that it was loaded for.

    `inputs` is one call's arrays by name, or a list of consecutive calls; by default they are made
    up. Both sides start from the initial state, and the model's own state is left as it was.
    """
    where = devices.find(device)
    model = model if isinstance(model, Model) else load(model)
    calls = _calls(model, inputs)
    with _original(model) as original:
        try:
            want = original.outputs(calls)
        except OracleFailed as error:
            hint = "\nThe inputs were made up; real ones may help." * (inputs is None)
            raise OracleFailed(f"{model.program.module.name}: {error}{hint}") from None
        if not any(y.size for ys in want for y in ys):
            raise InvalidInput("every output is empty, so nothing was compared. Give other inputs.")

        got, state = [], model.initial_state
        for arguments in calls:
            results, state = model.runner.run(where, arguments, state)
            got.append(results)

        outputs = _compare(original, calls, got, want)
        differs = not all(output.ok for output in outputs)
        first = first_divergence(original, where, calls, model.initial_state) if differs else None
    name, seeded = model.program.module.name, inputs is None
    return Report(
        name, device, original.runtime, original.kernels, len(calls), seeded, outputs, first
    )


@contextlib.contextmanager
def _original(model: Model) -> Iterator[Original]:
    if isinstance(model.program.module.source, Source):
        with TensorFlow() as tensorflow:
            yield OnTensorFlow(model, tensorflow)
    else:
        with LiteRT() as litert:
            yield OnLiteRT(model, litert)


def _calls(model: Model, inputs: Any) -> Calls:
    if inputs is None:
        inputs = samples.made_up(model.inputs, CALLS)
    elif not isinstance(inputs, list | tuple):
        inputs = [inputs] * (CALLS if model.initial_state else 1)
    return [[np.asarray(x) for x in specs.in_order(model.inputs, feeds)] for feeds in inputs]


def _compare(original: Original, calls: Calls, got: Calls, want: Calls) -> tuple[Comparison, ...]:
    """Integers are exact. A float's bound comes from its type and from the model's conditioning."""
    signature = original.program.signature
    ours, theirs = zip(*got, strict=True), list(zip(*want, strict=True))
    columns = list(zip(signature.output_names, ours, theirs, strict=True))
    allowed = [
        bounds.rounding_bound(column) * bounds.rounds_floats(signature.function, k)
        for k, column in enumerate(theirs)
    ]
    outputs = tuple(bounds.compare(*c, a) for c, a in zip(columns, allowed, strict=True))
    if all(output.ok for output in outputs):
        return outputs
    if any(_moved(original.outputs(calls), want)):
        raise OracleFailed(
            f"{original.runtime} does not repeat its answer, so there is none to compare."
        )
    noise = np.zeros(len(columns))
    for other in _second_opinions(original, calls) if any(allowed) else ():
        noise = np.maximum(noise, _moved(other, want))
    allowed = [a and max(a, NOISE_MARGIN * float(n)) for a, n in zip(allowed, noise, strict=True)]
    return tuple(bounds.compare(*c, a) for c, a in zip(columns, allowed, strict=True))


def _second_opinions(original: Original, calls: Calls) -> Iterator[Calls]:
    """The answers for float inputs moved by one unit in the last place, and from other kernels."""
    rng = np.random.default_rng(0)

    def nudged(x: np.ndarray) -> np.ndarray:
        if x.dtype.kind != "f" or x.size == 1:
            return x
        return np.nextafter(x, rng.choice([-np.inf, np.inf], x.shape).astype(x.dtype))

    for _ in range(2):
        with contextlib.suppress(OracleFailed):
            yield original.outputs([[nudged(x) for x in xs] for xs in calls])
    yield from original.other_opinions(calls)


def _moved(other: Calls, want: Calls) -> list[float]:
    """For each output, the largest finite difference."""
    pairs = (map(bounds.distances, a, b) for a, b in zip(other, want, strict=True))
    columns = zip(*pairs, strict=True)
    return [max(float(gap[np.isfinite(gap)].max(initial=0)) for gap in gaps) for gaps in columns]
