"""Write docs/ops.md from the rule registry and the differential tests."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

import bridge
from bridge.evaluator.problems import STRING_OPS
from bridge.ir import Node
from bridge.ir.graph import reachable
from bridge.readers.tensorflow import READ_OPS
from bridge.readers.tflite.operators import builtin_name
from lowerings.registry import RULES
from lowerings.types import TensorType, is_float, short_name
from tests.harness.rows import all_cases

PAGE = Path(__file__).resolve().parent.parent / "docs" / "ops.md"
INTRODUCTION = """\
# Ops

`scripts/op_table.py` writes this page, and `bridge ops` prints the same names. Beside each op are
the element types that its differential tests give it: `q` marks a quantized type, and `hybrid` is
a float input with quantized weights. An op marked `structure` needs no rule, since the reader turns
it into the shape of the graph, and one marked `loading` is tested in a model's set-up.
"""


def page() -> str:
    tested: dict[str, set[str]] = defaultdict(set)
    for case in all_cases():
        for function in reachable([case.load().entry.function]):
            for node in function.nodes:
                tested[node.op] |= _types(node)
    tested |= {f"tf.{op}": {"structure"} for op in READ_OPS}
    codes = (code for name, code in vars(schema.BuiltinOperator).items() if name.isupper())
    absent = {builtin_name(code) for code in codes} - {*RULES, *STRING_OPS, "tfl.custom"}
    lines = [
        INTRODUCTION,
        f"Refused, because LiteRT has them only on strings: {_list(STRING_OPS)}.\n",
        f"Refused, because LiteRT has no kernel to define them: {_list(sorted(absent))}.",
    ]
    for dialect, names in bridge.ops().items():
        lines += [f"\n## {dialect} ({len(names)})\n", "| Op | Tested on |", "|---|---|"]
        lines += [
            f"| `{n}` | {' '.join(sorted(tested[f'{dialect}.{n}'])) or 'loading'} |" for n in names
        ]
    return "\n".join(lines) + "\n"


def _types(node: Node) -> set[str]:
    """Those of the operands, or else the results, leaving out constant sizes and biases."""
    varying = [value for value in node.operands if value.constant is None] or node.outputs
    types = [value.type for value in varying if isinstance(value.type, TensorType)]
    every = [value.type for value in node.operands if isinstance(value.type, TensorType)]
    if types and is_float(types[0].dtype) and any(type.quantization for type in every):
        return {"hybrid"}
    names = {"q" * bool(type.quantization) + short_name(type.dtype) for type in types}
    return names or {str(value.type).partition("<")[0] for value in varying}


def _list(ops: tuple[str, ...] | list[str]) -> str:
    return ", ".join(f"`{op}`" for op in ops)


if __name__ == "__main__":
    PAGE.write_text(page())
