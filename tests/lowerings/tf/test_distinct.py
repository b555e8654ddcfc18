import numpy as np
import pytest

from tests.harness import B, const, f32, given, i8, i32, i64, verify, verify_run
from tests.harness.tensorflow import TfCase, tf

EDGES = [np.nan, 0.0, -0.0, np.nan, 1, 1]
BITS = i32.within(0, 1)
CASES = [
    TfCase("tf.Unique", i64[9].within(0, 4), out_idx=tf.int64),
    TfCase("tf.UniqueWithCounts", i8[9].within(0, 4)),
    TfCase("tf.UniqueV2", BITS[9, 1, 2], [0]),
    TfCase("tf.UniqueV2", i8[4], np.zeros(0, np.int32)),
    TfCase("tf.UniqueWithCountsV2", BITS[2, 7], [-1], run_only=True, grad=False),
    TfCase("tf.ListDiff", BITS[B], BITS[1]),
]
VARIANTS = [
    TfCase("tf.Unique", f32[0]),
    TfCase("tf.UniqueWithCounts", given(EDGES)),
    TfCase("tf.UniqueWithCountsV2", given([[x, 1] for x in EDGES]), [0]),
    TfCase("tf.ListDiff", given(EDGES), given([np.nan, -0.0]), out_idx=tf.int64),
    TfCase("tf.ListDiff", const([3, 0, 1, 3, 2]), const([1, 5])),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", VARIANTS, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
