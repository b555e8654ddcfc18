import jax
import numpy as np
import pytest

import bridge
from tests.harness import f32, verify
from tests.harness.tensorflow import TfCase, raw, tf

CASES = [
    TfCase(lambda x: x * tf.stop_gradient(x), f32[3], id="stop"),
    TfCase("tf.PreventGradient", f32[3], message="no"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_a_prevented_gradient_raises():
    model = TfCase(lambda x: raw("PreventGradient", x, message="why"), f32[()]).load()
    with pytest.raises(LookupError, match="why"):
        jax.grad(model)(1.0)


def saved(function, path):
    module = tf.Module()
    module.f = tf.function(function, input_signature=[tf.TensorSpec([3]), tf.TensorSpec([3])])
    tf.saved_model.save(module, path, signatures={})
    return module.f


@tf.custom_gradient
def scaled(x, count, y):
    """Its gradient is not the true one, and uses a tensor of the forward pass."""
    product = x * y
    return product, lambda slope: (slope * product + 3, None, slope * x * 7)


def test_a_custom_gradient_is_used(tmp_path):
    function = saved(lambda x, y: scaled(x + 1, tf.constant(2), y) * x, tmp_path)
    xs = np.float32([[1, -2, 3], [0.5, 4, -1]])
    with tf.GradientTape() as tape:
        tape.watch(tensors := [*map(tf.constant, xs)])
        y = function(*tensors)
    model = bridge.load(tmp_path)
    np.testing.assert_allclose(model(*xs), y)
    got = jax.jit(jax.grad(lambda x, y: model(x, y).sum(), (0, 1)))(*xs)
    np.testing.assert_allclose(got, tape.gradient(y, tensors))


def test_a_gradient_that_cannot_be_lowered_stops_only_the_gradient(tmp_path):
    @tf.custom_gradient
    def odd(x):
        return x * 2, lambda slope: tf.strings.to_number(tf.as_string(slope))

    saved(lambda x, y: odd(x) + y, tmp_path)
    model, x = bridge.load(tmp_path), np.ones(3, np.float32)
    np.testing.assert_array_equal(model(x, x), [3, 3, 3])
    with pytest.raises(bridge.UnsupportedModel, match="AsString"):
        jax.grad(lambda x: model(x, x).sum())(x)
