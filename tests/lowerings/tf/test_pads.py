import numpy as np
import pytest

from tests.harness import B, bf16, boolean, c64, const, f32, i8, i64, verify
from tests.harness.tensorflow import TfCase, raw, tf


def padded(x, value):
    margins = [[0, 0], [2, 1], [0, 3]]
    return [
        raw("Pad", x, np.int64([[1, 0], [0, 0], [2, 2]])),
        raw("PadV2", x, margins, tf.stop_gradient(value)),
        raw("Pad", value, np.zeros((0, 2), np.int32)),
        raw("Pad", x[:, :0], margins),
        raw("Pad", x, [[0, 0], [tf.shape(x)[0], 0], [0, 0]]),
    ]


def mirrored(x):
    options = ("REFLECT", [[0, 0], [2, 1], [0, 3]]), ("SYMMETRIC", [[1, 0], [3, 3], [1, 0]])
    ys = [raw("MirrorPad", x, margins, mode=mode) for mode, margins in options]
    pairs = zip(ys, options, strict=True)
    return ys + [raw("MirrorPadGrad", y * y, margins, mode=mode) for y, (mode, margins) in pairs]


CASES = [
    TfCase(padded, f32[B, 3, 4], f32[()]),
    TfCase(padded, const(i64[2, 3, 4]), const(i64[()])),
    TfCase(lambda *xs: [tf.pad(x, [[1, 2]]) for x in xs], boolean[2], bf16[2], c64[2], i8[2]),
    TfCase(mirrored, f32[B, 3, 4]),
    TfCase("tf.MirrorPad", f32[B], [[2, 0]], mode="REFLECT", fails="at most 1"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
