"""Slices and ranges at run-time places stay compiled if their size is fixed."""

import numpy as np
import pytest

from tests.harness import B, f32, given, i32, verify
from tests.harness.compare import assert_matches
from tests.harness.tensorflow import TfCase, raw, tf


def windows(x, i):
    width = tf.shape(x)[2] - 1
    return [
        x[:, i],
        x[:, i : i + 3],
        x[:, i - 6, 1:width],
        x[..., i + 3 : i : -2, :],
        x[:, i * 2 : (i + 1) * 2],
        x[:, i : width + i],
        tf.slice(x, [0, i, 1], [-1, 2, -1]),
        tf.slice(x, tf.concat([[0, i], [1]], 0), [-1, 2, -1]),
        tf.range(i, i + width),
        tf.range(i + 5, i, -2),
        tf.range(i, i + tf.shape(x)[0]),
    ]


def written(x, i):
    bounds = [0, i], [0, i + 3], [1, 2]
    part = raw("StridedSlice", x, *bounds, end_mask=1)
    return [
        raw("TensorStridedSliceUpdate", x, *bounds, part * 2, end_mask=1),
        raw("StridedSliceGrad", tf.shape(x), *bounds, part, end_mask=1),
    ]


def assigned(x, i):
    variable = tf.Variable(tf.zeros([2, 6]))
    return variable[:, i : i + 2].assign(x) + 0


def summed_chunks(x, stop):
    def body(i, total):
        return i + 3, total * 2 + tf.reduce_sum(x[:, i : i + 3], 1) + x[:, i]

    return tf.while_loop(lambda i, _: i < stop, body, (0, x[:, 0]))[1]


CASES = [
    TfCase(windows, f32[B, 6, 4], i32[()].within(0, 2), run_only=True),
    TfCase(written, f32[B, 6], i32[()].within(0, 3), run_only=True),
    TfCase(assigned, f32[2, 2], i32[()].within(0, 4), run_only=True),
    TfCase(summed_chunks, f32[B, 9], i32[()].within(1, 9), id="open", run_only=True),
    TfCase(lambda x, i: [x[:, i], tf.slice(x, [0, i], [-1, 2])], f32[B, 6], i32[()].within(0, 3)),
    TfCase(summed_chunks, f32[B, 8], 8, id="short-last-chunk"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize(
    "case",
    [
        TfCase(lambda x, i: x[i : i + 3], f32[4], given(2), id="past-the-end"),
        TfCase(lambda x, i: x[i - 2 : i], f32[4], given(0), id="wrapped"),
        TfCase(summed_chunks, f32[2, 8], given(8)),
        TfCase("tf.DynamicStitch", [given([5, 0])], [f32[2]]),
    ],
    ids=str,
)
def test_an_unusual_size_is_still_right(case):
    (xs, *_), model = case.samples(), case.load()
    ((want,),) = case.answer([xs])
    named = {spec.name: x for spec, x in zip(model.inputs, xs, strict=True)}
    assert_matches(*model.run(named).values(), want)
    assert_matches(*model.map({k: x[np.newaxis] for k, x in named.items()}).values(), want[None])
