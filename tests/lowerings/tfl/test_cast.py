import numpy as np
import pytest

import bridge
from tests.harness import (
    SPECIAL,
    B,
    Case,
    Graph,
    Tensor,
    bf16,
    boolean,
    c64,
    c128,
    const,
    f16,
    f32,
    f64,
    given,
    i4,
    i8,
    i16,
    i32,
    i64,
    qi8,
    u8,
    u16,
    u32,
    u64,
    verify,
)
from tests.harness.pairs import extremes, together

INTEGERS = [i8, u8, i16, u16, i32, u32, i64]
TYPES = [*INTEGERS, boolean, f16, bf16, f32, f64, c64]
# The last two round differently to float16 and bfloat16 if they go by way of float32.
REALS = [*SPECIAL, 127.5, -128.9, 255.5, 65520, 2.0**31, -(2.0**31), 3e9, 2.0**32, 2.0**63, 1e-6]
REALS += [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40]
COMPLEX = [complex(a, b) for a in (0, -1.5, 3e30, 1e-30, np.inf) for b in (0, 2, -4e30, 1e-30)]


def values(type):
    if type in INTEGERS:
        return np.append(extremes(type), np.array(2**30 + 2**22 + 1).astype(type.dtype))
    return {boolean: [False, True], c64: REALS + COMPLEX}.get(type, REALS)


def casts(x, id):
    return together(f"cast-{x}-{id}", *(("cast", (x,), {"out": t}) for t in TYPES), exact=True)


def round_trips(*types):
    graph = Graph()
    x = graph.input(given(REALS))
    middles = [graph.op("tfl.cast", x, out=type) for type in types]
    results = [graph.op("tfl.cast", y, out=out) for y in middles for out in (f32, i32)]
    return Case(graph.returns(*results), id=f"cast-through-{types[0]}", exact=True)


CASES = [
    *(casts(given(values(t), t), "input") for t in TYPES),
    *(casts(const(values(t), t), "constant") for t in (f16, f64, i64, c64)),
    round_trips(f16, bf16, i8, boolean),
    round_trips(i4, Tensor("int2"), Tensor("uint4")),
    Case("tfl.cast", const(i4[3, 5]), out=f32),
    Case("tfl.cast", given([-1.0, 256.0]), out=u8, id="Casts"),
    Case("tfl.cast", qi8(0.5, 3)[B, 4], out=f32, id="ignores-scale"),
    Case("tfl.cast", f32[B, 4], out=f64),
    Case("tfl.cast", f32[0, 2], out=i32),
    together(
        "bitcast",
        *(
            ("bitcast", (x,), {"out": out})
            for x, out in [
                (f32[B, 3], i32),
                (f32[()], u8),
                (i32[2, 3], u32),
                (u32[B], i16),
                (i8[B, 4], u32),
                (const(i16[4]), i64),
                (f64[3], u64),
                (i64[0], f16),
                (bf16[3], u16),
                (boolean[3, 2], i16),
                (u8[5].within(0, 1), boolean),
                (c64[3], f32),
                (f32[3, 2], c64),
                (c64[3], i64),
            ]
        ),
        exact=True,
        grad=False,
    ),
    together(
        "complex-parts",
        *(
            (op, (x,), {"out": out})
            for x, out in ((c64[B, 3], f32), (c128[()], f64), (given(COMPLEX, c64), f32))
            for op in ("real", "imag", "complex_abs")
        ),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def test_refuses_a_bitcast_that_does_not_fill_the_wider_type():
    with pytest.raises(bridge.UnsupportedModel, match="must have 4 elements"):
        bridge.load(Case("tfl.bitcast", i8[2, 8], out=i32).draft).lower()
