import numpy as np
import pytest

from tests.harness import B, bf16, f16, f32, f64, given, i8, i64, pick, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf
from tests.harness.tensors import Dynamic

SAME = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
CUBE = {"ksize": [1, 2, 1, 3, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
PAIRS = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "SAME"}
EXPLICIT = SAME | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 1, 0, 0, 0]}
FIRST = {"ksize": [1, 1, 3, 2], "strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"}
EDGES = [np.nan, 1, 1, np.nan, np.nan, np.nan, -np.inf, -np.inf, 2, 2, np.inf, np.inf, -np.inf]


def tied(*shape):
    return given(np.random.default_rng(0).integers(-2, 1, shape), f32)


def shape_of(x):
    return x.shape.as_list() if x.shape.is_fully_defined() else tf.shape(x)


def maxima(x, ddx, **attributes):
    """A pool and its gradient ops. The pool's result serves as its own gradient."""
    op = "MaxPool" if x.shape.rank == 4 else "MaxPool3D"
    y = raw(op, x, **attributes)
    dx = raw(f"{op}Grad", x, y, y + 3, **attributes)
    return y, dx, raw(f"{op}GradGrad", x, y, ddx, **attributes)


def maxima_v2(x, ddx, ksize, strides, padding):
    y = raw("MaxPoolV2", x, ksize, strides, padding=padding)
    dx = raw("MaxPoolGradV2", x, y, y, ksize, strides, padding=padding)
    return y, dx, raw("MaxPoolGradGradV2", x, y, ddx, ksize, strides, padding=padding)


def explicit(x):
    y = raw("MaxPool", x, **EXPLICIT)
    return y, raw("MaxPoolGrad", x, y, y, **EXPLICIT)


def averages(x, **attributes):
    op = "AvgPool" if x.shape.rank == 4 else "AvgPool3D"
    y = raw(op, x, **attributes)
    return y, raw(f"{op}Grad", shape_of(x), y, **attributes)


def with_argmax(x, **attributes):
    results = [raw("MaxPoolWithArgmax", x, Targmax=tf.int32, **attributes)]
    for batch in (False, True):
        y, at = raw("MaxPoolWithArgmax", x, include_batch_in_index=batch, **attributes)
        dx = raw("MaxPoolGradWithArgmax", x, y, at, include_batch_in_index=batch, **attributes)
        results += [y, at, dx]
    return results


def read_at_argmax(x, ddx):
    _, at = raw("MaxPoolWithArgmax", x, **SAME)
    return raw("MaxPoolGradGradWithArgmax", x, ddx, at, **SAME)


def every_pool(x, ddx, **attributes):
    return maxima(x, ddx, **attributes), averages(x, **attributes)


def channels_last(*xs):
    ys = every_pool(*(tf.transpose(x, [0, 2, 3, 1]) for x in xs), **SAME)
    return tf.nest.map_structure(lambda y: tf.transpose(y, [0, 3, 1, 2]), ys)


def pools(*xs, **attributes):
    return [raw(op, x, **attributes) for x in xs for op in ("MaxPool", "AvgPool")]


CASES = [
    TfCase("tf.MaxPool", tied(2, 5, 4, 2), **SAME),
    TfCase("tf.MaxPool3D", tied(1, 3, 3, 4, 2), **CUBE),
    TfCase(pools, f32[B, Dynamic(5), Dynamic(4), 2], **SAME),
    TfCase(pools, f32[1, 13, 12, 1], ksize=[1, 12, 11, 1], strides=[1, 1, 1, 1], padding="VALID"),
    TfCase(pools, f32[0, 3, 3, 1], **SAME, grad=False),
    TfCase(pools, f16[1, 1, 5, 2], bf16[1, 1, 5, 2], f64[1, 1, 5, 2], **PAIRS, grad=False),
    TfCase(explicit, i8[1, 4, 3, 2]),
    TfCase("tf.MaxPool", f32[B, 2, 1, 6], ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="SAME"),
    TfCase(
        lambda x: [raw("MaxPool", x, **PAIRS), raw("MaxPoolWithArgmax", x, **PAIRS)],
        given(np.reshape(EDGES, (1, 1, -1, 1)), f32),
        grad=False,
    ),
    TfCase(maxima, tied(1, 3, 3, 4, 2), f32[1, 3, 3, 4, 2], **CUBE, grad=False),
    TfCase(maxima_v2, i64[B, 1, 3, 2], i64[B, 1, 3, 2], **PAIRS),
    TfCase(averages, f32[B, 5, 4, 2], **SAME),
    TfCase(averages, f32[1, 3, 3, 4, 2], **CUBE, grad=False),
    TfCase(
        every_pool,
        tied(1, 2, 5, 4),
        f32[1, 2, 5, 4],
        **FIRST,
        oracle=channels_last,
        grad=False,
    ),
    TfCase(with_argmax, f32[B, 2, 3, 2], **PAIRS, grad=False),
    TfCase(
        read_at_argmax,
        *[f32[B, 4, 3, 2]] * 2,
        oracle=lambda *xs: maxima(*xs, **SAME)[2],
        grad=False,
    ),
    TfCase("tf.MaxPool", f32[1, 4, 4, 1], **EXPLICIT | {"ksize": [1, 2, 2, 1]}, fails="smaller"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_any_geometry(draw):
    rank = pick(draw, 2, 3)
    ksize, strides, more = draw.integers(1, 6 - rank, (3, rank))
    x = f32[2, *(ksize + more - 1).tolist(), 2].within(0, 1)
    options = {"ksize": [1, *ksize.tolist(), 1], "strides": [1, *strides.tolist(), 1]}
    verify_run(TfCase(every_pool, x, x, **options, padding=pick(draw, "SAME", "VALID")))
