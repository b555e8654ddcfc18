import numpy as np
import pytest

from tests.harness import (
    f32,
    given,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    verify,
)
from tests.harness.tensorflow import TfCase, raw
from tests.lowerings.tf.elementwise_rows import (
    COMPLEX,
    EDGE_PAIRS,
    FLOATS,
    HALVES,
    each,
    extremes,
    pairs,
    sized,
)

ROUNDING = "FloorDiv TruncateDiv FloorMod"
GUARDED = "DivNoNan MulNoNan Xdivy Xlogy Xlog1py"
ZEROS = [given([0.0, 0, 2, 0, 3]), given([0.0, 2, 0, -1, 0.5])]


def by_constants(x):
    return [raw(op, x, y) for op in ("RealDiv", "FloorDiv", "FloorMod") for y in (0.1, 3.0, 255.0)]


def folded(x):
    ops = ("Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv")
    integers = [raw(op, [-3, -7, 10, -(2**31)], [3, 3, -4, -1]) for op in ops]
    floats = [raw(op, [1.0, -1, 0, -7], [0.1, 0, 0, 2]) for op in (*ops, "DivNoNan")]
    return [x, *integers, *floats]


def quotients(n):
    ops = ("Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod")
    return [raw(op, n * 5, 4) for op in ops]


CASES = [
    each(f"Div RealDiv {ROUNDING}", *pairs(*FLOATS, *HALVES)),
    each(f"Div {ROUNDING}", *map(extremes, (i8, i16, u8, u16, u32, u64))),
    each(f"Div Mod TruncateMod {ROUNDING}", *map(extremes, (i32, i64))),
    each("Mod TruncateMod", *pairs(*FLOATS)),
    each(f"RealDiv Mod {ROUNDING} {GUARDED}", EDGE_PAIRS, grad=False),
    each(f"RealDiv {GUARDED}", *pairs(*COMPLEX)),
    each(GUARDED, *pairs(*FLOATS, *HALVES, within=(0.1, 3))),
    each("DivNoNan MulNoNan Xdivy", ZEROS, id="zeros"),
    each("Xlogy Xlog1py", ZEROS, id="zeros"),
    each("FloorDiv", [given([-3, -7, -10]), given(3)], [given(1.0), given(0.1)], id="floors"),
    each("FloorDiv TruncateDiv", *([t.within(1, 200)[512], t[512]] for t in HALVES), exact=True),
    TfCase("tf.RealDiv", given([0.0, 1e-25]), given(1e-22), id="tiny divisor"),
    TfCase(by_constants, given(np.arange(-256, 257), f32), exact=True),
    TfCase(folded, f32[1]),
    sized(quotients),
    *(
        TfCase(f"tf.{op}", i32[2], given([1, 0]), fails="by zero")
        for op in ("Div", "FloorDiv", "FloorMod", "Mod")
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
