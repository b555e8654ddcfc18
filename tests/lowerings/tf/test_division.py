import numpy as np
import pytest

from tests.harness import bf16, c64, f32, f64, given, i8, i32, i64, u8, u64, verify, verify_run
from tests.harness.tensorflow import TfCase, raw
from tests.lowerings.tf.elementwise_rows import EDGE_PAIRS, HALVES, each, extremes, pairs, sized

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
    each(f"Div RealDiv {ROUNDING}", *pairs(f32)),
    each(f"Div Mod TruncateMod {ROUNDING}", extremes(i32)),
    each(GUARDED, *pairs(f64, within=(0.1, 3))),
    each("DivNoNan MulNoNan Xdivy", ZEROS, id="zeros"),
    each("Xlogy Xlog1py", ZEROS, id="zeros"),
    each("FloorDiv", [given([-3, -7, -10]), given(3)], [given(1.0), given(0.1)], id="floors"),
    TfCase("tf.RealDiv", given([0.0, 1e-25]), given(1e-22), id="tiny divisor"),
    TfCase(by_constants, given(np.arange(-256, 257), f32), exact=True),
    sized(quotients),
    *(
        TfCase(f"tf.{op}", i32[2], given([1, 0]), fails="by zero")
        for op in ("Div", "FloorDiv", "FloorMod", "Mod")
    ),
]
TYPES_AND_EDGES = [
    each(f"Div {ROUNDING}", *map(extremes, (i8, i64, u8, u64))),
    each(f"RealDiv Mod {ROUNDING} {GUARDED}", EDGE_PAIRS),
    each(f"RealDiv {GUARDED}", *pairs(bf16, c64, within=(0.1, 3))),
    each(ROUNDING, *([t.within(1, 200)[512], t[512]] for t in HALVES), exact=True),
    TfCase(folded, f32[1]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", TYPES_AND_EDGES, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
