import numpy as np
import pytest

from tests.harness import (
    B,
    any_shape,
    bf16,
    c64,
    const,
    f16,
    f32,
    f64,
    given,
    i8,
    i32,
    i64,
    pick,
    u16,
    u64,
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw
from tests.lowerings.tf.elementwise_rows import (
    COMPLEX,
    EDGE_PAIRS,
    EDGES,
    FLOATS,
    HALVES,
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
    return [twice * n + n, raw("Add", squares, raw("Sign", n)), raw("Abs", -n)]


def extremes_of_sizes(n):
    return [raw("Maximum", n, 4), raw("Minimum", n, 4), raw("ClipByValue", n, 3, 5)]


CASES = [
    each("Add AddV2 Sub Mul Maximum Minimum SquaredDifference NextAfter", *pairs(f32)),
    each("Maximum Minimum Pow", TIES, id="ties"),
    each("Pow", *pairs(f64, within=(0.1, 3))),
    each("Neg Square Sign Abs", *singles(f32, i64), TIES[:1]),
    each("Cross", *([t[B, 3], t[B, 3]] for t in (f32, i8))),
    each("ClipByValue", [f32[B, 5], f32[()], f32[()]], [f64[9]] * 3, [TIES[0], 0.0, 1.0]),
    TfCase("tf.Mul", given([2**31], i64), const(2, i64), id="64 bits"),
    TfCase("tf.Pow", i32[2], given([1, -1]), fails="negative"),
    TfCase(sums, f32[B, 3], f32[B, 3], f32[B, 3]),
    TfCase(accumulated, f32[3], f32[3], oracle=lambda x, y: raw("AddN", [x, y, x])),
    TfCase(constant_exponents, EDGES, i32[3]),
    sized(sums_and_products),
    sized(extremes_of_sizes),
]
TYPES_AND_EDGES = [
    each("AddV2 Sub Mul Maximum Minimum", *map(extremes, (i8, i64, u16, u64))),
    each("Add Sub Mul SquaredDifference Pow", *pairs(*HALVES, *COMPLEX, within=(0.1, 3))),
    each("AddV2 Mul Maximum Minimum SquaredDifference Pow", EDGE_PAIRS),
    each("Pow", *([t[4], t.within(0, 100)[4]] for t in (i8, i64))),
    each("Neg Square Sign Abs", *singles(bf16, i8), [EDGES]),
    each("Neg Square Sign", [given([0j, 3j, 1 - 2j], c64)]),
    each("NextAfter", *pairs(*FLOATS), exact=True),
    each(
        "ClipByValue",
        *([t[B, 5], t[()], t[()]] for t in (f16, i8, u16, c64)),
        [EDGES, given(-1.0), given(1.0)],
        [EDGES, given(np.nan), given(np.nan)],
    ),
    TfCase("tf.AddV2", f32[0, 3], f32[3]),
    TfCase(folded, f32[1]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", TYPES_AND_EDGES, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)


def test_any_broadcast_of_constants_and_inputs(draw):
    """Known operands take NumPy's path, which must keep their type."""
    type, shape = pick(draw, *FLOATS, *HALVES).within(0.5, 2), any_shape(draw, most=3)

    def operand():
        sizes = [pick(draw, 1, size) for size in shape[draw.integers(len(shape) + 1) :]]
        return pick(draw, type[sizes], const(type[sizes]))

    binary = "AddV2 Mul Maximum Pow RealDiv FloorDiv FloorMod DivNoNan Xdivy Atan2 Less Equal"
    unary = "Neg Abs Sign Square Rsqrt Reciprocal Exp Round Relu6 LeakyRelu Selu Softsign Erf IsNan"

    def several(x, y, other):
        results = [raw(op, x, y) for op in binary.split()]
        return [other, *results, *(raw(op, x) for op in unary.split())]

    verify_run(TfCase(several, operand(), operand(), f32[1]))
