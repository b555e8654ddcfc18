import numpy as np
import pytest

from tests.harness import B, bf16, f16, f32, f64, given, i32, i64, verify
from tests.harness.tensorflow import TfCase, raw

EDGES = [[0, -np.inf, 1], [np.inf, 0, 1], [np.nan, 0, 1], [-np.inf] * 3, [1e30, 1e30, -1e30]]
SPARSE = "tf.SparseSoftmaxCrossEntropyWithLogits"


def each(*xs):
    return [raw(op, x) for x in xs for op in ("Softmax", "LogSoftmax", "L2Loss")]


CASES = [
    TfCase(each, f32[B, 2, 5], f32[2, 0]),
    TfCase(each, given(EDGES), id="edges", grad=False),
    TfCase(each, f16[2, 3], loose=(2**-9, "TensorFlow rounds each step to 16 bits")),
    TfCase(each, bf16[2, 3]),
    TfCase("tf.SoftmaxCrossEntropyWithLogits", f32[B, 4], f32[B, 4].within(0, 1)),
    TfCase("tf.SoftmaxCrossEntropyWithLogits", f64[3, 4], f64[4].within(0, 1), grad=False),
    TfCase(SPARSE, f32[B, 4], i64[B].within(0, 3)),
    TfCase(SPARSE, given(EDGES), given([0, 1, 2, 0, 1]), grad=False),
    TfCase(SPARSE, f32[2, 4], given([0, 4], i32), fails="out of range"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
