import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import bridge
from tests.harness import Graph, assert_matches, build, f32, i32, i64
from tests.harness.case import litert


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def reference(path, images):
    graph = bridge.load(path).program.signature.function
    calls = [{graph.inputs[0].id: x} for x in images]
    return np.stack([y for (y,) in litert().run(path, "reference", calls, [graph.outputs[0].id])])


def test_specs(example):
    model = bridge.load(example)
    ((image,), (scores,)) = model.inputs, model.outputs
    assert (image.name, image.shape, image.dtype) == ("image", (1, 8, 8, 1), np.int8)
    assert (scores.quantization.scale, scores.quantization.zero_point) == (1 / 256, -128)


def test_the_example_reads_its_digits(example):
    with np.load(example.with_name("digits_0_to_9.npz")) as digits:
        scores = bridge.load(example).map(dict(digits))["scores"]
    assert scores.argmax(-1).ravel().tolist() == list(range(10))


def test_map_equals_litert_for_any_number_of_samples(example, rng):
    images = rng.integers(-128, 128, (2500, 1, 8, 8, 1), np.int8)
    want, model = reference(example, images), bridge.load(example)
    for count in (2500, 0, 1, 77):
        assert_matches(model.map({"image": images[:count]})["scores"], want[:count])


def test_a_model_can_be_shared_by_threads(example, rng):
    images = rng.integers(-128, 128, (40, 1, 8, 8, 1), np.int8)
    model = bridge.load(example)
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda x: model.run({"image": x})["scores"], images))
    assert_matches(got, reference(example, images))


def test_batch_one_baked_in():
    g = Graph()
    model = bridge.load(build(g.returns(g.op("tfl.reshape", f32[1, 2, 2], [1, 4], named="y"))))
    xs = np.arange(8, dtype=np.float32).reshape(2, 1, 2, 2)
    assert_matches(model.map({"x0": xs})["y"], xs.reshape(2, 1, 4))


def test_outputs_go_by_the_signatures_names():
    g = Graph()
    x = g.input(f32[()])
    one, two, three = (g.op("tfl.add", x, k) for k in (1.0, 2.0, 3.0))
    signatures = {"f": (g, {"x": x}, {"one": one, "two": two, "three": three})}
    model = bridge.load(build(g.returns(three, one, two), signatures=signatures))
    assert model.run({"x": 0.0}) == {"one": 1, "two": 2, "three": 3}


def test_run_takes_each_shape_as_it_comes(chain, rng):
    model = bridge.load(chain)
    assert model.inputs[0].shape == (None, 3)
    for rows in (1, 5, 0):
        x = rng.random((rows, 3), np.float32)
        assert_matches(model.run({"x": x})["y"], sigmoid(2 * x + 1))


def test_shapes_reach_the_outputs(chain):
    assert bridge.load(chain, shapes={"x": (7, 3)}).outputs[0].shape == (7, 3)
    assert bridge.load(chain, shapes={"x": ("b", 3)}).outputs[0].shape == (None, 3)


def test_cutting(chain, rng):
    x = rng.random((2, 3), np.float32)
    model = bridge.load(chain, inputs=["doubled"], outputs=["shifted", "y"])
    got = model.run({"doubled": x})
    assert_matches(got["shifted"], x + 1)
    assert_matches(got["y"], sigmoid(x + 1))
    with pytest.raises(bridge.InvalidInput, match='Close names: "doubled"'):
        bridge.load(chain, outputs=["double"])


def test_results_belong_to_the_caller(chain):
    model, x = bridge.load(chain, outputs=["x"]), np.ones((1, 3), np.float32)
    model.run({"x": x})["x"][:] = 0
    assert x.all()


def test_64_bits_without_the_global_flag():
    g = Graph()
    model = bridge.load(build(g.returns(g.op("tfl.mul", i64[1], np.int64([2]), named="y"))))
    assert model.run({"x0": [2**31]})["y"].tolist() == [2**32]
    assert np.asarray(model(np.int64([2**31]))).tolist() == [2**32]
    assert not jax.config.jax_enable_x64


def test_an_input_that_decides_a_shape():
    g = Graph()
    content = build(g.returns(g.op("tfl.reshape", f32[6], i32[2], named="y")))
    x, model = np.arange(6, dtype=np.float32), bridge.load(content)
    for shape in ([2, 3], [3, 2], [2, 3]):
        assert_matches(model.run({"x0": x, "x1": shape})["y"], x.reshape(shape))
    rows = model.map({"x0": [x, x], "x1": [[2, 3], [6, 1]]})["y"]
    assert [row.shape for row in rows] == [(2, 3), (6, 1)]
    with pytest.raises(bridge.UnsupportedModel, match=r'constants=\{"x1"'):
        model.lower()
    fixed = bridge.load(content, constants={"x1": [3, 2]})
    assert [spec.name for spec in fixed.inputs] == ["x0"]
    assert "tensor<3x2xf32>" in fixed.lower()


def test_a_shape_that_the_data_decides():
    g = Graph()
    x = g.input(f32[100])
    kept = g.op("tfl.gather_nd", x, g.op("tfl.where", x, out=i64))
    model = bridge.load(build(g.returns(g.op("tfl.add", kept, 1.0, named="y"))))
    for count in (3, 70, 0):
        values = np.float32(np.arange(100) < count) * 5
        assert_matches(model.run({"x0": values})["y"], np.full(count, 6, np.float32))


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"img": np.zeros((1, 8, 8, 1), np.int8)}, 'no input "img". Its inputs: "image"'),
        ({}, 'no array was given for the input "image"'),
        ({"image": np.zeros((8, 8), np.int8)}, r"\[1,8,8,1\], but has shape \[8, 8\]"),
        ({"image": np.zeros((1, 8, 8, 1), np.uint8)}, "must be int8, but is uint8"),
        ({"image": np.zeros((1, 8, 8, 1))}, "Quantize it as"),
        ({"image": np.full((1, 8, 8, 1), 200)}, "outside that range"),
        (np.zeros((1, 8, 8, 1), np.int8), "dict of name to array"),
    ],
)
def test_wrong_inputs(example, feeds, message):
    with pytest.raises(bridge.InvalidInput, match=message):
        bridge.load(example).run(feeds)


def test_arrays_in_any_layout(chain, rng):
    model, x = bridge.load(chain), rng.random((4, 3), np.float32)
    for stored in (np.asfortranarray(x), x.astype(">f4"), x.astype(np.float64), x.tolist()):
        assert_matches(model.run({"x": stored})["y"], sigmoid(2 * x + 1))


def test_imports_change_nothing_and_leave_out_tensorflow(example):
    script = f"""
import sys, bridge, bridge.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
bridge.load({str(example)!r}).lower()
assert all(jax.config.values[k] == v for k, v in before.items())
assert not {{"tensorflow", "ai_edge_litert.interpreter"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
