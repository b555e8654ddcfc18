import numpy as np
import pytest

from tests.harness import B, f32, given, i32, i64, verify
from tests.harness.stateful import after, assert_runs_alike, variable
from tests.harness.tensorflow import TfCase, raw, v1

ROWS = ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
COORDINATES = ("NdUpdate", "NdAdd", "NdSub", "NdMin", "NdMax")


def changed(op, dtype, *operands, **attributes):
    v = variable((np.arange(12).reshape(4, 3) * 7 - 40).astype(dtype.as_numpy_dtype))
    if v1.resource_variables_enabled():
        return after(raw(f"Resource{op}", v.handle, *operands, **attributes), v.read_value)
    return raw(op, v, *operands, **attributes) + 0


def scatters(indices, updates, names, **attributes):
    return [changed(f"Scatter{k}", updates.dtype, indices, updates, **attributes) for k in names]


def assign_slices(x, row):
    return [
        changed("StridedSliceAssign", x.dtype, [3, 0], [0, 0], [-2, 1], x, end_mask=2),
        changed("StridedSliceAssign", x.dtype, row, row + 1, [1], x, shrink_axis_mask=1),
    ]


def assign_window(x, step):
    """As a decoder writes to its cache."""
    return changed("StridedSliceAssign", x.dtype, [step], [step + 2], [1], x)


SOME_ROWS, DIVISORS = i32[2, 3].within(0, 3), i32[2, 3, 3].within(2, 3)
THOROUGH = [
    TfCase(scatters, i64[B].within(0, 3), f32[B, 3], names=ROWS, grad=False),
    TfCase(scatters, i32[7, 2].within(0, 2), f32[7], names=COORDINATES, grad=False),
    TfCase(assign_slices, f32[3], i32[1].within(-4, 3), grad=False),
    TfCase(assign_window, f32[2, 3], i32[()].within(0, 2), run_only=True),
    TfCase(scatters, given([4]), f32[1, 3], names=["Add"], fails="out of range"),
    TfCase(scatters, [1], given(0.0), names=["Div"], fails="by 0"),
]
RUN_ONLY = [
    TfCase(scatters, SOME_ROWS, DIVISORS, names=ROWS, tf1=True),
    TfCase(scatters, SOME_ROWS, f32[()], names=["Update", "Div"], id="scalar"),
    TfCase(scatters, [0], given([[np.nan, 0, -99]]), names=["Min", "Max"], id="nan"),
    TfCase(
        scatters,
        i64[9, 1].within(-2, 5),
        i64[9, 3],
        names=COORDINATES,
        bad_indices_policy="IGNORE",
        tf1=True,
    ),
    TfCase(assign_slices, i32[3], i32[1].within(0, 3), tf1=True),
]
CASES = THOROUGH + RUN_ONLY


@pytest.mark.parametrize("case", THOROUGH, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", RUN_ONLY, ids=str)
def test_runs_match_tensorflow(case):
    assert_runs_alike(case)
