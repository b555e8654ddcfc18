import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    Dynamic,
    any_quantized,
    any_shape,
    const,
    f16,
    f32,
    given,
    pick,
    qi8,
    qi16,
    qu8,
    verify,
    verify_run,
)
from tests.lowerings.tfl.unary_rows import assert_refused, together

PROBABILITY = {"int8": qi8(1 / 256, -128), "uint8": qu8(1 / 256), "int16": qi16(2**-15)}
LOGARITHM = {"int8": qi8(1 / 16, 127), "uint8": qu8(1 / 16, 255)}
WIDE = qi16(2**-16, -32768)
ODD_ROWS = [[0, -np.inf, 1], [np.inf, 0, 1], [np.nan, 0, 1], [-np.inf] * 3, [1e30, -1e30, 1e30]]


def forms(id, x, beta=1.0):
    """Softmax to each type that it can give for x, and log softmax."""
    out = PROBABILITY.get(x.element, x.type)
    variants = [("softmax", [x], {"beta": beta, "out": out})]
    if x.element in LOGARITHM:
        variants.append(("softmax", [x], {"beta": beta, "out": WIDE}))
    if not x.element.endswith("16"):
        variants.append(("log_softmax", [x], {"out": LOGARITHM.get(x.element, x.type)}))
    return together(f"{x!r}-{id}", *variants)


CASES = [
    *(
        case
        for t in (f32, qi8(0.08, 9), qu8(0.03, 100), qi16(2e-4))
        for case in (
            forms("dynamic", t[B, 3, Dynamic(17)], 0.7),
            forms("one-class", t[3, 1]),
            forms("empty", t[0, 4]),
            forms("constant", const(t[9]), 2),
        )
    ),
    forms("half", f16[4, 30].within(-6, 6), 1.5),
    forms("far-below-zero", f16[4, 30].within(-60, -50)),
    forms("special", given(ODD_ROWS)),
    forms("no-classes", f32[3, 0]),
    forms("negative-beta", f32[3, 9], -2),
    forms("negative-beta", qi16(1e-4)[3, 9], -1),
    forms("steep", qi8(40)[9, 9].within(0, 3)),
    forms("steep", qi16(3)[9, 9]),
    forms("flat", qi16(1e-6)[2, 40000]),
    forms("511-equal", given(np.zeros(511), qi8(0.1))),
    Case("tfl.softmax", f32[2, 3], no_options=True),
    *(
        together(
            f"sum-of-{classes}",
            ("softmax", [qi8(0.001)[4, classes]], {"beta": 1, "out": WIDE}),
            ("log_softmax", [qi8(0.001)[4, classes]], {"out": LOGARITHM["int8"]}),
        )
        for classes in (4000, 7000, 11000)
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_softmax(draw, element):
    shape = (40, *any_shape(draw, draw.integers(3)), pick(draw, 2, 5, 12, 100, 500))
    x = any_quantized(draw, element, (0.5, 200))[shape]
    verify_run(forms("any", x, pick(draw, 1.0, draw.uniform(0.1, 3))))


def test_a_row_that_aborts_litert_gives_the_nearest_codes():
    x = np.zeros(600, np.int8)
    case = Case("tfl.softmax", given(x, qi8(0.1)), out=PROBABILITY["int8"], beta=1)
    with pytest.raises(bridge.OracleFailed):
        case.answer([[x]])
    (y,) = bridge.load(case.draft).run({"x0": x}).values()
    np.testing.assert_array_equal(y, np.full(600, round(256 / 600) - 128))


def test_log_softmax_has_one_result_type():
    assert_refused(Case("tfl.log_softmax", qi8(0.1)[3]), "must be")
