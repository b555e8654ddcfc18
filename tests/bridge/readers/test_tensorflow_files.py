"""SavedModels and GraphDefs as TensorFlow writes them."""

import shutil

import numpy as np
import pytest
from google.protobuf import text_format

import bridge
from bridge.readers.tensorflow.checkpoint import Checkpoint
from tests.harness.tensorflow import tf, v1

X = np.float32([[1, 2, 3], [4, 5, 6]])
SPEC = tf.TensorSpec([None, 3], name="x")


class Affine(tf.Module):
    def __init__(self):
        self.w = tf.Variable([2.0, 3, 4], name="w")
        self.b = tf.Variable([1.0, 0, -1], name="b", trainable=False)
        self.total = tf.Variable(0.0, name="total", trainable=False)
        self.slot = tf.Variable(np.arange(100.0), name="slot")
        self.offset = tf.constant([10.0, 20, 30])

    @tf.function(input_signature=[SPEC])
    def serve(self, x):
        return {"y": x * self.w + self.b, "doubled": x * 2}

    @tf.function(input_signature=[tf.TensorSpec([])])
    def add(self, step):
        self.total.assign(self.total + step)
        return self.total.read_value()

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def parse(self, text):
        return tf.strings.to_number(text, name="numbers") * self.w

    @tf.function
    def __call__(self, x, training=False):
        return {"sum": x * self.w + self.offset + float(training)}


MODULE = Affine()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, path = MODULE, tmp_path_factory.mktemp("saved") / "a modèl"
    signatures = {"add": module.add, "parse": module.parse, "serving_default": module.serve}
    tf.saved_model.save(module, str(path), signatures)
    return path


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


def test_signatures_share_their_variables(saved):
    model = bridge.load(saved)
    assert model.signatures == ("serving_default", "add", "parse")
    assert [(spec.name, spec.shape) for spec in model.inputs] == [("x", (None, 3))]
    want = MODULE.serve(X)
    for name, y in model.run({"x": X}).items():
        np.testing.assert_array_equal(y, want[name])
    first, second = model.signature("add"), model.signature("add")
    assert [m.run({"step": 2.0})["output_0"] for m in (first, second, first)] == [2, 4, 6]
    assert list(model.initial_state) == ["total"]


def test_a_saved_model_may_be_named_by_its_file_or_be_text(copy):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    binary, want = copy / "saved_model.pb", MODULE.serve(X)["y"]
    np.testing.assert_array_equal(bridge.load(binary).run({"x": X})["y"], want)
    (copy / "saved_model.pbtxt").write_text(str(SavedModel.FromString(binary.read_bytes())))
    binary.unlink()
    np.testing.assert_array_equal(bridge.load(copy).run({"x": X})["y"], want)


def test_strings_are_refused_with_the_cut_that_works(saved):
    with pytest.raises(bridge.UnsupportedModel, match=r'inputs=\["(.*numbers)"\]') as refusal:
        bridge.load(saved, signature="parse")
    name = str(refusal.value).split('inputs=["')[1].split('"')[0]
    model = bridge.load(saved, signature="parse", inputs=[name])
    np.testing.assert_array_equal(model.run({name: X[0]})["output_0"], [2, 6, 12])
    with pytest.raises(bridge.OracleFailed, match="inside a function"):
        bridge.check(model)


def test_an_unknown_signature_is_named(saved):
    with pytest.raises(bridge.InvalidInput, match=r'"predict".*"serving_default", "add"'):
        bridge.load(saved, signature="predict")


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_a_missing_or_truncated_file_is_named(copy, name):
    file = copy / "variables" / name
    file.write_bytes(file.read_bytes()[:7])
    with pytest.raises(bridge.InvalidModel, match=f"{name} is truncated"):
        bridge.load(copy)
    file.unlink()
    with pytest.raises(bridge.InvalidModel, match=f"cannot read .*{name}"):
        bridge.load(copy)


def test_a_checksum_counts_only_for_what_is_used(copy):
    file = copy / "variables/variables.data-00000-of-00001"

    def flip(values):
        data = bytearray(file.read_bytes())
        data[data.index(values.tobytes())] ^= 1
        file.write_bytes(data)

    flip(np.arange(100.0))
    assert bridge.load(copy).run({"x": X})["y"][0].tolist() == [3, 6, 11]
    flip(np.float32([2, 3, 4]))
    with pytest.raises(bridge.InvalidModel, match=r'data-00000-of-00001 .* checksum of "w/'):
        bridge.load(copy)


def test_a_function_without_a_signature(tmp_path):
    module = Affine()
    module(X, training=True)
    want = module(X)["sum"]
    tf.saved_model.save(module, tmp_path, signatures={})
    model = bridge.load(tmp_path)
    assert model.signatures[:2] == ("__call__", "__call___1")
    np.testing.assert_array_equal(model.run({"x": X})["sum"], want)
    assert bridge.check(model).ok


