"""Turn TF1's Switch, Merge, Enter and Exit into If and While ops with bodies.

Each op lies in a path of branches and loops, found by following the edges from the top. The
innermost of those are replaced first.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bridge.readers.tensorflow.dataflow import (
    ALIAS,
    BACK_EDGES,
    Body,
    End,
    Op,
    extract,
    origin,
)
from bridge.readers.tensorflow.values import to_array
from bridge.text import quote

_PRIMITIVES = ("Enter", "Exit", "Merge", "NextIteration", "Switch")
FRAME_OPS = (*_PRIMITIVES, *(f"Ref{kind}" for kind in _PRIMITIVES), "LoopCond")
INDEX = "<index>"
"""An op of our own: the int32 that is its name."""


class Irregular(Exception):
    """The graph's control flow does not nest."""

    def __init__(self, op: Op, reason: str) -> None:
        super().__init__(
            f"The control flow at {quote(op.name)} is not that of tf.cond or tf.while_loop: "
            f"{reason}.\nCut the graph around it with inputs= and outputs=."
        )


class _Step(NamedTuple):
    """Into one side of a branch on a predicate, or into the loop of some name."""

    key: Any
    side: int | None


Path = tuple[_Step, ...]


def structured(body: Body) -> Body:
    """The same computation. It changes the body's ops, which must be copies."""
    ops = body.ops()
    if not any(op.kind in FRAME_OPS for op in ops):
        return body
    for op in ops:
        _without_references(op)
    _fold_constant_branches(body)
    while True:
        ops = body.ops()
        paths = _paths(ops)
        for end in body.results:
            if _path_of(end, paths):
                raise Irregular(end.op, "it has a value only on some calls")
        depth = max(map(len, paths.values()), default=0)
        if not _replace_innermost(ops, paths, max(depth, 1)):
            if left := [op for op in ops if op.kind in FRAME_OPS]:
                raise Irregular(left[0], "nothing leads out of it")
            return body


def _without_references(op: Op) -> None:
    """The plain forms read a reference variable, and the Ref forms pass it on."""
    if op.kind in ("Enter", "Switch") and op.inputs:
        op.inputs[0] = End(Op(op.name, "Identity", [op.inputs[0]]), 0)
    elif op.kind in FRAME_OPS:
        op.kind = op.kind.removeprefix("Ref")
    if op.kind in FRAME_OPS and len(op.inputs) < 1 + (op.kind == "Switch"):
        raise Irregular(op, "it lacks an operand")


def _fold_constant_branches(body: Body) -> None:
    """Frozen graphs keep a training branch behind a constant, and sometimes only half of it."""
    dead_ops: set[Op] = set()
    dead_ends: set[End] = set()

    def is_dead(end: End) -> bool:
        return end.op in dead_ops or end in dead_ends

    for op in body.ops():
        if op.kind == "Merge":
            live = [(k, end) for k, end in enumerate(op.inputs) if not is_dead(end)]
            op.controls = [source for source in op.controls if source not in dead_ops]
            if all(end.op.kind in BACK_EDGES for _, end in live):
                dead_ops.add(op)
            elif len(live) == 1:
                op.kind, op.inputs = ALIAS, [live[0][1], End(Op(str(live[0][0]), INDEX), 0)]
        elif any(map(is_dead, op.inputs)) or not dead_ops.isdisjoint(op.controls):
            dead_ops.add(op)
        elif op.kind == "Switch" and (source := origin(op.inputs[1]).op).kind == "Const":
            taken = bool(np.all(to_array(source.attrs["value"].tensor)))
            dead_ends.add(End(op, int(not taken)))
            op.kind, op.inputs = ALIAS, [op.inputs[0]] * 2
    for end in filter(is_dead, body.results):
        raise Irregular(end.op, "it lies in a branch that is never taken")
    body.controls = [op for op in body.controls if op not in dead_ops]


def _is_loop_part(op: Op) -> bool:
    if op.kind == "Switch":
        return origin(op.inputs[1]).op.kind == "LoopCond"
    return op.kind == "Merge" and any(end.op.kind in BACK_EDGES for end in op.inputs)


def _path_of(end: End, paths: dict[Op, Path]) -> Path:
    op = end.op
    if op.kind == "Switch" and not _is_loop_part(op):
        return (*paths[op], _Step(origin(op.inputs[1]), end.position))
    return paths[op]


def _paths(ops: Sequence[Op]) -> dict[Op, Path]:
    """An Enter lies in its loop. A Switch, a Merge that joins branches, and an Exit lie outside."""
    paths: dict[Op, Path] = {}
    for op in ops:
        found = [_path_of(end, paths) for end in op.inputs if end.op in paths]
        if op.kind == "Merge" and not _is_loop_part(op):
            first, second = found[0], found[-1]
            opposite = first and first[-1].side is not None and first[-1].side < 2
            if len(found) != 2 or not opposite or second != (*first[:-1], _other(first[-1])):
                raise Irregular(op, "it does not join the two sides of one branch")
            paths[op] = first[:-1]
            continue
        found += [paths[source] for source in op.controls]
        path = max(found, key=len, default=())
        if any(path[: len(other)] != other for other in found):
            raise Irregular(op, "its operands come from different branches or loops")
        if op.kind == "Enter":
            path = (*path, _Step(op.attrs["frame_name"].s, None))
        elif op.kind == "Exit":
            if not path or path[-1].side is not None:
                raise Irregular(op, "it is not in a loop")
            path = path[:-1]
        paths[op] = path
    return paths


def _other(step: _Step) -> _Step:
    return _Step(step.key, 1 - (step.side or 0))


