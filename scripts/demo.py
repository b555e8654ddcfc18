"""Set up, then lower, run and check the example digit classifier."""

from __future__ import annotations

import subprocess
import sys

from environment import ROOT, prepare

MODEL = "examples/digits_int8.tflite"
STEPS = (
    ["lower", MODEL, "--to", "stablehlo", "-o", "build/digits.mlir"],
    ["run", MODEL, "--map", "--input", "examples/digits_0_to_9.npz"],
    ["check", MODEL],
)

if __name__ == "__main__":
    python = prepare(extras="")
    (ROOT / "build").mkdir(exist_ok=True)
    for step in STEPS:
        print("\n$ bridge", *step, flush=True)
        if status := subprocess.call([str(python), "-m", "bridge", *step], cwd=ROOT):
            sys.exit(status)
