import numpy as np
import pytest

import bridge
from tests.harness import (
    SPECIAL,
    B,
    Case,
    Graph,
    any_quantized,
    const,
    every_code,
    f16,
    f32,
    f64,
    given,
    i8,
    i16,
    i32,
    i64,
    qi8,
    qi16,
    verify,
    verify_run,
)
from tests.lowerings.tfl.unary_rows import any_near, each, in_bfloat16, together

EXACT = "abs neg sign square floor ceil round"
ANYWHERE = f"{EXACT} exp sin cos"
POSITIVE = "sqrt rsqrt log"
TIES = [-3.5, -2.5, -0.5, -0.49999997, 0.49999997, 0.5, 1.5, 2.5, 8388607.5, 8388609.0, 3e9]


def from_zero(type):
    return given(np.arange(type.zero_points[0], np.iinfo(type.dtype).max + 1), type)


def extremes(type):
    info = np.iinfo(type.dtype)
    return given(np.array([info.min, info.min + 1, -7, -1, 0, 1, info.max]), type)


def reshaped_to_its_own_shape():
    graph = Graph()
    x = graph.input(f32[B, 3])
    shape = graph.op("tfl.shape", x, out=i32, out_type="INT32")
    y = graph.op("tfl.reshape", x, graph.op("tfl.neg", graph.op("tfl.neg", shape)))
    return Case(graph.returns(y), id="neg-of-dimensions")


CASES = [
    reshaped_to_its_own_shape(),
    each("float", ANYWHERE, f32[B, 3, 5].within(-6, 6)),
    each("positive", POSITIVE, f32[B, 40].within(0.2, 90)),
    each("exact", EXACT.replace("square", ""), given(TIES + SPECIAL), exact=True),
    each("special", f"square exp sin cos {POSITIVE}", given(SPECIAL)),
    each("wide-angles", "sin cos", f32[200].within(-1e5, 1e5)),
    each("scalar", f"{ANYWHERE} {POSITIVE}", f32[()].within(1, 2)),
    each("empty", f"{ANYWHERE} {POSITIVE}", f32[2, 0]),
    each("constant", f"{ANYWHERE} {POSITIVE}", const(f32[4].within(1, 2))),
    each("float16", "neg sin cos floor round", f16[99].within(-9, 9)),
    each("float64", "sign", given(SPECIAL, f64)),
    in_bfloat16("neg floor round", f32[99].within(-9, 9)),
    together(
        "integers",
        *(("abs", [extremes(t)], {}) for t in (i16, i32)),
        *(("neg", [extremes(t)], {}) for t in (i8, i16, i32, i64)),
        ("sign", [extremes(i32)], {}),
    ),
    Case("tfl.neg", every_code(qi8(0.1, 9)), out=qi8(0.3, -20)),
    Case("tfl.neg", every_code(qi16(0.1)), out=qi16(0.3)),
    Case("tfl.abs", every_code(qi8(0.1, 9)), id="same-scale"),
    Case("tfl.abs", every_code(qi16(0.1)), out=qi16(0.13)),
    Case("tfl.exp", every_code(qi8(0.02, 9)), out=qi8(0.04, -128)),
    Case("tfl.exp", every_code(qi8(1, 0)), out=qi8(0.04, -128), id="overflow"),
    Case("tfl.exp", every_code(qi16(1e-4)), out=qi16(1e-3)),
    Case("tfl.exp", every_code(qi16(1e-2)), out=qi16(1e-3), id="overflow"),
    Case("tfl.log", every_code(qi8(0.1, -100)), out=qi8(0.03, -20)),
    Case("tfl.log", every_code(qi16(1e-3)), out=qi16(2e-4)),
    Case("tfl.log", qi16(1e-3)[B, 3], out=qi16(2e-4)),
    Case("tfl.sqrt", from_zero(qi8(0.1, -128)), out=qi8(0.02, -128)),
    Case("tfl.sqrt", from_zero(qi16(1e-3)), out=qi16(2e-4)),
    Case("tfl.sqrt", from_zero(qi8(1e6)), out=qi8(1e-9, 3), id="overflow"),
    Case("tfl.rsqrt", from_zero(qi8(0.1, -128)), out=qi8(0.01, -128)),
    Case("tfl.rsqrt", from_zero(qi16(1e-3)), out=qi16(2e-4)),
    *(
        Case(op, given([9, -1], type), fails="is negative")
        for op in ("tfl.sqrt", "tfl.rsqrt")
        for type in (qi8(0.1), qi16(0.1))
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "int16"])
def test_any_quantized_function(draw, element):
    x = any_quantized(draw, element)
    case = together(
        element,
        ("abs", [every_code(x)], {"out": any_near(draw, x)}),
        ("neg", [every_code(x)], {"out": any_near(draw, x)}),
        ("exp", [every_code(x)], {"out": any_quantized(draw, element, (1, 500))}),
        ("log", [every_code(x)], {"out": any_quantized(draw, element)}),
        ("sqrt", [from_zero(x)], {"out": any_quantized(draw, element)}),
        ("rsqrt", [from_zero(x)], {"out": any_quantized(draw, element)}),
    )
    verify_run(case)


def test_zeros_have_the_signs_that_litert_gives():
    case = each("zeros", EXACT, given([0.0, -0.0, -0.25, -0.5, 0.25]))
    recording = case.record()
    model = bridge.load(recording.model)
    inputs = {spec.name: x for spec, x in zip(model.inputs, recording.inputs[0], strict=True)}
    got = list(model.run(inputs).values())
    np.testing.assert_array_equal(np.signbit(got), np.signbit(recording.outputs[0]))


def test_integers_without_a_scale_are_refused():
    with pytest.raises(bridge.UnsupportedModel, match="no scale"):
        bridge.load(Case("tfl.exp", i8[3]).draft).lower()
