import numpy as np
import pytest

from tests.harness import (
    B,
    bf16,
    boolean,
    c64,
    f32,
    f64,
    given,
    i8,
    i32,
    i64,
    u16,
    u64,
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw, tf
from tests.lowerings.tf.elementwise_rows import (
    EDGE_PAIRS,
    EDGES,
    each,
    extremes,
    pairs,
    singles,
    sized,
)

ORDER = "Less LessEqual Greater GreaterEqual Equal NotEqual"
BITS = "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift"
LENIENT = {"incompatible_shape_error": False}


def choices(n):
    """Each test has the same outcome for every size."""
    tests = [raw(op, n, 0) for op in ORDER.split()]
    tests += [raw("NotEqual", n, n + 1, **LENIENT), raw("LogicalNot", tests[0])]
    tests += [raw(op, tests[0], tests[2]) for op in ("LogicalAnd", "LogicalOr")]
    chosen = [raw(op, test, n, n + 1) for test in tests for op in ("Select", "SelectV2")]
    return [*chosen, raw("SelectV2", raw("Equal", n, [1, 2, 3], **LENIENT), n + 1, n)]


def undecided(x):
    n = raw("Shape", x)
    return [raw("SelectV2", raw(op, n, 2), n, -n) for op in ORDER.split()]


def unused_check(x):
    with tf.control_dependencies([raw("CheckNumerics", x, message="logits")]):
        return tf.identity(x)


CASES = [
    each(ORDER, *pairs(i64, within=(0, 2))),
    each("Equal NotEqual LogicalAnd LogicalOr", *pairs(boolean)),
    each("Equal NotEqual", [f32[2], f32[3]], *pairs(i32, within=(0, 1)), attributes=LENIENT),
    each("ApproximateEqual", EDGE_PAIRS, attributes={"tolerance": 0.5}),
    each("IsNan IsInf IsFinite", *([given(EDGES.values, t)] for t in (f32, bf16))),
    each("LogicalNot", *singles(boolean)),
    each(BITS, extremes(i32)),
    each("Invert PopulationCount", *singles(i8, u16, i64)),
    each(
        "Select",
        [boolean[B, 3], f32[B, 3], f32[B, 3]],
        [boolean[3], i64[3, 3], i64[3, 3]],
        [boolean[()], c64[2, 3], c64[2, 3]],
    ),
    each("SelectV2", *([boolean[3], t[B, 1, 1], t[3, 3]] for t in (f32, bf16, boolean))),
    each(
        "Bucketize",
        [EDGES],
        [given([0.1, 0.5], f64)],
        [given([-1, 1, 2**24 + 3])],
        [i64[B, 4]],
        attributes={"boundaries": [-1, 0.1, 0.5, 0.5, 2**24 + 4]},
    ),
    each("CheckNumerics CheckNumericsV2", *singles(f32, bf16), attributes={"message": "x"}),
    TfCase("tf.CheckNumericsV2", given([1, -np.inf]), message="loss", fails="infinity: 'loss'"),
    TfCase(unused_check, given([1, np.nan]), fails="'logits'"),
    TfCase(undecided, f32[B, 6]),
    sized(choices),
]
TYPES_AND_EDGES = [
    each(ORDER, EDGE_PAIRS, *pairs(bf16), extremes(u64)),
    each("Equal NotEqual", [given([1j, 1, 1 + 1j], c64), given(1 + 1j, c64)]),
    each("ApproximateEqual", [f64.within(0, 2e-5)[20]] * 2),
    each(BITS, *map(extremes, (i8, u16, u64))),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", TYPES_AND_EDGES, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
