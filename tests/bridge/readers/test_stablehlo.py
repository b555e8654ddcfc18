"""XlaCallModule as jax2tf saves it, and modules that cannot be taken."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import jax2tf
from jaxlib.mlir.dialects.stablehlo import serialize_portable_artifact_str

import bridge
from bridge.readers.stablehlo import artifact
from tests.harness.modules import TARGET, call_module
from tests.harness.tensorflow import tf, v1

X, W = np.float32([[1, -2, 3], [0, 5, -6]]) / 4, np.float32([[1, 2], [-3, 4], [5, 0]]) / 8
V, TOKEN = "tensor<2x3xf32>", "!stablehlo.token"
NEGATE = f"func.func @main(%x: {V}) -> {V} {{ %y = stablehlo.negate %x : {V} return %y : {V} }}"


def load(module, **attributes):
    if isinstance(module, str):
        module = serialize_portable_artifact_str(module, TARGET)
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        tf.identity(call_module(module, [x], [tf.float32], **attributes)[0], "y")
    return bridge.load(graph.as_graph_def().SerializeToString(), outputs=["y"])


@jax.custom_vjp
def reversed_gradient(x):
    return x


reversed_gradient.defvjp(lambda x: (x, None), lambda _, g: (-3 * g,))


def layer(w, x):
    return jax.nn.relu(reversed_gradient(x) @ w) ** 2


def test_a_saved_model_keeps_its_batch_variables_and_gradient(tmp_path):
    converted = jax2tf.convert(
        layer, polymorphic_shapes=[None, "b, 3"], native_serialization_platforms=("cuda", "cpu")
    )
    root = tf.Module()
    root.w = tf.Variable(W, name="w")
    spec = tf.TensorSpec([None, 3], name="x")
    root.serve = tf.function(lambda x: converted(root.w, x), [spec], autograph=False)
    tf.saved_model.save(root, str(tmp_path), root.serve)

    model = bridge.load(tmp_path)
    np.testing.assert_allclose(jax.jit(model)(X), layer(W, X), 1e-6)
    assert "tensor<?x2xf32>" in model.lower()
    got = jax.grad(lambda params, x: model.apply(params, {"x": x})["output_0"].sum(), (0, 1))
    want = jax.grad(lambda w, x: layer(w, x).sum(), (0, 1))
    for a, b in zip(jax.tree.leaves(jax.jit(got)(model.params, X)), want(W, X), strict=True):
        np.testing.assert_allclose(a, b, 1e-6)


@pytest.mark.parametrize("version", [8, 9])
def test_tokens_are_not_operands(version):
    model = load(
        f"""func.func @main(%p: tensor<i32>, %t: {TOKEN}, %x: {V}) -> ({TOKEN}, {V}) {{
          %u = stablehlo.after_all %t : {TOKEN}
          %y = stablehlo.negate %x : {V}
          return %u, %y : {TOKEN}, {V} }}""",
        version=version,
        platforms=["TPU", "CPU"],
        has_token_input_output=version < 9,
    )
    np.testing.assert_array_equal(model(X), -X)


def test_shapes_are_checked_unless_that_is_disabled():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2 * b, 3"), np.float32)
    module = jax.export.export(jax.jit(jnp.negative))(spec).mlir_module_serialized
    with pytest.raises(bridge.UnsupportedModel, match="Division had remainder 1"):
        load(module).run({"x": X[:1]})
    np.testing.assert_array_equal(load(module, disabled_checks=["shape_assertions"])(X[:1]), -X[:1])
    with pytest.raises(bridge.UnsupportedModel, match=r"takes f32\[2,3\] as operand 0"):
        load(NEGATE).run({"x": X[:1]})


@pytest.mark.parametrize("target", ["xla_ffi_python_cpu_callback", "tf.call_tf_function", "mine"])
def test_other_custom_calls_are_refused_by_name(target):
    call = f"stablehlo.custom_call @{target}(%x) : ({V}) -> {V}"
    with pytest.raises(bridge.UnsupportedModel, match=f"custom_call.{target}"):
        load(NEGATE.replace(f"stablehlo.negate %x : {V}", call)).run({"x": X})


def test_later_versions_are_refused():
    module = serialize_portable_artifact_str(NEGATE, TARGET)
    with pytest.raises(bridge.UnsupportedModel, match=r"StableHLO 9\.16\.0"):
        load(module.replace(b"_v1.", b"_v9.")).run({"x": X})
    with pytest.raises(bridge.UnsupportedModel, match="version 11"):
        load(module, version=11).run({"x": X})


@pytest.mark.parametrize(
    "module",
    [
        b"",
        serialize_portable_artifact_str(NEGATE, TARGET)[:-20],
        NEGATE.replace("main", "other"),
        NEGATE.replace(f"%x: {V}", f"%x: {V}, %more: {V}"),
        NEGATE.replace(f"stablehlo.negate %x : {V}", f"call @main(%x) : ({V}) -> {V}"),
    ],
    ids=["empty", "truncated", "no main", "more arguments", "recursive"],
)
def test_damage_gives_a_message(module):
    with pytest.raises(bridge.InvalidModel, match="damaged"):
        load(module)


def test_a_crash_of_the_reader_gives_a_message(monkeypatch):
    """Which bytes crash it depends on the build."""
    monkeypatch.setattr(artifact, "_TRIAL", "import os; os.kill(os.getpid(), 9)")
    with pytest.raises(bridge.InvalidModel, match="crash"):
        load(b"ML")
