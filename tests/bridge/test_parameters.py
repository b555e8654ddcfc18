import re

import jax
import numpy as np
import pytest

import bridge
from tests.harness import f32
from tests.harness.rows import ROOT
from tests.harness.tensorflow import TfCase, tf


@pytest.fixture(scope="module")
def network():
    import keras

    keras.utils.set_random_seed(0)
    layers = keras.layers
    x = keras.Input((6, 6, 2), name="image")
    y = layers.BatchNormalization()(layers.Conv2D(4, 3, activation="silu")(x))
    return keras.Model(x, {"logits": layers.Dense(3)(layers.GlobalAveragePooling2D()(y))})


@pytest.fixture(scope="module")
def saved(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("keras") / "classifier"
    network.export(path, verbose=False)
    return path


def test_the_gradient_is_tensorflows(network, saved, rng):
    model, x = bridge.load(saved), rng.normal(size=(5, 6, 6, 2)).astype(np.float32)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(network(x)["logits"] ** 2)
    slopes = tape.gradient(loss, network.trainable_variables)
    want = {v.path: slope for v, slope in zip(network.trainable_variables, slopes, strict=True)}
    got = jax.grad(lambda p: (model.apply(p, {"image": x})["logits"] ** 2).sum())(model.params)
    assert got.keys() == want.keys()
    for name, slope in got.items():
        np.testing.assert_allclose(slope, want[name], 1e-4, 1e-6)


def test_the_manuals_example_learns(saved, rng, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/fine-tuning.md").read_text(), re.S)
    labels = rng.integers(0, 3, 32)
    images = (rng.normal(size=(32, 6, 6, 2)) + labels[:, None, None, None]).astype(np.float32)
    monkeypatch.chdir(saved.parent)
    exec(code, names := {"batches": [(images, labels)] * 30})
    before, after = (
        names["loss"](p, images, labels) for p in (names["model"].params, names["params"])
    )
    assert after < 0.8 * before


def test_constants_are_the_weights_of_a_frozen_graph(chain):
    model = TfCase(lambda x: x * tf.constant([1.0, 2], name="w") + 3, f32[2]).load()
    assert {name: x.tolist() for name, x in model.params.items()} == {"w": [1, 2]}
    (y,) = model.apply({"w": np.float32([5, 6])}, {"x0:0": [1.0, 1.0]}).values()
    assert y.tolist() == [8, 9]
    assert [x.tolist() for x in bridge.load(chain).params.values()] == [[1, 1, 1]]


def test_wrong_parameters_are_refused(chain):
    model, inputs = bridge.load(chain), {"x": np.ones((1, 3), np.float32)}
    with pytest.raises(bridge.InvalidInput, match='no parameter "v"'):
        model.apply({"v": 1.0}, inputs)
    with pytest.raises(bridge.InvalidInput, match="shape"):
        model.apply(dict.fromkeys(model.params, np.ones(4, np.float32)), inputs)
