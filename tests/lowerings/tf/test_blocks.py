import numpy as np
import pytest

from tests.harness import B, f32, given, i8, verify
from tests.harness.tensorflow import TfCase, raw, tf

DEPTH_OPS = "SpaceToDepth", "DepthToSpace"


def depths(x, **layout):
    return [raw(op, x, block_size=2, **layout) for op in DEPTH_OPS]


def channels_first(x):
    return [tf.transpose(y, [0, 3, 1, 2]) for y in depths(tf.transpose(x, [0, 2, 3, 1]))]


def in_fours(x):
    ys = depths(tf.concat(tf.unstack(x, axis=1), -1))
    return [tf.stack(tf.split(y, y.shape[-1] // 4, -1), 1) for y in ys]


def batches(x):
    ys = [raw("SpaceToBatch", x, [[1, 0], [0, 2]], block_size=2)]
    ys.append(raw("BatchToSpace", ys[0], [[0, 1], [1, 2]], block_size=2))
    for block, margins in (([2], [[0, 1]]), ([1, 3, 2], [[1, 0], [1, 1], [0, 0]])):
        ys.append(raw("SpaceToBatchND", x, np.int64(block), margins))
        ys.append(raw("BatchToSpaceND", ys[-1], block, np.int64(margins)[:, ::-1]))
    return ys


def dilated(x):
    """As around a dilated convolution, on an axis whose size is symbolic."""
    spare = -tf.shape(x)[1] % 3
    y = raw("SpaceToBatchND", x, [3], [[3, 3 + spare]])
    return raw("BatchToSpaceND", y[:, 1:-1], [3], [[0, spare]])


CASES = [
    TfCase(depths, f32[B, 4, 2, 8]),
    TfCase(depths, f32[B, 8, 2, 4], data_format="NCHW", oracle=channels_first),
    TfCase(
        lambda x: [
            tf.bitcast(y, tf.int8)
            for y in depths(tf.bitcast(x, tf.qint8), data_format="NCHW_VECT_C")
        ],
        i8[1, 4, 2, 4, 4],
        oracle=in_fours,
    ),
    TfCase(batches, f32[B, 3, 4, 2]),
    TfCase(dilated, f32[1, B, 2]),
    TfCase("tf.SpaceToBatchND", f32[1, B], [3], [[0, 0]], fails="not a multiple"),
    TfCase("tf.BatchToSpaceND", f32[2, 1], [2], given([[2, 1]]), fails="cannot be cropped"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
