import numpy as np
import pytest

from tests.harness import (
    B,
    bf16,
    boolean,
    c64,
    f16,
    f32,
    f64,
    given,
    i8,
    i32,
    i64,
    u8,
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw, tf


def filled(x, value):
    return [
        raw("Fill", tf.shape(x), value),
        raw("Fill", np.int64([300, 300]), 2.0),
        raw("Fill", np.int32([]), value),
        raw("Empty", tf.shape(x), dtype=tf.int64, init=True),
    ]


def alike(*xs):
    return [raw(op, x) for x in xs for op in ("ZerosLike", "OnesLike")]


def integer_ranges(x):
    n = tf.shape(x)[0]
    return [
        raw("Range", 0, n, 1),
        raw("Range", n, -3, -2),
        raw("Range", 3, 3, 1),
        raw("Range", 2, 11, 3),
        raw("Range", *np.int64([2**40, 0, -(2**38)])),
        raw("Range", *np.int32([-(2**31), 2**31 - 1, 2**30])),
    ]


def unseen(value, type):
    """The graph builder fails on constant bounds of 16 bits."""
    return tf.compat.v1.placeholder_with_default(tf.constant(value, type), ())


def float_ranges():
    bounds = [(0.1, 30, 0.1), (1, -2, -0.3), (0, 0.6, 0.2), (0, 0.3, 0.1), (2, 2, 1)]
    types = tf.float32, tf.float64, tf.float16, tf.bfloat16
    return [raw("Range", *(unseen(v, type) for v in b)) for b in bounds for type in types]


def spaced(start, stop):
    return [raw("LinSpace", start, stop, num) for num in (1, 2, np.int64(7))]


def hot(indices, on, off):
    return [raw("OneHot", indices, 4, on, off, axis=axis) for axis in (-1, 0, 1)]


def fake_params(x):
    return [x, *(raw("FakeParam", dtype=tf.float32, shape=s)[:0] for s in ([2, 3], [None, 3]))]


CASES = [
    TfCase(filled, f32[B, 3], f32[()]),
    TfCase(alike, f32[B, 2], boolean[2], c64[()], bf16[0], i64[2], f16[1], u8[2]),
    TfCase(integer_ranges, f32[B]),
    TfCase(float_ranges, exact=True),
    TfCase("tf.Range", 0, given(4), 1, run_only=True),
    TfCase("tf.Range", given(5), 2, 1, fails="do not lead"),
    TfCase(spaced, f32[()], f32[()]),
    TfCase(spaced, np.float64(0.1), np.float64(-3), id="known", exact=True),
    TfCase(hot, i32[B, 3].within(-2, 5), f32[()], f32[()]),
    TfCase(hot, given([2**32 + 1, 1, -1], i64), True, False),
    TfCase("tf.OneHot", given([0, 255], u8), 300, f64[()], f64[()]),
    TfCase("tf.OneHot", given([-1, 127], i8), 300, 1, 0),
    TfCase(fake_params, f32[1]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_float_ranges_that_nearly_reach_their_limit(draw):
    starts, counts, steps = draw.integers(-30, 30, 40), *draw.integers(1, 30, (2, 40))
    bounds = np.stack([starts, starts + counts * steps, steps], 1) / 10
    types = [tf.float32, tf.float64, tf.float32, tf.float16, tf.bfloat16] * 8

    def ranges():
        pairs = zip(bounds.tolist(), types, strict=True)
        return [raw("Range", *(unseen(v, type) for v in three)) for three, type in pairs]

    verify_run(TfCase(ranges, exact=True))
