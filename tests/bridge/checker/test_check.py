import json

import jax.numpy as jnp
import numpy as np
import pytest

import bridge
from bridge.checker.bounds import distances
from lowerings import QArray, QType
from tests.harness import Graph, build, f32, given, qi8


def test_an_integer_model_is_identical(example):
    report = bridge.check(example)
    assert report.ok
    assert (report.kernels, report.outputs[0].allowed) == ("reference", 0)
    assert "identical to LiteRT" in str(report)


def test_a_float_model_passes(chain, rng):
    report = bridge.check(chain, {"x": rng.random((50, 3))})
    assert report.ok
    assert (report.calls, report.seeded_inputs, report.outputs[0].values) == (1, False, 150)


def test_a_cut_model(chain):
    assert bridge.check(bridge.load(chain, inputs=["doubled"], outputs=["shifted"])).ok


def test_a_planted_float_fault_is_found(chain, own_rules):
    @bridge.rule("tfl.add")
    def too_much(x, y, *, fused_activation_function, pot_scale_int16):
        return x + y * 1.01

    report = bridge.check(chain)
    assert not report
    assert (report.first_divergence.op, report.first_divergence.name) == ("tfl.add", "shifted")


def test_one_step_in_an_integer_model_is_found(own_rules):
    g = Graph()
    y = g.op("tfl.logistic", qi8(0.05)[200], out=qi8(1 / 256, -128), named="squashed")
    content = build(g.returns(g.op("tfl.dequantize", y, out=f32)))
    assert bridge.check(content).ok

    @bridge.rule("tfl.logistic")
    def rounds_down(x: QArray, *, out: QType):
        real = 1 / (1 + jnp.exp(-x.type.dequantize(x.codes)))
        return (jnp.floor(real * 256) - 128).astype(np.int8)

    found = json.loads(json.dumps(bridge.check(content).to_dict(), allow_nan=False))
    assert not found["ok"]
    assert found["first_divergence"] == {
        "op": "tfl.logistic",
        "name": "squashed",
        "node": 0,
        "error": 1,
    }


def test_looking_at_inner_tensors_changes_nothing(example, rng):
    whole = bridge.load(example)
    names = [node.name for node in whole.program.signature.function.nodes[:-1]]
    feeds = {"image": rng.integers(-128, 128, (1, 8, 8, 1), np.int8)}
    opened = bridge.load(example, outputs=[*names, "scores"])
    assert np.array_equal(opened.run(feeds)["scores"], whole.run(feeds)["scores"])
    assert bridge.check(opened, feeds).ok


def test_bridge_is_never_its_own_oracle(own_rules):
    bridge.rule("tfl.custom.Mine")(lambda x: x)
    g = Graph()
    with pytest.raises(bridge.OracleFailed, match="Mine"):
        bridge.check(build(g.returns(g.op("tfl.custom.Mine", f32[2]))))


def test_an_abort_in_litert_is_survived():
    g, zeros = Graph(), np.zeros((1, 512), np.int8)
    y = g.op("tfl.softmax", given(zeros, qi8(0.1)), out=qi8(1 / 256, -128), beta=1.0)
    with pytest.raises(bridge.OracleFailed, match="died"):
        bridge.check(build(g.returns(y)), {"x0": zeros})


def test_empty_outputs_prove_nothing(chain):
    with pytest.raises(bridge.InvalidInput, match="nothing was compared"):
        bridge.check(chain, {"x": np.zeros((0, 3))})


def test_distances():
    got, want = np.float32([np.nan, np.inf, np.nan, np.inf]), np.float32([np.nan, np.inf, 1, 1])
    assert distances(got, want).tolist() == [0, 0, np.inf, np.inf]
    assert distances(np.int64([2**60]), np.int64([2**60 + 1])) >= 1
    assert distances(np.int8([1]), np.uint8([1])) == np.inf
