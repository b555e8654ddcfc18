"""Inputs on which other tools went wrong, with the values that the original runtimes give."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import bridge
from tests.harness import Case, Graph, build, const, f32, given, i32, qi8, qi32, u8, variable
from tests.harness.tensorflow import TfCase, tf
from tests.lowerings.tfl.default_interpreter import Default

SAME = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
TIES = np.array([1, 2, 5, 6, 10, -1, -2, -6])
ROW_SUMS = np.outer([2, 7, -2, 12], [1, 0, 0, 0, 0])
WITH_NAN = given([7, np.nan, -2.5, 11, 0.25])
RAMP = given(np.float32([0, 10, 20, 70]).reshape(1, 1, 4, 1))
PAIR = given(np.float32([1, 2]).reshape(1, 1, 2, 1))
POWERS = np.float32([1, 10, 100]).reshape(1, 3, 1, 1)
FINE, EYE = given(np.full((128, 128), 1 + 2**-12, np.float32)), np.eye(128, dtype=np.float32)


def quarter(row, op, shape, filter, **options):
    x, w = given(TIES.reshape(shape), qi8(1)), const(np.ones(filter), qi8(1))
    return row(op, x, w, const([0], qi32(1)), out=qi8(4), **options)


def grouped():
    x, w = given([[[[-2, -1, 0, 1]]]], qi8(1)), const(np.ones((4, 1, 1, 2)), qi8(1))
    return Case("tfl.conv_2d", x, w, const([0] * 4, qi32(1)), out=qi8(1), **SAME)


def transposed(width):
    options = {**SAME, "stride_w": 2, "out": f32}
    return Case(
        "tfl.transpose_conv", [1, 1, width, 1], const(POWERS.reshape(1, 1, 3, 1)), PAIR, **options
    )


def tf_transposed(width):
    options = {"strides": [1, 1, 2, 1], "padding": "SAME"}
    return TfCase("tf.Conv2DBackpropInput", [1, 1, width, 1], POWERS, PAIR, **options)


VALUES = [
    (quarter(Case, "tfl.conv_2d", (1, 1, 8, 1), (1,) * 4, **SAME), [1, 1, 2, 2, 3, 0, -1, -2]),
    (quarter(Default, "tfl.conv_2d", (1, 1, 8, 1), (1,) * 4, **SAME), [0, 0, 1, 2, 2, 0, 0, -2]),
    (quarter(Case, "tfl.fully_connected", (8, 1), (1, 1)), [0, 1, 1, 2, 3, 0, -1, -2]),
    (Case("tfl.mean", given(ROW_SUMS, qi8(1)), [1]), [1, 2, -1, 3]),
    (Default("tfl.mean", given(ROW_SUMS, qi8(1)), [1]), [0, 1, 0, 2]),
    (Case("tfl.quantize", given([0.5, 1.5, 2.5, -0.5]), out=qi8(1)), [1, 2, 3, -1]),
    (Default("tfl.quantize", given([0.5, 1.5, 2.5, -0.5]), out=qi8(1)), [0, 2, 2, 0]),
    (Case("tfl.floor_div", given([-3, -7, -10]), 3), [-1, -3, -4]),
    (TfCase("tf.FloorDiv", given([-3, -7, -10]), 3), [-1, -3, -4]),
    (Case("tfl.floor_div", given([1.0]), 0.1), [9]),
    (TfCase("tf.FloorDiv", given([1.0]), 0.1), [10]),
    (Case("tfl.reduce_max", WITH_NAN, [0]), [11]),
    (TfCase("tf.Max", WITH_NAN, [0]), [np.nan]),
    (Case("tfl.cast", given([-1.0, 256]), out=u8), [0, 255]),
    (TfCase("tf.Cast", given([-1.0, 256]), DstT=tf.uint8), [255, 0]),
    (Case("tfl.mul", given(np.int64([2**31])), np.int64([2])), [2**32]),
    (TfCase("tf.Mul", given(np.int64([2**31])), 2), [2**32]),
    (Case("tfl.resize_bilinear", RAMP, [1, 2], half_pixel_centers=True), [5, 45]),
    (TfCase("tf.ResizeBilinear", RAMP, [1, 2], half_pixel_centers=True), [5, 45]),
    *((row(4), [1, 10, 102, 20]) for row in (transposed, tf_transposed)),
    *((row(3), [10, 102, 20]) for row in (transposed, tf_transposed)),
    (Case("tfl.batch_matmul", FINE, EYE), [1.000244140625] * 128**2),
    (TfCase("tf.MatMul", FINE, EYE), [1.000244140625] * 128**2),
    (grouped(), [-3, -3, 1, 1]),
]


@pytest.mark.parametrize(("case", "want"), VALUES, ids=lambda x: str(x)[:40] * isinstance(x, Case))
def test_values(case, want):
    """Through `run`, and in the form for each device."""
    model, (xs, *_) = case.load(), case.samples()
    results = [*model.run({model.inputs[0].name: xs[0]}).values(), model(*xs)]
    for form in ("gpu", "tpu"):
        with jax.enable_x64(True):
            results += jax.jit(lambda xs, f=form: model.program.in_form(f)(xs, {}).outputs)(xs)
        assert "DEFAULT" not in model.lower(tune_for=form) or xs[0].dtype != np.float32
    for y in results:
        np.testing.assert_array_equal(np.ravel(y), want)


@pytest.mark.parametrize("indices", [[0, 7], [-1]])
@pytest.mark.parametrize("row", [Case, TfCase])
def test_an_index_out_of_range_raises(row, indices):
    case = row("tfl.gather" if row is Case else "tf.Gather", const([10, 20, 30]), given(indices))
    model = case.load()
    with pytest.raises(bridge.RunFailed, match=r"(?i)gather"):
        model.run({model.inputs[0].name: indices})


def test_looking_at_a_tensor_changes_nothing(example, rng):
    whole = bridge.load(example)
    inner = [node.name for node in whole.entry.function.nodes[:-1]]
    feeds = {"image": rng.integers(-128, 128, (1, 8, 8, 1), np.int8)}
    dumped = bridge.load(example, outputs=[*inner, "scores"]).run(feeds)
    np.testing.assert_array_equal(dumped["scores"], whole.run(feeds)["scores"])


def test_a_baked_in_batch_maps():
    model, xs = Case("tfl.reshape", i32[1, 2, 2], [1, 4]).load(), np.arange(8).reshape(2, 1, 2, 2)
    (ys,) = model.map({"x0": xs}).values()
    assert ys.tolist() == [[[0, 1, 2, 3]], [[4, 5, 6, 7]]]


def test_outputs_go_by_their_signatures_names():
    g = Graph()
    x = g.input(f32[1])
    ys = {f"output_{k}": g.op("tfl.add", x, k + 1.0) for k in (2, 0, 1)}
    model = bridge.load(build(g.returns(*ys.values()), signatures={"f": (g, {"x": x}, ys)}))
    results = model.run({"x": [0.0]})
    assert [results[f"output_{k}"].item() for k in range(3)] == [1, 2, 3]


def test_a_fused_lstm_remembers_until_reset():
    weights, biases = [const(f32[2, 2])] * 8, [const(f32[2])] * 4
    operands = [*weights, *[None] * 3, *biases, None, None, *[variable(f32[1, 2])] * 2]
    op, activation = "tfl.unidirectional_sequence_lstm", {"fused_activation_function": "TANH"}
    model = Case(op, f32[1, 3, 2], *operands, **activation).load()

    def run():
        return next(iter(model.run({"x0": np.ones((1, 3, 2), np.float32)}).values())).tolist()

    first, second = run(), run()
    model.reset()
    assert run() == first != second


def test_a_bias_may_name_a_dimension_that_it_lacks():
    """LiteRT rejects such files, and TFLite Micro runs them."""

    def convolved(bias):
        x, w = (
            given(TIES.reshape(1, 1, 4, 2), qi8(1)),
            const(np.ones((1, 1, 1, 2)), qi8([1, 2], axis=3)),
        )
        return Case("tfl.depthwise_conv_2d", x, w, bias, out=qi8(1), **SAME)

    clean = convolved(bias := const([3, 4], qi32([1, 2])))
    (xs, *_) = clean.samples()
    np.testing.assert_array_equal(
        convolved(replace(bias, axis=3)).load()(*xs), clean.answer([xs])[0][0]
    )
