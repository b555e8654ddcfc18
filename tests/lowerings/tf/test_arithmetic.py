import numpy as np
import pytest

from tests.harness import (
    B,
    c64,
    const,
    f16,
    f32,
    f64,
    given,
    i8,
    i32,
    i64,
    u16,
    verify,
)
from tests.harness.tensorflow import TfCase, raw
from tests.lowerings.tf.elementwise_rows import (
    COMPLEX,
    EDGE_PAIRS,
    EDGES,
    FLOATS,
    HALVES,
    SIGNED,
    UNSIGNED,
    each,
    extremes,
    pairs,
    singles,
    sized,
)

TIES = [given([0.0, 1, -2, 3]), given([0.0, 1, 2, -3])]


def sums(x, y, z):
    return [raw("AddN", [x]), raw("AddN", [x, y, z])]


def accumulated(x, y):
    return raw("AccumulateNV2", [x, y, x], shape=[3])


def constant_exponents(x, n):
    floats = [raw("Pow", x, y) for y in (0.0, 2.0, 3.0, 0.5, -1.0, -0.5)]
    return [*floats, raw("Pow", 2.0, x), *(raw("Pow", n, y) for y in (0, 1, 5, [2, 70, 0]))]


def folded(x):
    a, b = np.float32([0, -1.5, 1e30, np.nan]), np.float32([0, 2, 1e30, 1])
    ops = ("AddV2", "Sub", "Mul", "Pow", "Maximum", "Minimum", "SquaredDifference")
    integers = [raw(op, [2**31 - 1, -3], [2, 5]) for op in ops]
    return [x, *integers, *(raw(op, a, b) for op in ops), raw("Sign", a), raw("Mul", 2**30, 4)]


def sums_and_products(n):
    twice = raw("AddN", [n, raw("Neg", raw("Neg", n))])
    squares = raw("SquaredDifference", twice, n) + raw("Square", n) - raw("Pow", n, 2)
    return [twice * n - n, raw("Add", squares, raw("Sign", n)), raw("Abs", -n)]


def extremes_of_sizes(n):
    return [raw("Maximum", n, 4), raw("Minimum", n, 4), raw("ClipByValue", n, 3, 5)]


CASES = [
    each("AddV2 Sub Mul Maximum Minimum", *pairs(*FLOATS, *HALVES)),
    each("AddV2 Sub Mul Maximum Minimum", *map(extremes, (*SIGNED, *UNSIGNED))),
    each("Add Sub Mul SquaredDifference Pow", *pairs(*COMPLEX)),
    each("Add SquaredDifference", *pairs(*FLOATS, *HALVES, i32, i64)),
    each("AddV2 Sub Mul Maximum Minimum SquaredDifference Pow", EDGE_PAIRS, grad=False),
    each("Maximum Minimum Pow", TIES, id="ties"),
    each("Pow", *pairs(*FLOATS, *HALVES, within=(0.1, 3))),
    each("Pow", *([t[4], t.within(0, 100)[4]] for t in SIGNED)),
    each("Neg Square Sign Abs", *singles(*FLOATS, *HALVES, *SIGNED), [EDGES]),
    each("Neg Square Sign", *singles(*COMPLEX), [given([0j, 3j], c64)]),
    each("NextAfter", *pairs(*FLOATS), exact=True),
    each("Cross", *([t[B, 3], t[B, 3]] for t in (f32, f64, i8, i64))),
    each(
        "ClipByValue",
        *([t[B, 5], t[()], t[()]] for t in (f32, f16, i8, u16, c64)),
        [f64[9], f64[9], f64[9]],
        [EDGES, given(-1.0), given(1.0)],
        [EDGES, given(np.nan), given(np.nan)],
    ),
    TfCase("tf.Mul", given([2**31], i64), const(2, i64), id="64 bits"),
    TfCase("tf.AddV2", f32[0, 3], f32[3]),
    TfCase("tf.Pow", i32[2], given([1, -1]), fails="negative"),
    TfCase(sums, f32[B, 3], f32[B, 3], f32[B, 3]),
    TfCase(accumulated, f32[3], f32[3], oracle=lambda x, y: raw("AddN", [x, y, x])),
    TfCase(constant_exponents, EDGES, i32[3]),
    TfCase(folded, f32[1]),
    sized(sums_and_products),
    sized(extremes_of_sizes),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
