"""Every row of every differential test."""

import importlib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def all_cases():
    for path in sorted((ROOT / "tests/lowerings").rglob("test_*.py")):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        yield from getattr(importlib.import_module(name), "CASES", ())
