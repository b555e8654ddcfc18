import numpy as np
import pytest

from tests.harness import B, f32, given, i32, i64, verify
from tests.harness.tensorflow import TfCase, raw, tf


def broadcasting(x):
    shape = tf.shape(x)
    pairs = (shape, [3, 1, 1, 4]), (shape, shape), ([1, 2], [2]), (np.int64([]), np.int64([0, 1]))
    both = tf.broadcast_to(x, raw("BroadcastArgs", shape, [2, 1, 5, 1]))
    return [both, *(raw("BroadcastGradientArgs", a, b) for a, b in pairs)]


def offsets(x, y):
    shapes = tf.shape_n([x, y, x])
    starts = raw("ConcatOffset", -2, shapes)
    return [*starts, tf.slice(tf.concat([x, y, x], 0), starts[1], shapes[1])]


def formats(axes, vector):
    volume = {"src_format": "NCDHW", "dst_format": "NWDHC"}
    return [
        raw("DataFormatDimMap", axes),
        raw("DataFormatDimMap", axes, **volume),
        raw("DataFormatVecPermute", vector[:4]),
        raw("DataFormatVecPermute", vector[:2], dst_format="NCWH"),
        raw("DataFormatVecPermute", vector[:3], **volume),
        raw("DataFormatVecPermute", tf.stack([vector, vector[::-1]], 1), **volume),
    ]


def unravelled(indices, dims):
    return [raw("UnravelIndex", indices, dims), raw("UnravelIndex", indices[0], [40, 1, 3])]


CASES = [
    TfCase(broadcasting, f32[B, 1, 4]),
    TfCase("tf.BroadcastArgs", given([2, 1, 0], i64), given([3, 1], i64)),
    TfCase("tf.BroadcastGradientArgs", given([2]), [3], fails="do not broadcast"),
    TfCase(offsets, f32[B, 2], f32[3, 2]),
    TfCase(formats, given(np.arange(-4, 4), i32), i64[5]),
    TfCase(
        lambda x: [raw("InvertPermutation", p) for p in (x, [1, 2, 0])], given([2, 0, 3, 1], i64)
    ),
    TfCase("tf.InvertPermutation", given([1, 1]), fails="not a permutation"),
    TfCase(unravelled, i32[B].within(0, 23), given([2, 3, 4])),
    TfCase("tf.UnravelIndex", given(-1), [2, 3], fails="out of range"),
    TfCase("tf.UnravelIndex", given([6]), [2, 3], fails="out of range"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
