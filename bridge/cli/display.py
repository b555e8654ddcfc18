"""Results as text for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from bridge.text import count, printable, quote


def arrays(results: Mapping[str, np.ndarray]) -> str:
    lines = []
    for name, array in results.items():
        values = np.array2string(array, 100, threshold=200, edgeitems=4)
        lines += [
            f"{quote(name)} {array.dtype.name}{list(array.shape)}",
            textwrap.indent(values, "  "),
        ]
    return "\n".join(lines)


def summary(found: Mapping[str, Any]) -> str:
    lines = [found["model"]]
    for name, signature in found["signatures"].items():
        lines.append(f"Signature {quote(name)}")
        for role in ("input", "output"):
            lines += [f"  {role:6} {quote(e['name'])} {e['type']}" for e in signature[f"{role}s"]]
    if found["state"]:
        lines += ["State", *(f"  {quote(name)} {type}" for name, type in found["state"].items())]
    lines.append(count(sum(found["ops"].values()), "op"))
    lines += [f"  {n:5} {printable(op)}" for op, n in found["ops"].items()]

    groups: dict[tuple[str, str], list[Any]] = {}
    for problem in found["unsupported"]:
        groups.setdefault((problem["op"], problem["reason"]), []).append(problem)
    lines.append("Unsupported" if groups else "Every op has a rule.")
    for (op, reason), (first, *rest) in groups.items():
        place = f"{printable(first['function'])}, node {first['node']} {quote(first['name'])}"
        lines.append(f"  {printable(op)} at {place}{f' (and {len(rest)} more)' * bool(rest)}")
        lines += [f"    {printable(line)}" for line in reason.split("\n")]
    return "\n".join(lines)


def op_list(dialects: Mapping[str, list[str]]) -> str:
    return "\n".join(
        f"{dialect} ({len(names)})\n" + textwrap.indent(textwrap.fill(" ".join(names), 98), "  ")
        for dialect, names in dialects.items()
    )
