"""TensorFlow's ops inside a .tflite file. LiteRT cannot run them, so TensorFlow answers."""

import numpy as np
import pytest

import bridge
from tests.harness import Graph, build, f32
from tests.harness.tensorflow import tf


def test_flex_ops_go_through_the_tf_rules(rng):
    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="x")])
    def function(x):
        return tf.roll(tf.math.erf(x), 1, 1) + tf.math.cumprod(x, 1, exclusive=True, reverse=True)

    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()])
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        tf.lite.OpsSet.SELECT_TF_OPS,
    ]
    data, x = converter.convert(), rng.normal(size=(3, 4)).astype(np.float32)
    assert {"tf.Erf", "tf.Roll", "tf.Cumprod", "tfl.add"} <= bridge.inspect(data)["ops"].keys()
    np.testing.assert_allclose(bridge.load(data)(x), function(x), 1e-5, 1e-6)


def test_damaged_options_are_refused():
    g = Graph()
    g.returns(g.op("tfl.custom.FlexErf", f32[2], custom_option=b"\xff\xff\xff"))
    with pytest.raises(bridge.InvalidModel, match=r"tf\.Erf"):
        bridge.load(build(g))
