import numpy as np
import pytest

from tests.harness import (
    B,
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
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw, tf

KINDS = ("Sum", "Prod", "Max", "Min")
EDGES = given([np.nan, 1, -np.inf, np.inf, 1, np.nan])
TIES = given([[2.0, 0], [2, 3], [1, 0], [0, 0], [4, -1], [4, 5]])
IDS = [1, 1, 1, 3, 3, 4]


def unsorted(ids, *xs, op="UnsortedSegment{}", kinds=KINDS, count=6):
    return [raw(op.format(kind), x, ids, count) for x in xs for kind in kinds]


def in_order(ids, *xs, kinds=(*KINDS, "Mean")):
    return [raw(f"Segment{kind}", x, ids) for x in xs for kind in kinds]


def looked_up(indices, ids, *xs, count=None):
    op, rest = ("SparseSegment{}WithNumSegments", [count]) if count else ("SparseSegment{}", [])
    return [raw(op.format(k), x, indices, ids, *rest) for x in xs for k in ("Sum", "Mean", "SqrtN")]


def counts(ids, weights):
    none = tf.constant([], tf.int64)
    dense = [raw("DenseBincount", ids, 4, w) for w in (weights, none)]
    binary = raw("DenseBincount", ids, 4, none, binary_output=True)
    return [*dense, binary, raw("Bincount", ids, 4, weights), raw("Bincount", ids, 0, none)]


def histograms(*xs, limits, bins):
    return [raw("HistogramFixedWidth", x, tf.constant(limits, x.dtype), bins) for x in xs]


TENTHS = np.arange(-12, 25) / 10
CASES = [
    TfCase(unsorted, given([3, 3, -1, 0, 0, 3]), TIES),
    TfCase(unsorted, given([0, 6]), f32[2], fails="out of range"),
    TfCase(unsorted, given([1, 1, 4, 9]), f32[4, 2], op="Segment{}V2", oracle="xla", grad=False),
    TfCase(in_order, IDS, TIES),
    TfCase(in_order, given(IDS, i64), f64[6], run_only=True),
    TfCase(in_order, given([1, 0]), f32[2], fails="not sorted"),
    TfCase(looked_up, i32[6].within(0, 1), IDS, f32[B, 3]),
    TfCase(looked_up, i64[6].within(0, 3), given(IDS), f32[4, 3], bf16[4], count=7, grad=False),
    TfCase(looked_up, given([0, 4]), [0, 0], f32[4], fails="out of range"),
    TfCase(counts, i32[B, 7].within(0, 5), f32[B, 7], grad=False),
    TfCase(counts, given([1, -1]), f32[2], fails="negative"),
    TfCase(histograms, EDGES, limits=[0, 1], bins=2, fails="NaN"),
]
VARIANTS = [
    TfCase(unsorted, i64[B, 3].within(-1, 5), i8[B, 3, 2], f16[B, 3]),
    TfCase(unsorted, given([0, 0, 2, 3, 4, 4]), EDGES, grad=False),
    TfCase(unsorted, given(2), c64[3], kinds=KINDS[:2]),
    TfCase(in_order, [0, 0, 2, 3, 4, 4], EDGES, i8[6, 2], grad=False),
    TfCase(in_order, const(i32[0]), f32[0, 2]),
    TfCase(counts, i32[9].within(0, 5), f64[9], grad=False),
    TfCase(histograms, given(TENTHS, f32), given(TENTHS, f64), limits=[-1, 2], bins=30),
    TfCase(histograms, given(TENTHS, f32), given(TENTHS, f64), limits=[0.1, 1.3], bins=12),
    TfCase(
        histograms, i32[B, 50].within(0, 99), i64[300], given([np.inf]), limits=[3, 90], bins=29
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", VARIANTS, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
