"""Loops and branches over subgraphs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerings.context import Context, Region
from lowerings.control import branch, clamped_case, loop
from lowerings.registry import rule
from lowerings.types import Array, Opaque


@rule("tfl.while", "stablehlo.while")
def while_(*values: Opaque, ctx: Context, cond: Region, body: Region) -> list[Any]:
    return loop(cond, body, values, ctx)


@rule("tfl.if")
def if_(
    condition: Array, *values: Opaque, ctx: Context, then_branch: Region, else_branch: Region
) -> list[Any]:
    index = condition.reshape(()).astype(bool).astype(np.int32)
    return branch(index, [else_branch, then_branch], values, ctx)


@rule("stablehlo.case")
def case(index: Array, *values: Opaque, ctx: Context, branches: Sequence[Region]) -> list[Any]:
    return clamped_case(index, branches, values, ctx)
