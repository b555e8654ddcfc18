import numpy as np
import pytest

from tests.harness import B, bf16, c64, f16, f32, f64, given, i8, i64, u16, verify, verify_run
from tests.harness.tensorflow import TfCase, raw
from tests.lowerings.tf.elementwise_rows import EDGE_PAIRS, EDGES, HALVES, each, singles

ALL = "Relu Relu6 LeakyRelu Elu Selu Softsign Sigmoid"
GRADIENTS = "ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad"
KINKS = given([0.0, 6, -6, 7, 14, -14, 100, -100])


def composed(x, *names):
    return raw("_UnaryOpsComposition", x, op_names=names)


CASES = [
    each(f"{ALL} Softplus", *singles(f32, within=(-8, 8))),
    each(f"{ALL} Softplus", [KINKS], id="kinks"),
    each("LeakyRelu", *singles(f64, f16), attributes={"alpha": -1.7}),
    each(f"{GRADIENTS} SigmoidGrad TanhGrad", [f32[B, 8], f32[B, 8]]),
    TfCase("tf.LeakyReluGrad", f32[5], f32[5], alpha=3.0),
    TfCase(lambda x: composed(x, "Abs", "Sqrt", "Neg", "Elu", "Tanh"), f32[B, 5]),
    TfCase(lambda x: composed(x, "Shape"), f32[2], fails="cannot hold"),
]
TYPES_AND_EDGES = [
    each(ALL, *singles(*HALVES, f64, within=(-8, 8)), [EDGES]),
    each("Softplus", *singles(bf16, f64, within=(-40, 40)), [EDGES]),
    each(
        "Softplus", *singles(f16, within=(-8, 8)), loose=(2**-9, "TensorFlow's log1p rounds often")
    ),
    each("Softplus Sigmoid", [given(np.linspace(-80, -10, 15), f32)], id="tail"),
    each("Relu Relu6", *singles(i8, i64, u16)),
    each("Sigmoid", *singles(c64)),
    each(GRADIENTS, EDGE_PAIRS, [f32[8], KINKS], [f16[8], f16[8]]),
    each("ReluGrad Relu6Grad", [i8[9], i8.within(-2, 8)[9]]),
    each("SigmoidGrad TanhGrad", [c64[4], c64[4]]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", TYPES_AND_EDGES, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
