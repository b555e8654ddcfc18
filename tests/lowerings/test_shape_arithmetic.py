"""A size computed from a dynamic dimension must be known when lowering, and right for any value."""

import numpy as np
import pytest

import bridge
from tests.harness import (
    Case,
    Dynamic,
    Graph,
    assert_matches,
    boolean,
    const,
    f32,
    i8,
    i32,
    i64,
    verify,
)
from tests.harness.text import compile_text


def sized(id, compute, folds=True):
    """`compute(op, n)` gets a vector that holds the dynamic dimension and a 6."""
    graph = Graph()
    shape = graph.op("tfl.shape", graph.input(f32[Dynamic(5), 6]), out=i32, out_type="INT32")
    result = compute(lambda name, *xs, **options: graph.op(f"tfl.{name}", *xs, **options), shape)
    return Case(
        graph.returns(graph.op("tfl.fill", result, 1.0, out=f32) if folds else result), id=id
    )


def choice(test, bound):
    def compute(op, n):
        condition = op(test, n, bound, out=boolean)
        return op("select_v2", condition, n, op("add", n, 1), out=i32[2])

    return compute


TESTS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]

CASES = [
    sized("sub-mul", lambda op, n: op("sub", op("mul", n, n), [0, 30])),
    sized("add_n", lambda op, n: op("add_n", n, n, [1, 2])),
    sized("div", lambda op, n: op("div", op("add", n, 2), [3, 4])),
    sized("div-negative", lambda op, n: op("sub", 0, op("div", op("add", n, 2), [-3, -4]))),
    sized("div-by-dimension", lambda op, n: op("div", op("mul", n, 3), n)),
    sized("floor_div", lambda op, n: op("sub", 0, op("floor_div", op("sub", 0, n), 4))),
    sized("floor_mod", lambda op, n: op("add", op("floor_mod", op("sub", n, 9), 4), 1)),
    sized("maximum-minimum", lambda op, n: op("minimum", op("maximum", n, 3), [6, 4])),
    sized("relu6", lambda op, n: op("add", n, [1, -2], fused_activation_function="RELU6")),
    sized(
        "cast", lambda op, n: op("cast", op("mul", op("cast", n, out=i64), const(2, i64)), out=i32)
    ),
    *(sized(test, choice(test, [0, 6])) for test in TESTS),
    *(sized(f"{test}-undecided", choice(test, [5, 2]), folds=False) for test in ("equal", "less")),
    sized("div-undecided", lambda op, n: op("div", op("sub", n, 4), 2), folds=False),
    sized("narrow-cast", lambda op, n: op("cast", op("mul", n, 50), out=i8), folds=False),
    sized("float-cast", lambda op, n: op("div", op("cast", n, out=f32), 4.0), folds=False),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_one_text_serves_other_sizes(case):
    text = bridge.load(case.record().model).lower()
    for size in 1, 8:
        x = np.zeros((size, 6), np.float32)
        assert_matches(compile_text(text, [x])(x)[0], case.answer([[x]])[0][0])
