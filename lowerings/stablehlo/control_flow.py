"""A branch on a boolean. `while` and `case` are shared with `tfl`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lowerings.context import Context, Region
from lowerings.control import branch
from lowerings.registry import rule
from lowerings.types import Array, Opaque


@rule("stablehlo.if")
def if_(
    condition: Array, *values: Opaque, ctx: Context, true_branch: Region, false_branch: Region
) -> list[Any]:
    return branch(condition.astype(np.int32), [false_branch, true_branch], values, ctx)
