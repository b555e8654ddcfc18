import numpy as np
import pytest

from tests.harness import B, Case, const, f32, given, i32, verify

ODD = given([np.nan, 2, 1, np.nan, -np.inf, np.inf])

CASES = [
    Case("tfl.segment_sum", f32[5, 2], [0, 0, 1, 2, 2]),
    Case("tfl.segment_sum", i32[4, B, 2], [0, 0, 0, 0]),
    Case("tfl.segment_sum", f32[5, 3], given([0, 1, 1, 1, 2]), id="ids-as-input"),
    Case("tfl.segment_sum", f32[B, 3], i32[B].within(0, 0)),
    Case("tfl.segment_sum", f32[0, 3], i32[0]),
    *(
        Case("tfl.segment_sum", i32[3], given(ids), fails="must start at 0", id=id)
        for id, ids in {"late": [1, 1, 2], "gap": [0, 2, 2], "falling": [0, 1, 0]}.items()
    ),
    *(
        row
        for op in (f"tfl.unsorted_segment_{kind}" for kind in ("sum", "prod", "max", "min"))
        for row in (
            Case(op, f32[7, 3], i32[7].within(-2, 3), 5),
            Case(op, i32[B, 4, 2], i32[B, 4].within(-1, 2), [3]),
            Case(op, f32[3, 2], const(1), 2),
            Case(op, ODD, [0, 0, 1, 1, 2, 3], 5, id="nan"),
        )
    ),
    Case(
        "tfl.unsorted_segment_prod", given([0, 2, 3, 0, 0, 4.0]), [0, 0, 0, 1, 1, 1], 2, id="zeros"
    ),
    Case("tfl.unsorted_segment_max", f32[0, 2], i32[0], 2),
    Case("tfl.unsorted_segment_sum", f32[2], given([-1, -1]), 0),
    Case("tfl.unsorted_segment_sum", f32[2], [1, 0], given(3), run_only=True, id="count-as-input"),
    Case("tfl.unsorted_segment_sum", f32[2], given([0, 3]), 3, fails="out of range", id="beyond"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)
