import numpy as np
import pytest

from tests.harness import (
    B,
    bf16,
    boolean,
    c64,
    const,
    f16,
    f32,
    f64,
    given,
    i8,
    i32,
    i64,
    u8,
    u64,
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw, tf
from tests.harness.tensors import any_shape, pick

NAN, INF = np.nan, np.inf
ARITHMETIC = ("Sum", "Prod", "Mean", "EuclideanNorm")
NUMERIC = (*ARITHMETIC, "Max", "Min")
SCANS = ("Cumsum", "Cumprod", "CumulativeLogsumexp")


def reduced(*xs, ops=NUMERIC, axes=-1, keep_dims=False):
    axes = tf.constant(axes, tf.int32)
    return [raw(op, x, axes, keep_dims=keep_dims) for x in xs for op in ops]


def running(*xs, ops=SCANS, axis=-1, modes=((False, False), (True, True))):
    return [raw(op, x, axis, exclusive=e, reverse=r) for x in xs for op in ops for e, r in modes]


def sizes_from_reduced_shapes(x):
    shape = tf.shape(x)
    sizes = [raw(op, shape, 0, keep_dims=True) for op in ("Sum", "Prod", "Max", "Min")]
    counted = [tf.fill(size, 1.0) for size in sizes]
    return [*counted, tf.reduce_all(shape > 0), tf.reduce_any(shape < 0)]


def long_rows_with_nan():
    x = np.ones((8, 4099), np.float32)
    x[range(6), [0, 1, 17, 2000, 4097, 4098]] = NAN
    return given(x)


CASES = [
    TfCase(reduced, f32[B, 3, 4], axes=[0, -1]),
    TfCase(reduced, boolean[B, 2], boolean[2, 0], const(boolean[4, 2]), ops=("All", "Any")),
    TfCase(reduced, long_rows_with_nan(), ops=("Max", "Min"), grad=False),
    TfCase(reduced, long_rows_with_nan(), ops=("Max", "Min"), axes=0, grad=False, id="columns"),
    TfCase(reduced, given([[1.0, 3, 3], [0, 0, 2], [0, 0, 0], [0, 5, 2]]), id="ties-and-zeros"),
    TfCase(sizes_from_reduced_shapes, f32[B, 3]),
    TfCase(running, f32[B, 5]),
    TfCase(running, given([2.0, 0, 3, 0, 5]), ops=["Cumprod"], id="zeros"),
    TfCase(running, given([[1, 2, -INF, -INF, 3], [-INF, -INF, 90, 1, INF]]), ops=SCANS[2:]),
]
VARIANTS = [
    TfCase(reduced, f64[B, 3, 4], axes=[1], keep_dims=True),
    TfCase(reduced, f32[3], f32[()], axes=[], id="no-axes"),
    TfCase(reduced, const(f32[3, 4]), const(bf16[3, 2]), const(i8[3, 1].within(-9, 9)), id="known"),
    TfCase(reduced, f16[3, 2], bf16[3, 2]),
    TfCase(reduced, i8[3, 5], u8[3, 5], i32[B, 7], u64[2, 3], ops=("Sum", "Prod", "Mean", "Max")),
    TfCase(reduced, i32[3, 5], given([2**31 - 1, 2**30, 5], i64)),
    TfCase(reduced, c64[B, 3], c64[2, 0], ops=ARITHMETIC),
    TfCase(reduced, f32[2, 0], i32[2, 0], f32[0, 2], const(f32[2, 0]), id="empty"),
    TfCase(reduced, given([7, NAN, -2.5, 11, 0.25]), given([[INF, 1], [-INF, -INF]]), grad=False),
    TfCase("tf.Mean", given(np.ones((2, 41), np.float32)), const(1, i64), exact=True, grad=False),
    TfCase(running, f64[B, 2], axis=0, modes=[(True, False), (False, True)]),
    TfCase(running, i8[2, 5], i64[3], c64[3], f16[2], f32[2, 0], ops=SCANS[:2]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", VARIANTS, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)


def test_any_axes(draw):
    shape = any_shape(draw, most=3)
    axes = [a - pick(draw, 0, len(shape)) for a in range(len(shape)) if draw.random() < 0.5]
    x = pick(draw, f32.within(0.5, 2), f64, i32, i64)[shape]
    verify_run(TfCase(reduced, x, axes=axes, keep_dims=pick(draw, False, True)))
