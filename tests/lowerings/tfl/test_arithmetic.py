import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    any_quantized,
    c64,
    const,
    f16,
    f32,
    given,
    i8,
    i16,
    i32,
    i64,
    pick,
    qi8,
    qi16,
    qi32,
    qu8,
    u32,
    verify,
    verify_run,
)
from tests.harness.pairs import (
    ACTIVATIONS,
    activations,
    any_operands,
    broadcasts,
    crossed,
    extremes,
    specials,
    together,
)

THREE = ["add", "sub", "mul"]
TYPES = {f32: THREE, f16: ["add", "mul"], i16: ["add", "mul"], i32: THREE, i64: THREE, u32: ["mul"]}
FINE, COARSE = qi16(2**-15), qi16(2**-12)
TIES = [-32768, -32767, -20, -12, -5, -4, -3, 0, 3, 4, 5, 12, 20, 32767]
CLOSE = qi16(2**-15 * 1.0005)

CASES = [
    broadcasts([*THREE, "squared_difference"], f32),
    broadcasts([*THREE, "squared_difference"], i32),
    broadcasts([*THREE, "squared_difference"], qi8(0.05, -7), qi8(0.02, 9), out=qi8(0.1, 3)),
    broadcasts(THREE, qu8(0.05, 131), qu8(0.07, 9), out=qu8(0.2, 100)),
    broadcasts(THREE, qi16(1e-4), qi16(3e-4), out=qi16(5e-4)),
    broadcasts(["mul"], c64),
    *(activations(TYPES[t], *specials(t)) for t in (f32, f16)),
    *(activations(TYPES[t], *crossed(extremes(t), type=t)) for t in (i16, i32, i64, u32)),
    activations(THREE, qi8(0.05, -7)[300], qi8(0.02, 9)[300], out=qi8(0.07, 3)),
    Case("tfl.mul", given([2**31], i64), const([2], i64), id="64 bits"),
    Case("tfl.squared_difference", *specials(), id="keeps-infinities"),
    Case("tfl.squared_difference", *crossed(extremes(i32), type=i32), id="wraps"),
    together(
        "int32-ignores-scales",
        *((op, (qi32(0.5, 1)[4], qi32(3)[4]), {}) for op in [*THREE, "squared_difference"]),
    ),
    together(
        "powers-of-two",
        *(
            (op, (given(xs.values, a), given(ys.values, b)), {"out": COARSE, **options})
            for xs, ys in [crossed(TIES, type=i16)]
            for op in ("add", "sub")
            for a, b in ((FINE, COARSE), (COARSE, CLOSE), (COARSE, COARSE))
            for options in ({}, {"pot_scale_int16": False}, {"no_options": True})
        ),
    ),
    activations(["add", "sub"], FINE[99], COARSE[99], out=COARSE),
    Case("tfl.sub", COARSE[B, 50], FINE[50], id="powers-of-two"),
    Case("tfl.sub", qi8(1)[99], qi8(1)[99], out=qi8(1e-6), id="multiplier-above-one"),
    together(
        "mul-narrows",
        *(
            ("mul", pair, {"out": out, "fused_activation_function": activation})
            for pair in (crossed(TIES, type=qi16(0.3)), (FINE[2000], FINE[2000]))
            for out in (qi8(1 / 128, -3), qu8(0.1, 120))
            for activation in ("NONE", "RELU6")
        ),
    ),
    Case("tfl.add_n", f32[B, 3], f32[B, 3], f32[B, 3], f32[B, 3], exact=True),
    Case("tfl.add_n", i32[()], const(i32[()])),
    Case("tfl.add_n", given([np.inf, 1.0]), given([1.0, np.nan]), given([-1e38, 1.0]), id="clamps"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_arithmetic(draw, element):
    x, y = any_quantized(draw, element), any_quantized(draw, element, (0.01, 100))
    operands = any_operands(draw, x, y)
    a, b = (t.scales[0] * 256**t.dtype.itemsize for t in (x, y))
    spans = {"add": max(a, b), "sub": max(a, b), "mul": a * b / 2}
    spans |= {"squared_difference": max(a, b) ** 2} if element == "int8" else {}
    variants = []
    for op, span in spans.items():
        options = {"out": any_quantized(draw, element, (span / 8, span * 3))}
        if op in THREE:
            options["fused_activation_function"] = pick(draw, "NONE", "NONE", *ACTIVATIONS)
        if op in ("add", "sub"):
            options["pot_scale_int16"] = False
        variants.append((op, operands, options))
    verify_run(together("any", *variants))


def test_any_powers_of_two(draw):
    coarse = 2.0 ** draw.integers(-15, 0)
    x, y = (qi16(s)[5000] for s in draw.permutation([coarse, coarse / 2 ** draw.integers(16)]))
    options = {"out": qi16(coarse), "fused_activation_function": pick(draw, *ACTIVATIONS)}
    verify_run(together("any", ("add", (x, y), options), ("sub", (x, y), options)))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("tfl.mul", i8[2], i8[2]), "need a scale"),
        (Case("tfl.mul", c64[2], c64[2], fused_activation_function="RELU"), "complex"),
        (Case("tfl.add", qi16(0.1, 3)[2], qi16(0.1)[2]), "zero point must be 0"),
        (Case("tfl.add", qi8(0.1)[2], qu8(0.1)[2]), "quantized as uint8"),
        (Case("tfl.add", qi8(1)[2], qi8(1)[2], out=qi8(1e-7)), "too fine"),
        (Case("tfl.add", qi16(1)[2], qi16(2**-16)[2]), "within 2"),
    ],
    ids=str,
)
def test_refuses(case, reason):
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(case.draft).lower()
