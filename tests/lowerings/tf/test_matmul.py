import itertools

import numpy as np
import pytest

from tests.harness import B, bf16, c64, const, f16, f32, f64, given, i8, i32, i64, u8, verify
from tests.harness.tensorflow import TfCase, raw, tf

FLAGS = [*itertools.product([False, True], repeat=2)]


def adjoints(x, y):
    return [raw("BatchMatMulV2", x, y, adj_x=a, adj_y=b) for a, b in FLAGS]


def in_each_type(*xs):
    return [[tf.matmul(x, x), raw("BatchMatMul", x, x, adj_y=True)] for x in xs]


def mixed_types(signed, unsigned, brain):
    pairs = itertools.product([signed, unsigned], repeat=2)
    wide = [raw("BatchMatMulV3", x, y, Tout=tf.int32, adj_y=True) for x, y in pairs]
    return [*wide, raw("BatchMatMulV3", brain, unsigned, Tout=tf.bfloat16, adj_y=True)]


def equations(x, y, square):
    return [
        raw("Einsum", [x, y], equation="bij,bkj->bik"),
        raw("Einsum", [x, square], equation="...j,kj->k..."),
        raw("Einsum", [x, y], equation="bij,ckl->il"),
        raw("Einsum", [square], equation="ii->"),
        raw("Einsum", [square], equation="ii->ii"),
        raw("Einsum", [x], equation="...j->j...j"),
    ]


CASES = [
    TfCase("tf.MatMul", f32[B, 5], const(f32[5, 3])),
    TfCase("tf.MatMul", f32[1, 64], const(f32[40, 64]), transpose_b=True),
    TfCase("tf.MatMul", f32[3, 0], f32[0, 2]),
    TfCase(
        "tf.MatMul",
        given(np.full((128, 128), 1 + 2**-12), f32),
        const(np.eye(128), f32),
        exact=True,
        id="full-precision",
    ),
    TfCase(lambda x, y: [tf.matmul(x, y, a, b) for a, b in FLAGS], f32[3, 3], f32[3, 3]),
    TfCase(
        in_each_type,
        *(t[3, 3] for t in (bf16, f64, c64, i32.within(-(2**30), 2**30), i64)),
        f16[3, 3].within(0, 2),
    ),
    TfCase(adjoints, f32[B, 1, 3, 3], f32[4, 3, 3]),
    TfCase(adjoints, c64[3, 3], c64[2, 3, 3]),
    TfCase(mixed_types, i8[2, 3, 4], u8[2, 3, 4], bf16[2, 3, 4].within(0, 1)),
    TfCase("tf.SparseMatMul", f32[4, 3], bf16[4, 2], transpose_a=True, a_is_sparse=True),
    TfCase(equations, f32[B, 3, 4], f32[B, 2, 4], f32[4, 4]),
    TfCase(
        lambda *xs: [raw("Einsum", [x, x], equation="...ij,...jk->...ik") for x in xs],
        *(t[2, 3, 3] for t in (bf16, c64, i32)),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
