import numpy as np
import pytest

from tests.harness import (
    B,
    bf16,
    boolean,
    const,
    f16,
    f32,
    f64,
    given,
    i8,
    i32,
    i64,
    u8,
    u64,
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw, tf

NAN, INF, MOST = np.nan, np.inf, np.finfo(np.float32).max
EDGES = [[NAN, 1, 2], [1, NAN, 0], [NAN, NAN, NAN], [NAN, -INF, -MOST], [INF, MOST, NAN]]
EDGES += [[-0.0, 0, -0.0], [-INF, INF, INF]]


def best(*xs, axis=-1, output_type=tf.int64):
    return [raw(op, x, axis, output_type=output_type) for x in xs for op in ("ArgMax", "ArgMin")]


def highest(*xs, k=3, index_type=tf.int32):
    return [raw("TopKV2", x, k, index_type=index_type) for x in xs]


class OldTopK(TfCase):
    """TensorFlow no longer builds TopK, whose `k` is an attribute."""

    @property
    def draft(self):
        graph = tf.compat.v1.GraphDef.FromString(super().draft)
        (node,) = (node for node in graph.node if node.op == "TopKV2")
        node.op, node.attr["k"].i = "TopK", self.operands[1]
        del node.input[1]
        return graph.SerializeToString()


def as_many_as_the_batch(x):
    return raw("TopKV2", x, tf.size(x))


def in_top(x, targets, k):
    return [raw("InTopK", x, targets, k=2), raw("InTopKV2", x, targets, k)]


def nth(x, y, n):
    return [raw("NthElement", z, n, reverse=r) for z in (x, y) for r in (False, True)]


def bounds(rows, values, out_type=tf.int32):
    return [raw(op, rows, values, out_type=out_type) for op in ("LowerBound", "UpperBound")]


SCORES = [[1, NAN, 3], [INF, 2, 1], [1, 1, 1], [3, 2, 1], [3, 2, 1], [3, 2, 1], [3, 2, 1]]
CASES = [
    TfCase(best, f32[B, 5], i8[2, 300]),
    TfCase(highest, f32[B, 9], i32[2, 9].within(0, 2)),
    TfCase(highest, f32[B], i8[B], k=2, index_type=tf.int64, grad=False),
    TfCase(highest, f32[B], k=3, fails="fewer than 3"),
    TfCase(as_many_as_the_batch, f32[B]),
    OldTopK("tf.TopKV2", f32[B, 4], 2, id="as-TopK"),
    TfCase("tf.ApproxTopK", f32[2, 9], k=3),
    TfCase(in_top, f32[B, 4], i64[B].within(0, 3), i64[()].within(0, 4)),
    TfCase(nth, given([[1.0, 2, 2, 2], [4, 3, -1, 0]]), u8[B, 4], i32[()].within(0, 3)),
    TfCase("tf.NthElement", f32[3], given(3), fails="out of range"),
    TfCase(bounds, f32[B, B].within(1, 1), f32[B, 3]),
]
VARIANTS = [
    TfCase(best, f64[2, 3], i64[4], bf16[40, 2], boolean[3], axis=0, output_type=tf.int32),
    TfCase(best, given(EDGES), given(np.tile(np.float32(EDGES), 20)), id="edges"),
    TfCase(highest, given([0, -0.0, 1, 0, -INF, INF, 1]), u64[7], f16[2, 2, 6], k=6, id="ties"),
    TfCase(highest, f32[2, 3], k=0),
    TfCase("tf.ApproxTopK", f32[9, 2], k=3, reduction_dimension=0, is_max_k=False, oracle="xla"),
    TfCase(in_top, given(SCORES), given([2, 1, 2, 5, -1, 1, 2]), given(3)),
    TfCase(bounds, given([[0, 1, 1, 2.0]]), given([[NAN, -0.0, 1, INF, -INF, 1.5]])),
    TfCase(
        bounds, const([np.arange(80) // 2] * 2, i32), i32[2, 9].within(-1, 41), out_type=tf.int64
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", VARIANTS, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
