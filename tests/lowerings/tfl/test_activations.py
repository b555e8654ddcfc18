import pytest

from tests.harness import (
    SPECIAL,
    B,
    Case,
    any_quantized,
    const,
    every_code,
    f16,
    f32,
    given,
    qi8,
    qi16,
    qu8,
    verify,
    verify_run,
)
from tests.lowerings.tfl.unary_rows import any_near, assert_refused, each, in_bfloat16, together

OPS = "logistic tanh elu gelu"
Q15 = qi16(2**-15)
UNIT = {
    "int8": (qi8(1 / 256, -128), qi8(1 / 128)),
    "uint8": (qu8(1 / 256), qu8(1 / 128, 128)),
    "int16": (Q15, Q15),
}


def sigmoids(x):
    pairs = zip(("logistic", "tanh"), UNIT[x.element], strict=True)
    return [(op, [x], {"out": out}) for op, out in pairs]


def linear_units(x, out):
    gelus = [("gelu", [x], {"out": out, "approximate": rough}) for rough in (False, True)]
    return gelus + [("elu", [x], {"out": out})] * (x.element == "int8")


CASES = [
    each("float", OPS, f32[B, 200].within(-6, 6)),
    each("near-zero", OPS, f32[99].within(-1e-3, 1e-3)),
    each("special", OPS, given(SPECIAL * 3)),
    each("scalar", OPS, f32[()]),
    each("empty", OPS, f32[3, 0]),
    each("float16", "logistic tanh gelu", f16[500].within(-6, 6)),
    in_bfloat16("logistic tanh", f32[200].within(-12, 12)),
    Case("tfl.logistic", f32[99].within(-11, -8), id="tail"),
    Case("tfl.gelu", f32[B, 200].within(-4, 6), approximate=True),
    Case("tfl.gelu", f16[500].within(-6, 6), approximate=True),
    Case("tfl.gelu", given(SPECIAL * 3), approximate=True),
    *(
        together(x.element, *sigmoids(every_code(x)), *linear_units(every_code(x), out))
        for x, out in [
            (qi8(0.05, 7), qi8(0.03, -90)),
            (qu8(0.05, 117), qu8(0.03, 20)),
            (qi16(2e-4), qi16(1.7e-4)),
        ]
    ),
    together(
        "int16-scales",
        *(
            variant
            for scale in (2**-13, 2**-12, 2**-11, 1.0005 * 2**-12, 1.001 * 2**-12, 1e-9, 0.01, 9)
            for variant in sigmoids(every_code(qi16(scale)))
        ),
    ),
    together("dynamic", *sigmoids(qi16(1e-4)[B, 3]), *sigmoids(qi8(0.1)[B, 3])),
    together("constant", *sigmoids(const(qi16(1e-4)[9])), *sigmoids(const(qi8(0.1)[9]))),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_activation(draw, element):
    x = every_code(any_quantized(draw, element))
    verify_run(together(element, *sigmoids(x), *linear_units(x, any_near(draw, x))))


def test_a_16_bit_sigmoid_needs_a_q15_result():
    assert_refused(Case("tfl.tanh", qi16(1e-3)[3], out=qi16(1e-4)), "output scale")
