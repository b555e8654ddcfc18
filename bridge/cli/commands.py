"""The commands. Each imports what it needs, so that `--help` does not wait for JAX."""

from __future__ import annotations

import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import bridge
from bridge.cli import options as o
from bridge.text import quote

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bridge {version('bridge')}")
        raise typer.Exit


@app.callback()
def top(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Show it.")] = False,
) -> None:
    """Lower TensorFlow and .tflite models to StableHLO, run them on XLA, and check the results.

    Exit status: 0 done or equivalent, 1 not equivalent, 2 could not do it.
    """


@app.command(epilog="Example: `bridge lower model.tflite --shape x=1,224,224,3 -o model.mlir`")
def lower(
    path: o.ModelPath,
    to: Annotated[Literal["stablehlo", "mhlo"], Option(help="The dialect.")] = "stablehlo",
    output: Annotated[Path | None, Option("--output", "-o", help="Default: stdout.")] = None,
    tune_for: Annotated[
        Literal["cpu", "gpu", "tpu"] | None,
        Option(help="Write the form that runs fastest there, in place of the canonical one."),
    ] = None,
    signature: o.Signature = None,
    cut_inputs: o.CutInputs = None,
    cut_outputs: o.CutOutputs = None,
    shapes: o.Shapes = None,
    constants: o.Constants = None,
    kernels: o.Kernels = "reference",
    precision: o.Precision = "highest",
    tags: o.Tags = None,
    seed: o.Seed = 0,
) -> None:
    """Write the model as MLIR text."""
    from bridge.cli import files

    model = o.load(
        path, signature, cut_inputs, cut_outputs, shapes, constants, kernels, precision, tags, seed
    )
    text = model.lower(to, tune_for)
    if output is None:
        sys.stdout.write(text)
    else:
        with files.replacing(output) as file:
            file.write(text.encode())
    for spec in model.inputs:
        if None in (spec.shape or ()) and not shapes:
            _say(f"{quote(spec.name)} is {spec.type}, and stays dynamic. --shape fixes its size.")


@app.command(epilog="Example: `bridge run model.tflite --map --input x=images.npy -o out.npz`")
def run(
    path: o.ModelPath,
    inputs: o.Inputs = None,
    device: o.Device = "cpu",
    mapped: Annotated[bool, Option("--map", help="Arrays have a leading axis of samples.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .npz or .npy file. Default: print them.")
    ] = None,
    signature: o.Signature = None,
    cut_inputs: o.CutInputs = None,
    cut_outputs: o.CutOutputs = None,
    shapes: o.Shapes = None,
    constants: o.Constants = None,
    kernels: o.Kernels = "reference",
    precision: o.Precision = "highest",
    tags: o.Tags = None,
    seed: o.Seed = 0,
) -> None:
    """Run the model on one set of inputs, or with --map on a data set."""
    from bridge import samples
    from bridge.cli import display, files

    model = o.load(
        path, signature, cut_inputs, cut_outputs, shapes, constants, kernels, precision, tags, seed
    )
    if inputs:
        feeds = files.read_inputs(inputs, [spec.name for spec in model.inputs])
    else:
        feeds = {k: x[None] if mapped else x for k, x in samples.made_up(model.inputs)[0].items()}
    results = model.map(feeds, device) if mapped else model.run(feeds, device)
    if model.inputs and not inputs:
        _say("No --input was given, so the inputs are made up from a fixed seed.")
    if output is None:
        print(display.arrays(results))
    else:
        files.write_arrays(output, results)


@app.command(epilog="Example: `bridge check model.tflite --kernels xnnpack --input sample.npz`")
def check(
    path: o.ModelPath,
    inputs: o.Inputs = None,
    device: o.Device = "cpu",
    as_json: o.Json = False,
    signature: o.Signature = None,
    cut_inputs: o.CutInputs = None,
    cut_outputs: o.CutOutputs = None,
    shapes: o.Shapes = None,
    constants: o.Constants = None,
    kernels: o.Kernels = "reference",
    precision: o.Precision = "highest",
    tags: o.Tags = None,
    seed: o.Seed = 0,
) -> None:
    """Compare the model's results here with LiteRT's or TensorFlow's."""
    from bridge.cli import files

    model = o.load(
        path, signature, cut_inputs, cut_outputs, shapes, constants, kernels, precision, tags, seed
    )
    feeds = files.read_inputs(inputs, [spec.name for spec in model.inputs]) if inputs else None
    report = bridge.check(model, feeds, device=device)
    print(json.dumps(report.to_dict(), indent=2) if as_json else report)
    raise typer.Exit(0 if report.ok else 1)


@app.command()
def inspect(
    path: o.ModelPath,
    as_json: o.Json = False,
    graph: Annotated[bool, Option("--graph", help="Print every op and tensor.")] = False,
    tags: o.Tags = None,
) -> None:
    """Show signatures, types, quantization, a count of each op, and what is unsupported."""
    from bridge import ir, readers
    from bridge.cli import display

    if graph:
        sys.stdout.write(ir.format_module(readers.read(path, tags or None)))
    else:
        found = bridge.inspect(path, tags or None)
        print(json.dumps(found, indent=2) if as_json else display.summary(found))


@app.command()
def ops(as_json: o.Json = False) -> None:
    """List the ops that bridge runs."""
    from bridge.cli import display

    print(json.dumps(bridge.ops(), indent=2) if as_json else display.op_list(bridge.ops()))


def _say(message: str) -> None:
    print(message, file=sys.stderr)
