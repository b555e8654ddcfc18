"""TF1's TensorArray, outside loops."""

import pytest

from tests.harness import B, f32, given, i32, verify
from tests.harness.tensorflow import TfCase, tf


def array(size, **options):
    return tf.TensorArray(tf.float32, size, clear_after_read=False, **options)


def by_index(x, i):
    whole = array(tf.shape(x)[0]).unstack(x)
    sparse = array(3).write(i, whole.read(i) * 2)
    return sparse.stack(), sparse.read(1), whole.gather([i, 0]), whole.size(), whole.concat()


def uneven(x):
    parts = array(0, dynamic_size=True, infer_shape=False).split(x, [2, 0, 3]).write(3, x * 2)
    return parts.concat(), parts.read(2), parts.size()


def closed(x):
    items = array(1, dynamic_size=True).scatter([2, 0, 1], x)
    with tf.control_dependencies([y := items.stack()]), tf.control_dependencies([items.close()]):
        return y + array(1, element_shape=[2]).read(0)


def failing(id, function, *operands, fails):
    return TfCase(function, *operands, id=id, fails=fails, tf1=True)


def hole(x, i):
    return array(2, infer_shape=False).write(0, x).read(i)


X = f32[3, 2]
CASES = [
    TfCase(by_index, f32[B, 2, 3], i32[()].within(0, 1), tf1=True),
    TfCase(uneven, f32[5, 2], tf1=True),
    TfCase(closed, X, tf1=True, grad=False),
    failing("read", hole, X, given(2), fails="out of range"),
    failing("unset", hole, X, given(1), fails="not set"),
    failing("write", lambda x, i: array(2).write(i, x).stack(), X, given(2), fails="out of range"),
    failing(
        "twice", lambda x, i: array(1).write(0, x).write(i, x).stack(), X, given(0), fails="already"
    ),
    failing(
        "repeated",
        lambda x, i: array(3).scatter(i, x).stack(),
        X,
        given([0, 1, 0]),
        fails="already",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
