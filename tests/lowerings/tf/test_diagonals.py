import pytest

from tests.harness import (
    B,
    any_shape,
    bf16,
    boolean,
    c64,
    const,
    f32,
    given,
    i32,
    i64,
    pick,
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw, tf

ALIGNMENTS = "LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"


def main_diagonals(x):
    part = raw("MatrixDiagPart", x)
    return [part, raw("MatrixDiag", part), raw("MatrixSetDiag", x, part[:, ::-1])]


def whole_diagonals(x, y):
    return [raw("Diag", x), raw("DiagPart", y)]


def bands(x, k, version="V3", **align):
    filler = tf.cast(7, x.dtype)
    packed = raw(f"MatrixDiagPart{version}", x, k, filler, **align)
    rows, columns = tf.unstack(tf.shape(x)[-2:])
    unshaped = tf.compat.v1.placeholder_with_default(packed[..., ::-1], None)  # Else misjudged.
    sizes = (-1, -1), (rows, columns), (-1, columns)
    return [
        packed,
        raw(f"MatrixSetDiag{version}", x, unshaped, k, **align),
        *(raw(f"MatrixDiag{version}", packed, k, *pair, filler, **align) for pair in sizes),
    ]


def banded(x, lower):
    return [raw("MatrixBandPart", x, a, b) for a, b in ((-1, 0), (0, -1), (1, 2), (lower, 0))]


CASES = [
    TfCase(main_diagonals, f32[B, 3, 4]),
    TfCase(main_diagonals, boolean[2, 3, 2]),
    TfCase(main_diagonals, const(bf16[2, 0, 2])),
    TfCase(whole_diagonals, f32[B, 3], c64[2, 3, 2, 3]),
    TfCase(bands, f32[2, 4, 5], [-2, 1]),
    TfCase(bands, i64[4, 3], [-1, 2], version="V2"),
    TfCase(bands, i32[B, 4], [-1, 1], align="LEFT_RIGHT", id="symbolic"),
    TfCase(bands, i32[B, 4], 1, id="single"),
    TfCase(lambda x: tf.eye(tf.shape(x)[0]), f32[B], id="eye"),
    TfCase(banded, f32[B, 3, 4], i32[()].within(-1, 3)),
    TfCase(banded, const(boolean[4, 3]), 2),
    TfCase("tf.MatrixBandPart", f32[B, 3], -1, 0),
    TfCase("tf.MatrixBandPart", f32[2, 2], given(3), 0, fails="wider than the matrix"),
    TfCase("tf.MatrixDiagPartV3", f32[2, 2], given(2), 0.0, fails="not all in a matrix"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_any_band(draw):
    rows, columns = any_shape(draw, 2)
    k = sorted(draw.integers(1 - rows, columns, 2).tolist())
    verify_run(TfCase(bands, i32[2, rows, columns], k, align=pick(draw, *ALIGNMENTS)))
