"""Eigenvectors and singular vectors have no set sign, so these rows compare products of them."""

import numpy as np
import pytest

from tests.harness import B, c128, f32, f64, given, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf

SINGULAR = given([[1.0, 2], [2, 4]])
ILL = (1e-10, "the condition of a random matrix multiplies the rounding errors")


def regular(type, *shape):
    """Well conditioned, and in need of pivoting."""
    dominant = type[shape].sample(np.random.default_rng(0)) + 6 * np.eye(shape[-1])
    return given(np.roll(dominant, 1, -2), type)


def solved(a, b, adjoint=False):
    return [
        raw("MatrixSolve", a, b, adjoint=adjoint),
        raw("MatrixInverse", a, adjoint=adjoint),
        raw("Lu", a),
    ]


def determinants(*matrices):
    return [raw(op, a) for a in matrices for op in ("MatrixDeterminant", "LogMatrixDeterminant")]


def substituted(a, b):
    modes = [(True, False), (False, False), (True, True)]
    return [raw("MatrixTriangularSolve", a, b, lower=lo, adjoint=ad) for lo, ad in modes]


def cholesky(*matrices):
    return [raw("Cholesky", a + np.eye(a.shape[-1]) * 7) for a in matrices]


def qr(*matrices, full=False):
    return [raw("Qr", a, full_matrices=full) for a in matrices]


def outer(u, v):
    """Of each column with its partner."""
    return u[..., :, None, :] * tf.math.conj(v[..., None, :, :])


def svd(a, full=False):
    s, u, v = raw("Svd", a, full_matrices=full)
    return s, outer(u, u), outer(u[..., : s.shape[-1]], v[..., : s.shape[-1]])


def deficient_svd(a):
    """Shifted, so that zeros are compared on the matrix's own scale."""
    s, u, v = raw("Svd", a)
    products = [(u * s, v), (u, u), (v, v)]
    alone = raw("Svd", a, compute_uv=False)[0]
    return [y + 1 for y in (s, alone, *(tf.reduce_sum(outer(*p), -1) for p in products))]


def eigh(a):
    values, v = raw("SelfAdjointEigV2", a)
    return values, outer(v, v), raw("SelfAdjointEigV2", a, compute_v=False)[0]


def eig(a, real):
    values, v = raw("Eig", a, Tout=tf.complex128)
    unordered = raw("Eig", real, compute_v=False, Tout=tf.complex64)[0]
    return values, outer(v, v), tf.reduce_sum(unordered), tf.reduce_prod(unordered)


def tridiagonal(diagonals, b, pivoting=True):
    parts = [diagonals[..., k : k + 1, :] for k in range(3)]
    x = raw("TridiagonalSolve", diagonals, b, partial_pivoting=pivoting)
    return x, raw("TridiagonalMatMul", *parts, b)


CASES = [
    TfCase(solved, f64[B, 4, 4], f64[B, 4, 2], loose=ILL),
    TfCase(solved, SINGULAR, f32[2, 1], fails="not invertible"),
    TfCase(determinants, f64[B, 3, 3], f32[0, 0]),
    TfCase("tf.MatrixDeterminant", SINGULAR),
    TfCase(substituted, f32[B, 1, 3, 3].within(1, 2), f32[2, 3, 2]),
    TfCase(cholesky, f32[B, 3, 3], given([[-6.0, 0], [2, -6]])),
    TfCase(qr, f64[B, 4, 3], f64[2, 4]),
    TfCase(qr, c128[4, 2], given([[1.0, 2], [0, 3]]), full=True, grad=False),
    TfCase(cholesky, c128[3, 3].within(-1, 1)),
    TfCase(svd, f64[B, 5, 3], loose=ILL),
    TfCase(svd, c128[3, 4], full=True, loose=ILL),
    TfCase(deficient_svd, given([[1.0, 2, 0], [2, 4, 0], [3, 6, 0]]), grad=False),
    TfCase(eigh, f64[B, 5, 5], loose=ILL),
    TfCase(eigh, c128[4, 4], loose=ILL),
    TfCase(eig, c128[B, 3, 3], regular(f32, 3, 3), loose=(1e-5, "one matrix is float32")),
    TfCase(tridiagonal, f64[B, 3, 6], f64[B, 6, 2], loose=ILL),
]
VARIANTS = [
    TfCase(solved, c128[5, 5], c128[5, 2], adjoint=True, loose=ILL),
    TfCase(determinants, c128[3, 3]),
    TfCase(solved, regular(f32, 4, 4), f32[4, 2]),
    TfCase(solved, f32[2, 0, 0], f32[2, 0, 3], grad=False),
    TfCase("tf.LogMatrixDeterminant", SINGULAR, grad=False),
    TfCase(substituted, c128[3, 3].within(1, 2), c128[3, 1]),
    TfCase(tridiagonal, c128[3, 1], c128[1, 2]),
    TfCase(tridiagonal, given([[2.0, 0], [0, 4], [0, 2]]), f32[2, 1], pivoting=False, grad=False),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", VARIANTS, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