def test_shards_that_split_a_variable(tmp_path, rng):
    values = {f"v{k}": rng.normal(size=(70, 130)).astype(np.float32) for k in range(2)}
    policy = tf.train.experimental.MaxShardSizePolicy(9000)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    variables = {name: tf.Variable(x) for name, x in values.items()}
    tf.train.Checkpoint(**variables).write(str(tmp_path / "c"), options)
    assert len(list(tmp_path.glob("c.data-*"))) > 4
    for name, x in values.items():
        key = f"{name}/.ATTRIBUTES/VARIABLE_VALUE".encode()
        np.testing.assert_array_equal(Checkpoint(tmp_path / "c").tensor(key), x)


def test_tags_partitions_and_an_optimizer(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        halves = v1.fixed_size_partitioner(2)
        w = v1.get_variable("w", (4, 3), partitioner=halves, use_resource=False)
        first, second = list(w)
        y = first * x + second
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
        session.run(v1.global_variables_initializer())
        want = session.run(y, {x: X})
        builder = v1.saved_model.Builder(str(tmp_path / "m"))
        signatures = {"go": v1.saved_model.predict_signature_def({"in": x}, {"out": y})}
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(["serve", "gpu"], signatures)
        builder.save()
    with pytest.raises(bridge.InvalidInput, match='"gpu", "serve"'):
        bridge.load(tmp_path / "m")
    model = bridge.load(tmp_path / "m", tags=["gpu", "serve"])
    np.testing.assert_allclose(model.run({"in": X})["out"], want, 1e-6)
    assert list(model.params) == ["w/part_0", "w/part_1"]
    assert not model.initial_state
    bare = bridge.load(tmp_path / "m", tags=["train"], outputs=[y.name])
    np.testing.assert_allclose(bare.run({"x": X})[y.name], want, 1e-6)


@pytest.fixture(scope="module")
def graph():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, None, "x")
        hidden = tf.add(x, [1.0, 2, 3], "hidden")
        tf.multiply(hidden, v1.placeholder_with_default(2.0, (), "gain"), "y")
        v1.summary.histogram("log", hidden)
    return graph.as_graph_def()


@pytest.mark.parametrize(
    "encode",
    [
        lambda graph: graph.SerializeToString(),
        lambda graph: text_format.MessageToBytes(graph),
        lambda graph: f"\ufeff# Frozen.\n\n{graph}".replace("\n", "\r\n").encode(),
    ],
)
def test_a_graph_def_in_each_encoding_has_its_ends_inferred(graph, encode):
    model = bridge.load(encode(graph))
    assert [(spec.name, spec.shape) for spec in model.inputs] == [("x", None)]
    assert model.run({"x": X})["y"].tolist() == [[4, 8, 12], [10, 14, 18]]


def test_tensorflow_gets_the_same_text(graph):
    assert bridge.check(f"\ufeff{graph}".encode(), {"x": X}).ok


def test_cutting_a_graph_def(graph):
    data = graph.SerializeToString()
    model = bridge.load(data, inputs=["hidden:0", "gain"], outputs=["y"])
    assert model.run({"hidden:0": X, "gain": 3.0})["y"].tolist() == (X * 3).tolist()
    with pytest.raises(bridge.InvalidInput, match='also need "x"'):
        bridge.load(data, inputs=["gain"], outputs=["y"])
    with pytest.raises(bridge.InvalidInput, match='Close names: "hidden"'):
        bridge.load(data, outputs=["hiden"])


def test_an_unknown_rank_needs_a_shape_only_to_lower(graph):
    data = graph.SerializeToString()
    with pytest.raises(bridge.UnsupportedModel, match='rank of "x"'):
        bridge.load(data).lower()
    assert bridge.load(data, shapes={"x": ("b", 3)}).outputs[0].shape == (None, 3)


def test_candidates_are_listed_if_the_ends_are_unclear():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, (), "x")
        for k in range(20):
            tf.add(x, 1.0, f"end{k}")
    with pytest.raises(bridge.UnsupportedModel, match=r'Candidates: "end0".*"end19"'):
        bridge.load(graph.as_graph_def().SerializeToString())


def test_a_graph_def_that_is_not_frozen_is_refused():
    with tf.Graph().as_default() as graph:
        tf.multiply(v1.placeholder(tf.float32, (), "x"), v1.get_variable("w", ()), "y")
    model = bridge.load(graph.as_graph_def().SerializeToString())
    with pytest.raises(bridge.UnsupportedModel, match="freeze it"):
        model.run({"x": 1.0})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('node { name: "y" op: "Mul" input: ["y", "y"] }', '"y" depends on itself'),
        ('node { name: "y" op: "Mul" input: ["z", "z"] }', 'the op "z"'),
        ('node { name: "y" op: "Mul" ', "no GraphDef"),
        (
            'node { name: "y" op: "f" } library { function { signature { name: "f" '
            'output_arg { name: "r" type: DT_FLOAT } } node_def { name: "n" op: "f" } '
            'ret { key: "r" value: "n:r:0" } } }',
            "call themselves",
        ),
    ],
)
def test_damaged_graphs(text, reason):
    with pytest.raises(bridge.InvalidModel, match=reason):
        bridge.load(text.encode(), outputs=["y"])


def test_any_truncation_gives_a_message(graph, draw):
    data = graph.SerializeToString()
    for size in draw.integers(1, data.index(b"gain"), 30):
        with pytest.raises(bridge.BridgeError):
            bridge.load(data[:size], outputs=["y"])
