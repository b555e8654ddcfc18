import numpy as np
import pytest

import bridge
from tests.harness import (
    SPECIAL,
    B,
    Case,
    any_quantized,
    bf16,
    boolean,
    c64,
    const,
    f16,
    f32,
    f64,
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
    u8,
    u32,
    verify,
    verify_run,
)
from tests.harness.pairs import any_operands, broadcasts, crossed, extremes, specials, together

ORDERS = ["less", "less_equal", "greater", "greater_equal"]
SIX = ["equal", "not_equal", *ORDERS]
CODES = [-128, -100, -2, -1, 0, 1, 2, 3, 127]
EDGES = [-1e20, -1.0, 0.0, 0.5, 0.5, 2.0**24 + 4]


def compared(id, *pairs, ops=SIX):
    return together(id, *((op, pair, {"out": boolean}) for pair in pairs for op in ops))


def selects(id, op, *triples):
    return together(id, *((op, triple, {"out": triple[1].type}) for triple in triples))


CASES = [
    broadcasts(["equal", "less"], i32.within(-1, 1), out=boolean),
    broadcasts(["not_equal", "greater"], qi8(0.05, 3), qi8(0.02, -9), out=boolean),
    compared("floats", specials(), specials(f16)),
    compared("bfloat16", specials(bf16), ops=["less", "greater"]),
    compared("integers", *(crossed(extremes(t), type=t) for t in (i32, i64, qi32(0.5)))),
    compared("int16", crossed(extremes(i16), type=i16), ops=["equal", *ORDERS]),
    compared("bools", crossed([False, True], type=boolean), ops=SIX[:2]),
    compared("same-type", crossed(CODES, type=qi8(0.3, 2)), (qu8(0.1, 7)[50], qu8(0.1, 7)[50])),
    compared("finer-than-256ths", crossed(CODES, type=qi8(0.001)), crossed(CODES, type=qi16(1e-4))),
    compared("scale-above-one", *(crossed(CODES, type=qi8(s, 1)) for s in (1.5, 2, 300))),
    Case(
        "tfl.not_equal", *crossed([-5, 0, 5], type=i16), out=boolean, oracle=lambda x, y: [x != y]
    ),
    Case("tfl.less", *crossed(CODES, type=qi8(1)), out=boolean, oracle=lambda x, y: [x < y]),
    broadcasts(["logical_and", "logical_or"], boolean),
    Case("tfl.logical_not", boolean[B, 5]),
    *(
        selects(
            f"{op}-types",
            op,
            *(
                (boolean[9], t[9], t[9])
                for t in (f32, f16, bf16, i8, u8, i16, i32, u32, i64, boolean, c64, qi8(0.5, 3))
            ),
        )
        for op in ("select", "select_v2")
    ),
    selects(
        "select-shapes",
        "select",
        (boolean[3], f32[3, 2, 3], f32[3, 2, 3]),
        (boolean[()], f32[2, 3], const(f32[2, 3])),
        (boolean[B], f32[B, 2], f32[B, 2]),
        (boolean[0], f32[0, 2], f32[0, 2]),
    ),
    selects(
        "select_v2-shapes",
        "select_v2",
        (boolean[3], f32[3, 2, 3], f32[()]),
        (boolean[2, 1, 1, 2, 1, 1], f32[4], const(f32[3, 1])),
        (const(boolean[5]), f32[B, 1], f32[5]),
        (boolean[0, 1], f32[2], f32[()]),
        (boolean[14], given(SPECIAL), given(SPECIAL[::-1])),
    ),
    Case("tfl.select_v2", boolean[1], f32[1, 1], f32[()], out=f32[1, 1, 1], id="declared-shape"),
    together(
        "bucketize",
        *(
            ("bucketize", (x,), {"out": i32, "boundaries": boundaries})
            for x in (
                given(SPECIAL),
                given([0.5 - 1e-12, 0.5, np.nan], f64),
                given([-1, 0, 1, 2**24 + 1, 2**24 + 3]),
                i64[B, 9].within(-9, 9),
                f32[()],
            )
            for boundaries in (EDGES, [0.0], [k / 4 for k in range(-40, 40)])
        ),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_comparison(draw, element):
    x, y = (any_quantized(draw, element, (0.1, 150)) for _ in range(2))
    verify_run(compared("any", any_operands(draw, x, pick(draw, x, y, y))))


def test_refuses_unsorted_boundaries():
    case = Case("tfl.bucketize", f32[2], out=i32, boundaries=[1.0, 0.0])
    with pytest.raises(bridge.UnsupportedModel, match="sorted"):
        bridge.load(case.draft).lower()
