import importlib.util

import numpy as np
import pytest

import bridge
from tests.harness import f32
from tests.harness.tensorflow import TfCase, tf, v1


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, path = tf.Module(), tmp_path_factory.mktemp("saved")
    module.total = tf.Variable([1.0, 2, 3])

    @tf.function(input_signature=[tf.TensorSpec([3], name="x")])
    def step(x):
        module.total.assign(module.total + x)
        return tf.multiply(module.total, x, name="product") + 1

    tf.saved_model.save(module, str(path), step)
    return path


def test_state_is_compared_over_several_calls(saved):
    report = bridge.check(saved)
    assert (report.ok, report.calls) == (True, 3)
    assert report.runtime == f"TensorFlow {tf.__version__}"


def test_a_planted_fault_is_found_inside_a_function(saved, own_rules):
    bridge.rule("tf.Mul")(lambda x, y: x * y * 1.01)
    first = bridge.check(saved).first_divergence
    assert (first.op, first.name.rpartition("/")[2]) == ("tf.Mul", "product")


def test_a_planted_fault_is_found_after_lists(own_rules):
    bridge.rule("tf.Mul")(lambda x, y: x * y * 1.01)
    model = TfCase(lambda x: tf.map_fn(tf.tanh, x) * x, f32[3, 2], tf1=True).load()
    assert bridge.check(model).first_divergence.op == "tf.Mul"


def test_a_model_cannot_make_tensorflow_write_a_file(tmp_path):
    target = tmp_path / "written"
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, ())
        writes = tf.group(tf.io.write_file(str(target), "text"))
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": x + 1}, writes)
    assert bridge.load(tmp_path / "m").run({"x": np.float32(1)})["y"] == 2
    with pytest.raises(bridge.OracleFailed, match="WriteFile"):
        bridge.check(tmp_path / "m")
    assert not target.exists()


def test_without_tensorflow_there_is_no_verdict(monkeypatch):
    model = TfCase("tf.AddV2", f32[2], f32[2]).load()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(bridge.OracleFailed, match="extra `tf`"):
        bridge.check(model)
