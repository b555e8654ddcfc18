import numpy as np
import pytest

import bridge
from tests.harness import B, Graph, any_shape, boolean, f32, i8, i32, pick, verify, verify_run
from tests.harness.stablehlo import specified


def comparator(direction, *types, key=None):
    graph = Graph("comparator")
    x, y, *_ = (graph.input(type[()]) for type in types for _ in "xy")
    if key:
        x, y = graph.op(key, x), graph.op(key, y)
    return graph.returns(
        graph.op("stablehlo.compare", x, y, out=boolean, comparison_direction=direction)
    )


def sort(direction, *xs, dimension, key=None):
    region = comparator(direction, *(x.type for x in xs), key=key)
    return specified(
        "stablehlo.sort",
        *xs,
        out=[x.type[x.shape] for x in xs],
        dimension=dimension,
        is_stable=True,
        comparator_subgraph_index=region,
    )


CASES = [
    sort("LT", f32[B, 13], dimension=1),
    sort("GT", i32[11, 3].within(0, 3), f32[11, 3], dimension=0),
    sort("LT", i8[2, 16].within(-4, 4), dimension=-1, key="stablehlo.abs"),
    sort("LT", f32[3, 1], dimension=1),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_specification(case):
    verify(case)


def test_any_length_sorts_stably(draw):
    shape = any_shape(draw, pick(draw, 1, 2), most=40)
    keys = i32[shape].within(0, 9)
    verify_run(sort(pick(draw, "LT", "GT"), keys, i32[shape], dimension=pick(draw, 0, -1)))


def test_a_comparator_that_is_no_order_loses_no_element():
    x = np.float32([3, np.nan, 1, 2, np.nan, 0, 5])
    (y,) = bridge.load(sort("LT", f32[7], dimension=0).draft).run({"x0": x}).values()
    np.testing.assert_array_equal(np.sort(y), np.sort(x))
