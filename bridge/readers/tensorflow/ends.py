"""What a bare GraphDef does not say: where it ends, and what fills its tables."""

from __future__ import annotations

from bridge.errors import InvalidInput
from bridge.readers.tensorflow import kinds
from bridge.readers.tensorflow.dataflow import End, Op, extract
from bridge.readers.tensorflow.frames import FRAME_OPS
from bridge.readers.tensorflow.scopes import Scope
from bridge.text import quote_all
from lowerings.types import TensorType

MAX_INFERRED_OUTPUTS = 16
_INITIALIZERS = ("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")


def inferred_outputs(scope: Scope) -> list[str]:
    """The numbers that nothing uses and, if there are such, that depend on a placeholder."""
    used = {name.lstrip("^").partition(":")[0] for n in scope.nodes.values() for name in n.input}
    unused = [op for name, op in scope.ops.items() if name not in used]
    ends = [
        End(op, k)
        for op in unused
        if scope.nodes[op.name].op
        not in (*kinds.PLACEHOLDERS, *kinds.GIVE_THEIR_REFERENCE, "Const")
        for k, type in enumerate(scope.types(op)[: 1 if op.kind in FRAME_OPS else None])
        if isinstance(type, TensorType)
    ]
    body = extract([], ends)
    varying, dangling = set[Op](), set[Op]()
    for op in body.ops():
        if op.kind in kinds.PLACEHOLDERS or not varying.isdisjoint(op.sources):
            varying.add(op)
        # tf.cond leaves unused copies of its predicate, and tf.while_loop of its counters.
        if op.kind == "Switch" or (op.kind == "Identity" and not dangling.isdisjoint(op.sources)):
            dangling.add(op)
    names = [end.name for end in body.results if end.op in varying - dangling]
    candidates = names or [end.name for end in body.results if end.op not in dangling]
    if 0 < len(candidates) <= MAX_INFERRED_OUTPUTS:
        return candidates
    more = f" and {len(candidates) - 40} more" * (len(candidates) > 40)
    raise InvalidInput(
        f"The graph does not say which tensors are its outputs. Candidates: "
        f"{quote_all(candidates[:40])}{more}.\nChoose with outputs=[...] or --cut-output."
    )


def table_initializers(scope: Scope) -> list[str]:
    return [name for name, node in scope.nodes.items() if node.op in _INITIALIZERS]
