import numpy as np
import pytest

from tests.harness import B, bf16, c64, f16, f32, f64, given, i32, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf
from tests.lowerings.tf.elementwise_rows import EDGE_PAIRS, EDGES, HALVES, each, pairs, singles

EVERYWHERE = "Exp Expm1 Sin Cos Tan Atan Sinh Cosh Tanh Asinh"
POSITIVE = "Log Log1p Sqrt Rsqrt Inv Reciprocal"
GRADIENTS = "InvGrad ReciprocalGrad SqrtGrad RsqrtGrad"
HALFWAY = given([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388609])


def parts(x, y):
    z = raw("Complex", x, y, Tout=tf.complex64 if x.dtype == tf.float32 else tf.complex128)
    ops = ("Real", "Imag", "ComplexAbs", "Angle")
    return [z, *(raw(op, raw("Conj", z), Tout=x.dtype) for op in ops)]


def masked_poles(x):
    """An infinite slope times a gradient of 0 is 0."""
    return [raw("SelectV2", x > 0, raw(op, x), x) for op in ("Sqrt", "Rsqrt", "Reciprocal")]


def folded(x):
    ops = f"{EVERYWHERE} {POSITIVE} Floor Ceil Round".split()
    return [x, *(raw(op, [0.0, -1, 0.5, 2.5, 100]) for op in ops), raw("Rsqrt", 2.0)]


CASES = [
    each(f"{EVERYWHERE} {POSITIVE} Asin Acos Atanh", *singles(f32, within=(0.01, 0.99))),
    each("Acosh", *singles(f32, bf16, within=(1.01, 9))),
    each("Floor Ceil Round Rint", [HALFWAY], exact=True),
    each("Atan2", *pairs(f32, f16)),
    each(GRADIENTS, [f32[B, 8], f32[B, 8]]),
    each(GRADIENTS, [given([0.0, np.inf, np.nan, 2]), given([0.0] * 4)], id="no change"),
    TfCase(parts, f32[B, 3], f32[3]),
    TfCase(masked_poles, given([0.0, -1, 4])),
]
TYPES_AND_EDGES = [
    each(f"{EVERYWHERE} {POSITIVE} Asin Acos Atanh Acosh", [EDGES], [f64[9]], [c64[5]]),
    each("Exp Sin Log Sqrt Rsqrt Reciprocal Tanh Floor Round", *singles(*HALVES)),
    each("Floor Ceil Round", [EDGES], exact=True),
    each("Round", *singles(i32)),
    each("Atan2", EDGE_PAIRS),
    each(GRADIENTS, [f16[8]] * 2, [c64[8]] * 2),
    TfCase(parts, given([0, -1, 0, 3e200], f64), given([0, 0, 2, 4e200], f64)),
    TfCase(folded, f32[1]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", TYPES_AND_EDGES, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
