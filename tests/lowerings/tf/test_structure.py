"""The ops that the reader turns into the shape of the graph, in their rarer forms."""

import pytest
from tensorflow.python.framework import function

from tests.harness import boolean, f32, verify
from tests.harness.tensorflow import TfCase, raw, tf, v1


def silent(x):
    printed = raw("Print", x, [x], first_n=0)
    with tf.control_dependencies([raw("ControlTrigger"), tf.no_op(), tf.print(x, end="")]):
        return tf.identity_n([printed + 1, x])


def old_function(x):
    """The function's name is the op's."""
    return function.Defun(tf.float32, func_name="Squared")(lambda x: x * x)(x)


def batched(x):
    square = tf.function(lambda x: x * x).get_concrete_function(x)
    options = {"num_batch_threads": 1, "max_batch_size": 4, "batch_timeout_micros": 1}
    return raw("BatchFunction", [x], [], f=square, Tout=[tf.float32], **options)


def references(x, flag):
    total = v1.get_variable("total", initializer=[1.0, 2, 3])._ref()
    otherwise, then = raw("RefSwitch", raw("RefIdentity", total), flag)
    merged, _ = raw("RefMerge", [raw("AssignAdd", then, x), raw("AssignSub", otherwise, x)])
    return merged


def references_in_a_loop(x):
    total = v1.get_variable("total", initializer=[1.0, 2, 3])._ref()

    def body(i, total):
        return i + 1, raw("AssignAdd", total, x)

    return tf.while_loop(lambda i, _: i < 3, body, (0, total), parallel_iterations=1)[1]


CASES = [
    TfCase(silent, f32[3]),
    TfCase(old_function, f32[3]),
    TfCase(batched, f32[2, 3], grad=False),
    TfCase(references, f32[3], boolean[()], tf1=True, grad=False),
    TfCase(references_in_a_loop, f32[3], tf1=True, grad=False),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
