import numpy as np
import pytest

from tests.harness import B, boolean, c64, const, f32, given, i32, verify
from tests.harness.tensorflow import TfCase, raw, tf


def places(*xs):
    return [raw("Where", x) for x in xs]


def stitched(a, b):
    return [
        raw("DynamicStitch", [[[4, 0]], 2], [a, b]),
        raw("DynamicStitch", [[[1, 1]], 0], [tf.stop_gradient(a), b]),
        raw("ParallelDynamicStitch", [[[2, 0]], 1], [a, b]),
    ]


def kept_dimensions(x):
    """How the gradient of a sum finds its shape."""
    shape = raw("DynamicStitch", [tf.range(3), [1]], [tf.shape(x), [1]])
    return tf.reshape(x[:, 0], shape)


def there_and_back(x, labels):
    positions = tf.dynamic_partition(tf.range(5), labels, 2)
    low, high = tf.dynamic_partition(x, labels, 2)
    return tf.dynamic_stitch(positions, [low * 2, high])


CASES = [
    TfCase(places, boolean[B, 3, 2], given([0.0, -0.0, np.nan, 2]), c64[2], i32[2, 0]),
    TfCase(places, const(boolean[3, 2]), [0.5, 0]),
    TfCase("tf.DynamicPartition", f32[B, 3, 2], i32[B, 3].within(0, 2), num_partitions=3),
    TfCase("tf.DynamicPartition", f32[3, 2], [2, 0, 2], num_partitions=3),
    TfCase("tf.DynamicPartition", i32[2], given(1), num_partitions=2),
    TfCase("tf.DynamicPartition", f32[2], given([0, 2]), num_partitions=2, fails="not in"),
    TfCase(stitched, f32[1, 2, 3], f32[3]),
    TfCase(kept_dimensions, f32[B, 3, 4]),
    TfCase(
        "tf.DynamicStitch", [given([2, 0]), given([1, 0])], [i32[2, 3], i32[2, 3]], run_only=True
    ),
    TfCase("tf.DynamicStitch", [given([0, -1])], [f32[2]], fails="negative"),
    TfCase(there_and_back, f32[5], i32[5].within(0, 1), run_only=True),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
