import numpy as np
import pytest

from tests.harness import (
    B,
    c64,
    f16,
    f32,
    given,
    i8,
    verify,
)
from tests.harness.tensorflow import TfCase
from tests.lowerings.tf.elementwise_rows import (
    COMPLEX,
    EDGE_PAIRS,
    EDGES,
    FLOATS,
    HALVES,
    SIGNED,
    UNSIGNED,
    each,
    singles,
)

ALL = "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid"
GRADIENTS = "ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad"
KINKS = given([0.0, 6, -6, 7, 14, -14, 100, -100])

CASES = [
    each(ALL, *singles(*FLOATS, *HALVES, within=(-8, 8))),
    each(ALL, [KINKS], id="kinks"),
    each(ALL, [EDGES], grad=False),
    each("Softplus Sigmoid", [given(np.linspace(-80, -10, 15), f32)], id="tail"),
    each("Relu Relu6", *singles(*SIGNED, *UNSIGNED)),
    each("Sigmoid", *singles(*COMPLEX)),
    each("LeakyRelu", *singles(f32, f16), attributes={"alpha": -1.7}),
    each(f"{GRADIENTS} SigmoidGrad TanhGrad", *([t[B, 8], t[B, 8]] for t in (*FLOATS, f16))),
    each(GRADIENTS, EDGE_PAIRS, [f32[8], KINKS], grad=False),
    each("ReluGrad Relu6Grad", [i8[9], i8.within(-2, 8)[9]]),
    each("SigmoidGrad TanhGrad", [c64[4], c64[4]]),
    TfCase("tf.LeakyReluGrad", f32[5], f32[5], alpha=3.0),
    TfCase("tf._UnaryOpsComposition", f32[B, 5], op_names=["Abs", "Sqrt", "Neg", "Elu", "Tanh"]),
    TfCase("tf._UnaryOpsComposition", f32[2], op_names=["Shape"], fails="cannot hold", id="other"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