def _replace_innermost(ops: Sequence[Op], paths: dict[Op, Path], depth: int) -> bool:
    loops: dict[Path, list[Op]] = {}
    merges = []
    for op in ops:
        if len(paths[op]) == depth and paths[op][-1].side is None:
            loops.setdefault(paths[op], []).append(op)
        elif op.kind == "Exit" and len(paths[op]) == depth - 1:
            loops.setdefault(_path_of(op.inputs[0], paths), []).append(op)
        elif op.kind == "Merge" and len(paths[op]) == depth - 1 and not _is_loop_part(op):
            merges.append(op)
    inner = {op for op in ops if len(paths[op]) == depth and paths[op][-1].side is not None}
    groups = _sharing(merges, inner)
    sides = {end: _path_of(end, paths)[-1].side for merge in merges for end in merge.inputs}
    predicates = [_path_of(group[0].inputs[0], paths)[-1].key for group, _ in groups]
    switches = {op for op in ops if op.kind == "Switch" and len(paths[op]) == depth - 1}
    for (group, members), predicate in zip(groups, predicates, strict=True):
        _replace_branch(group, members, predicate, sides, switches)
    left = [members for members in loops.values() if any(op.kind == "Exit" for op in members)]
    for members in left:
        _replace_loop(members)
    return bool(groups or left)


def _sharing(merges: Sequence[Op], inner: set[Op]) -> list[tuple[list[Op], list[Op]]]:
    """Merges that need some of the same ops, and those ops. Each such group is one If."""
    groups: dict[Op, tuple[list[Op], list[Op]]] = {}
    owner: dict[Op, Op] = {}
    for merge in merges:
        joined, members = groups[merge] = [merge], []
        pending = merge.sources
        for op in pending:
            if op in inner and op not in owner:
                owner[op] = merge
                members.append(op)
                pending += op.sources
            elif op in inner and owner[op] is not merge:
                others, theirs = groups.pop(owner[op])
                joined += others
                members += theirs
                owner.update(dict.fromkeys(theirs, merge))
    return list(groups.values())


def _replace_branch(
    merges: list[Op], members: list[Op], predicate: End, sides: dict[End, Any], switches: set[Op]
) -> None:
    within = set(members)
    captured: dict[End, list[End]] = {}
    for end in _outside([*members, *merges], within):
        captured.setdefault(end.op.inputs[0] if end.op in switches else end, []).append(end)
    regions = {}
    for side, name in enumerate(["else_branch", "then_branch"]):
        results = []
        for merge in merges:
            (k,) = (k for k, end in enumerate(merge.inputs) if sides[end] == side)
            results += [merge.inputs[k], End(Op(str(k), INDEX), 0)]
        regions[name] = extract(list(captured.values()), results, within=within)
    before = [
        source for op in (*members, *merges) for source in op.controls if source not in within
    ]
    before = [s for op in before for s in (op.sources if op in switches else [op])]
    before += [
        s for ends in captured.values() for e in ends if e.op in switches for s in e.op.controls
    ]
    whole = Op(merges[0].name, "If", [predicate, *captured], before, regions=regions)
    for k, merge in enumerate(merges):
        merge.kind, merge.inputs, merge.controls = (
            ALIAS,
            [End(whole, 2 * k + j) for j in (0, 1)],
            [],
        )


def _replace_loop(members: list[Op]) -> None:
    def of(kind: str) -> list[Op]:
        return [op for op in members if op.kind == kind]

    merges, exits, conditions = of("Merge"), of("Exit"), of("LoopCond")
    if len(conditions) != 1:
        raise Irregular(exits[0], "its loop does not have one condition")
    starts, nexts, carried = [], [], []
    for merge in merges:
        by_kind = {end.op.kind: end.op for end in merge.inputs}
        if len(merge.inputs) != 2 or set(by_kind) != {"Enter", "NextIteration"}:
            raise Irregular(merge, "it does not join a loop's first value and its next")
        starts.append(by_kind["Enter"])
        nexts.append(by_kind["NextIteration"])
        carried.append([End(merge, 0)])
    number = {merge: k for k, merge in enumerate(merges)}
    for switch in of("Switch"):
        if (source := origin(switch.inputs[0]).op) not in number:
            raise Irregular(switch, "it does not follow one of its loop's values")
        number[switch] = number[source]
        carried[number[source]].append(End(switch, 1))
    fixed = [op for op in of("Enter") if op not in starts]
    within = {op for op in members if op.kind not in FRAME_OPS}
    extra = _outside(within, set(members))
    arguments = [*carried, *([End(op, 0)] for op in fixed), *([end] for end in extra)]
    invariants = [ends[0] for ends in arguments[len(merges) :]]
    effects = [source for op in nexts for source in op.controls]
    regions = {
        "cond": extract(arguments, conditions[0].inputs, conditions[0].controls, within),
        "body": extract(arguments, [*(op.inputs[0] for op in nexts), *invariants], effects, within),
    }
    entries = [*starts, *fixed]
    operands = [*(op.inputs[0] for op in entries), *extra]
    before = [source for op in entries for source in op.controls]
    whole = Op(conditions[0].name, "While", operands, before, regions=regions)
    for exit in exits:
        if (source := origin(exit.inputs[0]).op) not in number:
            raise Irregular(exit, "it does not follow one of its loop's values")
        exit.kind, exit.inputs, exit.controls = ALIAS, [End(whole, number[source])], []


def _outside(ops: Iterable[Op], within: set[Op]) -> list[End]:
    ends = (end for op in sorted(ops, key=lambda op: op.name) for end in op.inputs)
    return [*dict.fromkeys(end for end in ends if end.op not in within)]
