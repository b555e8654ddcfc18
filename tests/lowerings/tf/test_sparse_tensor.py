import pytest

from tests.harness import B, c64, const, f32, given, i32, i64, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf

PLACES = given([[2, 1], [0, 3], [2, 0], [2, 1]], i64)
SHAPE = const([4, 6], i64)
MATMUL = "tf.SparseTensorDenseMatMul"


def reshaped_by_batch(indices, x):
    new_shape = tf.constant([-1, 2], tf.int64)
    indices, shape = raw("SparseReshape", indices, tf.shape(x, tf.int64), new_shape)
    return indices, tf.fill(shape, 1.0)


CASES = [
    TfCase(MATMUL, PLACES, f32[4], SHAPE, f32[6, B]),
    TfCase(MATMUL, given([[4, 0]]), f32[1], SHAPE, f32[6, 2], fails="out of range"),
    TfCase("tf.SparseReshape", PLACES, given([4, 6], i64), const([5, -1], i64), fails="not fit"),
    TfCase(reshaped_by_batch, i64[3, 2].within(0, 1), f32[B, 6]),
    TfCase("tf.SparseFillEmptyRows", PLACES, f32[4], SHAPE, f32[()]),
    TfCase("tf.SparseFillEmptyRows", i64[0, 2], i32[0], given([3, 2], i64), 7, run_only=True),
]
VARIANTS = [
    TfCase(MATMUL, PLACES, c64[4], SHAPE, c64[3, 4], adjoint_a=True, adjoint_b=True),
    TfCase(MATMUL, i32[0, 2], i32[0], SHAPE, i32[6, 2]),
    TfCase("tf.SparseReshape", PLACES, given([4, 6], i64), given([2, -1, 3], i64)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", VARIANTS, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
