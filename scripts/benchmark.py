"""Time bridge against LiteRT, side by side, and print a Markdown table.

    python scripts/benchmark.py MODEL.tflite ... [--kernels xnnpack] [--device gpu]

Outputs are compared before anything is timed. Times are milliseconds for one sample: the median
of several rounds, in each of which every contender runs in turn.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import bridge
from bridge import samples

Feeds = dict[str, np.ndarray]
Contender = tuple[Callable[[], object], int]
"""Work to time, and how many samples it runs."""

COMPARED_SAMPLES = 12
MAX_DATA_BYTES = 1 << 26
MAX_SAMPLES = 1 << 14
XNNPACK_BATCH = 32
COLUMNS = (
    "Model | Outputs | First `run`, s | Reference | XNNPACK | `map` | vs reference | vs XNNPACK | "
    "XNNPACK, one sample | `run` | vs XNNPACK"
)


def litert(path: Path, resolver: str, feeds: Feeds, threads: int = 1, batch: int = 1) -> Contender:
    """Like `run` and `map`, the work includes copying inputs in and outputs out."""
    interpreter = Interpreter(
        str(path), num_threads=threads, experimental_op_resolver_type=OpResolverType[resolver]
    )
    arrays = [np.concatenate([x] * batch) if batch > 1 else x for x in feeds.values()]
    inputs = [detail["index"] for detail in interpreter.get_input_details()]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]
    for index, x in zip(inputs, arrays, strict=True) if batch > 1 else ():
        interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()

    def work() -> list[np.ndarray]:
        for index, x in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(index, x)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return work, batch


def peers(path: Path, model: bridge.Model, feeds: Feeds) -> dict[tuple[str, int, int], Contender]:
    """XNNPACK gets one thread and all, and a batch too where the file leaves that open."""
    batches = (
        (1, XNNPACK_BATCH) if all((s.shape or ())[:1] == (None,) for s in model.inputs) else (1,)
    )
    setups = [("AUTO", threads, n) for threads in {1, os.cpu_count() or 1} for n in batches]
    found = {}
    for resolver, threads, batch in [("BUILTIN_REF", 1, 1), *setups]:
        try:
            work, size = litert(path, resolver, feeds, threads, batch)
            work()
        except (RuntimeError, ValueError):
            continue
        found[resolver, threads, batch] = work, size
    return found


def verdict(path: Path, model: bridge.Model, calls: list[Feeds], mapped: Feeds, device: str) -> str:
    """`run` goes through `bridge.check`; where that finds equal bits, `map` must have them too."""
    report = bridge.check(model, calls, device=device)
    if not report.ok or any(output.allowed for output in report.outputs):
        return "close" if report.ok else "DIFFER"
    resolver = "BUILTIN_REF" if report.kernels == "reference" else "AUTO"
    for k, feeds in enumerate(calls):
        want: Any = litert(path, resolver, feeds)[0]()
        if not all(map(np.array_equal, (y[k] for y in mapped.values()), want)):
            return "DIFFER"
    return "identical"


def milliseconds(contenders: dict[Any, Contender], rounds: int, seconds: float) -> dict[Any, float]:
    times: dict[Any, list[float]] = {key: [] for key in contenders}
    for _ in range(rounds):
        for key, (work, size) in contenders.items():
            time.sleep(0.02)  # Idle thread pools spin for a while.
            calls, start = 0, time.perf_counter()
            while (spent := time.perf_counter() - start) < seconds:
                work()
                calls += 1
            times[key].append(1000 * spent / (calls * size))
    return {key: statistics.median(values) for key, values in times.items()}


def row(path: Path, options: argparse.Namespace) -> list[str]:
    start, device = time.perf_counter(), options.device
    model = bridge.load(path, kernels=options.kernels)
    calls = samples.made_up(model.inputs, COMPARED_SAMPLES)
    for k, value in ((int(k), json.loads(text)) for k, text in options.fix):
        for feeds in calls:
            feeds[model.inputs[k].name][...] = value
    model.run(calls[0], device)
    first = time.perf_counter() - start

    latency = milliseconds({0: (lambda: model.run(calls[0], device), 1)}, 1, 0.02)[0]
    fits = MAX_DATA_BYTES // sum(x.nbytes for x in calls[0].values())
    size = max(min(fits, MAX_SAMPLES, int(1000 / latency)), COMPARED_SAMPLES)
    order = np.arange(size) % COMPARED_SAMPLES
    data = {name: np.stack([feeds[name] for feeds in calls])[order] for name in calls[0]}
    outputs = verdict(path, model, calls, model.map(data, device), device)

    contenders: dict[Any, Contender] = {**peers(path, model, calls[0])}
    contenders["map", 0, 0] = (lambda: model.map(data, device), size)
    contenders["run", 0, 0] = (lambda: model.run(calls[0], device), 1)
    times = milliseconds(contenders, options.rounds, options.seconds)

    def best(name: str, most: int = XNNPACK_BATCH) -> float:
        return min((t for k, t in times.items() if k[0] == name and k[2] <= most), default=np.nan)

    reference, xnnpack, mapped, ran = map(best, ("BUILTIN_REF", "AUTO", "map", "run"))
    single = best("AUTO", 1)
    figures = [reference, xnnpack, mapped, reference / mapped, xnnpack / mapped]
    cells = [_digits(x) for x in (first, *figures, single, ran, single / ran)]
    cells = [c + "x" * (k in (4, 5, 8) and c != "-") for k, c in enumerate(cells)]
    return [path.stem, outputs, *cells]


def _digits(x: float) -> str:
    digits = 3 if x >= 10 else 2
    return "-" if np.isnan(x) else np.format_float_positional(x, digits, False, False, "-")


def main() -> int:
    parser = argparse.ArgumentParser(description="Time bridge against LiteRT, side by side.")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--kernels", choices=["reference", "xnnpack"], default="reference")
    parser.add_argument("--device", choices=["cpu", "gpu", "tpu"], default="cpu")
    parser.add_argument(
        "--fix",
        nargs=2,
        action="append",
        default=[],
        metavar=("POSITION", "JSON"),
        help="a value for an input that cannot be noise, such as a shape",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for a contender in a round")
    options = parser.parse_args()
    print(f"| {COLUMNS} |\n|{'---|' * (COLUMNS.count('|') + 1)}")
    differs = False
    for path in options.models:
        try:
            cells = row(path, options)
        except bridge.BridgeError as error:
            cells = [path.stem, f"not timed: {type(error).__name__}"]
        differs |= cells[1] == "DIFFER"
        print(f"| {' | '.join(cells)} |", flush=True)
    return int(differs)


if __name__ == "__main__":
    raise SystemExit(main())
