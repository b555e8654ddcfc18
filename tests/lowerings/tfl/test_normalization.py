import numpy as np
import pytest

from tests.harness import (
    B,
    Case,
    Dynamic,
    any_quantized,
    any_shape,
    const,
    f32,
    given,
    pick,
    qi8,
    qu8,
    verify,
    verify_run,
)
from tests.lowerings.tfl.unary_rows import assert_refused, together

UNIT = {"int8": qi8(1 / 128), "uint8": qu8(1 / 128, 128)}
ODD_ROWS = [[0, 0], [1e-7, 1e-8], [1e-5, 0], [1e20, 1], [np.inf, 1], [np.nan, 1]]
RESPONSES = [
    {"radius": 2, "bias": 1, "alpha": 0.3, "beta": 0.75},
    {"radius": 0, "bias": 2, "alpha": 1, "beta": 0.5},
    {"radius": 20, "bias": 0.5, "alpha": 2, "beta": 1},
    {"radius": 1, "bias": 9, "alpha": 4, "beta": -2},
]


def l2(x, **options):
    return Case("tfl.l2_normalization", x, out=UNIT.get(x.element), **options)


def responses(id, x, **options):
    variants = (("local_response_normalization", [x], more) for more in RESPONSES)
    return together(id, *variants, **options)


CASES = [
    *(l2(t[B, 3, Dynamic(20)]) for t in (f32, qi8(0.1, 9), qu8(0.1, 100))),
    l2(f32[7]),
    l2(f32[0, 3]),
    l2(given(ODD_ROWS), id="special"),
    l2(const(qi8(0.1, 3)[2, 5])),
    l2(qi8(0.1, 3)[60, 2].within(1, 5), id="tiny-norms"),
    l2(qu8(0.1, 3)[60, 2].within(1, 5), id="tiny-norms"),
    l2(qu8(0.1)[2, 30000], id="huge-norms"),
    responses("reference", f32[B, 2, 3, 11]),
    responses("default-kernel", f32[B, 2, 3, 11], kernels="xnnpack"),
    responses("special", given(np.reshape(ODD_ROWS, (1, 2, 3, 2)), f32)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8"])
def test_any_quantized_l2_normalization(draw, element):
    shape = (50, *any_shape(draw, draw.integers(3)), pick(draw, 1, 2, 3, 16, 128, 700))
    verify_run(l2(any_quantized(draw, element)[shape]))


def test_l2_normalization_has_one_result_type_and_no_activation():
    assert_refused(Case("tfl.l2_normalization", qi8(0.1)[3]), "must be")
    assert_refused(l2(f32[3], fused_activation_function="RELU"), "must be one of")
