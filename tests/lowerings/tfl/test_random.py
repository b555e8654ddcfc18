import numpy as np
import pytest

import bridge
from tests.harness import B, Case, Graph, build, const, f32, given, i32, i64, verify

SEEDS = {"seed": 87654321, "seed2": 42}
ODD = [[np.nan, 1, np.inf, 0, -np.inf], [-np.inf] * 5, [1e30, 0, 1e30, -1e30, 0]]

CASES = [
    Case("tfl.random_uniform", [3, 7], out=f32, exact=True, **SEEDS),
    Case("tfl.random_uniform", [8], out=f32, exact=True, seed=-5, seed2=-(2**31), id="negative"),
    Case("tfl.random_uniform", [5], out=f32, exact=True, seed=2**40 + 3, seed2=2**33, id="wide"),
    Case("tfl.random_uniform", const([], i32), out=f32, exact=True, seed2=1),
    Case("tfl.random_uniform", [2, 0], out=f32, **SEEDS, id="empty"),
    Case("tfl.random_uniform", given([2, 3]), out=f32, run_only=True, **SEEDS, id="shape-as-input"),
    Case("tfl.random_standard_normal", [5, 2], out=f32, **SEEDS),
    Case("tfl.random_standard_normal", [4000], out=f32, seed=1),
    Case("tfl.multinomial", f32[3, 10], 7, out=i64, **SEEDS),
    Case("tfl.multinomial", f32[B, 500], 100, out=i32, **SEEDS),
    Case("tfl.multinomial", f32[2, 3], 0, out=i32, **SEEDS),
    Case("tfl.multinomial", given(ODD), 20, out=i64, **SEEDS, id="not-finite"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def test_unseeded_nodes_differ_from_each_other_and_between_calls():
    graph = Graph()
    graph.returns(*(graph.op("tfl.random_uniform", [4000], out=f32) for _ in range(2)))
    model = bridge.load(build(graph))
    samples = np.array([y for _ in range(2) for y in model.run({}).values()])
    np.testing.assert_allclose(samples.mean(1), 0.5, atol=0.03)
    np.testing.assert_allclose(np.corrcoef(samples), np.eye(4), atol=0.1)
