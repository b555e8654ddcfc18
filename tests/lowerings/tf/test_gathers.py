import numpy as np
import pytest

from tests.harness import B, bf16, boolean, c64, const, f32, given, i16, i32, i64, u8, verify
from tests.harness.tensorflow import TfCase, raw, tf

SCATTERS = [f"TensorScatter{name}" for name in ("Update", "Add", "Sub", "Min", "Max")]
NAN = np.nan


def gathered(x, indices):
    return [
        raw("Gather", x, [[0], [0]]),
        raw("GatherV2", x, indices, -1),
        raw("GatherV2", x, 1, np.int64(1)),
        raw("GatherV2", x, indices, 1, batch_dims=1),
        raw("GatherV2", x, indices, 2, batch_dims=-1),
        raw("GatherV2", x[:, :0], [9], 2),
        raw("GatherNd", tf.transpose(x, [1, 2, 0]), indices),
        raw("GatherNd", tf.stop_gradient(x), np.zeros((2, 0), np.int32)),
    ]


def scattered(x, indices, updates, ops=(*SCATTERS, "ScatterNdNonAliasingAdd"), **policy):
    fresh = raw("ScatterNd", indices, updates, tf.shape(x, indices.dtype), **policy)
    return [fresh, *(raw(op, x, indices, updates, **policy) for op in ops)]


def through_int64(x, indices):
    """The model's ends are narrow, so its caller may have 64-bit types off."""
    wide = tf.gather(np.int64([2, 1, 0]), indices)
    return [x[wide[0, 0]], tf.gather(x, wide), *scattered(x, wide, tf.gather_nd(x, wide))]


def ignoring(x, indices, updates):
    policy = {"bad_indices_policy": "IGNORE"}
    return [raw("GatherNd", x, indices, **policy), *scattered(x, indices, updates, **policy)]


def by_rows(x, rows, updates):
    """Only the kernel takes a vector of rows, so the graph builder must not see its shape."""
    unshaped = tf.compat.v1.placeholder_with_default(rows, None)
    return raw("ScatterNdNonAliasingAdd", x, unshaped, updates)


def in_place(x, rows, values):
    ops = "InplaceUpdate", "InplaceAdd", "InplaceSub"
    return [raw(op, raw("DeepCopy", x), rows, values) for op in ops]


def densified(indices, values):
    return [
        raw("SparseToDense", indices, [3, 4], values, -1.0),
        raw("SparseToDense", indices[:, 0], [3], values, 0.0, validate_indices=False),
        raw("SparseToDense", indices, [3, 4], 7, 0),
        raw("SparseToDense", 2, [4], True, False),
    ]


CASES = [
    TfCase(gathered, f32[B, 3, 4], i32[B, 2].within(0, 2)),
    TfCase(gathered, const(c64[2, 3, 4]), const(i64[2, 2].within(0, 2))),
    TfCase(lambda x, i: [tf.gather(x, i), tf.gather_nd(x, i)], f32[3, 3], i64[B, 2].within(0, 2)),
    TfCase(through_int64, f32[3, 3], i32[2, 1].within(0, 2), grad=False),
    TfCase("tf.GatherV2", const(bf16[5, 2]), i16[B, 3].within(0, 4), 0),
    TfCase("tf.GatherV2", given([10, 20, 30]), given([0, 7]), 0, id="past", fails="out of range"),
    TfCase("tf.GatherV2", given([10, 20, 30]), given([-1]), 0, id="negative", fails="out of range"),
    TfCase("tf.GatherNd", f32[2, 2], given([[0, 2]]), fails="out of range"),
    TfCase(scattered, f32[B, 4, 2], given([[1, 3], [0, 0], [1, 2]]), f32[3, 2]),
    TfCase(scattered, i64[3, 2], i64[2, 4, 1].within(0, 2), i64[2, 4, 2], id="repeats"),
    TfCase(scattered, u8[3, 2], const([[1], [1], [0]]), u8[3, 2], id="known-repeats"),
    TfCase(
        scattered,
        given([NAN, 1, 2]),
        given([[0], [1], [1], [2]]),
        given([0, NAN, 5, NAN]),
        grad=False,
    ),
    TfCase(scattered, given([1.0, 2]), given([[0], [1]]), given([1.0, 2]), id="ties"),
    TfCase(scattered, c64[3], given([[2], [2]]), c64[2], ops=SCATTERS[:3]),
    TfCase(scattered, boolean[3], i32[5, 1].within(0, 2), boolean[5], ops=SCATTERS[:1]),
    TfCase(scattered, given([[NAN, 1] * 9]), given([[0]]), given([[0, NAN] * 9]), grad=False),
    TfCase(scattered, bf16[3, 2], given([[2], [0]]), bf16[2, 2]),
    TfCase(scattered, f32[3], i32[0, 1], f32[0], id="nothing"),
    TfCase(ignoring, f32[3, 2], given([[0, 2], [1, 1], [-1, 0], [3, 0]]), f32[4], grad=False),
    TfCase(by_rows, f32[3, 2], given([2]), f32[1, 2], grad=False),
    TfCase("tf.TensorScatterUpdate", f32[3], given([[3]]), f32[1], fails="out of range"),
    TfCase(in_place, f32[B, 3], i32[4].within(-5, 5), f32[4, 3]),
    TfCase("tf.ReverseSequence", f32[4, 2, B], i64[B].within(0, 4), seq_dim=0, batch_dim=2),
    TfCase("tf.ReverseSequence", f32[1, 3], given([-1]), seq_dim=1, fails="negative"),
    TfCase(densified, given([[0, 3], [2, 0], [2, 1]]), f32[3], grad=False),
    TfCase("tf.SparseToDense", given([[1, 1], [1, 0]]), [2, 2], 1, 0, fails="out of order"),
    TfCase("tf.SparseToDense", given([1, 1]), [2], 1, 0, fails="repeated"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
