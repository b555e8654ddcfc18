import numpy as np
import pytest

from tests.harness import (
    B,
    c64,
    c128,
    f16,
    f32,
    f64,
    given,
    i32,
    i64,
    verify,
)
from tests.harness.tensorflow import TfCase, raw, tf
from tests.lowerings.tf.elementwise_rows import (
    EDGE_PAIRS,
    EDGES,
    FLOATS,
    HALVES,
    each,
    pairs,
    singles,
)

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
    each(EVERYWHERE, *singles(*FLOATS, *HALVES)),
    each(POSITIVE, *singles(*FLOATS, *HALVES, within=(0.01, 9))),
    each("Asin Acos Atanh", *singles(*FLOATS, *HALVES, within=(-0.99, 0.99))),
    each("Acosh", *singles(*FLOATS, *HALVES, within=(1.01, 9))),
    each(f"{EVERYWHERE} {POSITIVE} Asin Acos Atanh Acosh", [c64[5]], [c128[5]]),
    each(f"{EVERYWHERE} {POSITIVE} Asin Acos Atanh Acosh", [EDGES], grad=False),
    each("Floor Ceil Round", *singles(*FLOATS, *HALVES), [EDGES], [HALFWAY], exact=True),
    each("Rint", [f64[5]], [EDGES], [HALFWAY], exact=True),
    each("Round", *singles(i32, i64)),
    each("Atan2", *pairs(*FLOATS, *HALVES)),
    each("Atan2", EDGE_PAIRS, grad=False),
    each(GRADIENTS, *([t[B, 8], t[B, 8]] for t in (*FLOATS, f16, c64))),
    each(GRADIENTS, [given([0.0, np.inf, np.nan, 2]), given([0.0] * 4)], id="no change"),
    TfCase(parts, f32[B, 3], f32[3]),
    TfCase(parts, given([0, -1, 0, 3e200], f64), given([0, 0, 2, 4e200], f64), grad=False),
    TfCase(masked_poles, given([0.0, -1, 4])),
    TfCase(folded, f32[1]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
