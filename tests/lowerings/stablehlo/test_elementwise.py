import itertools

import numpy as np
import pytest

from tests.harness import (
    SPECIAL,
    B,
    Case,
    Graph,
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
    qi8,
    u8,
    u16,
    u32,
    u64,
    verify,
)
from tests.harness.stablehlo import specified

INTEGERS = i8, i16, i32, i64, u8, u16, u32, u64
LEFT, RIGHT = np.float32([*itertools.product(SPECIAL, SPECIAL)]).T
DIRECTIONS = "EQ", "NE", "GE", "GT", "LE", "LT"


def each(ops, operands, **attributes):
    """One graph with every op on every group of operands."""
    graph = Graph(f"{ops.replace(' ', '-')}-{operands[0][0]}")
    groups = [[graph.input(x) for x in group] for group in operands]
    results = [
        graph.op(f"stablehlo.{op}", *xs, **attributes) for op in ops.split() for xs in groups
    ]
    return graph.returns(*results)


def twice(*types, shape=(2, 5)):
    return [(type[shape], type[shape]) for type in types]


def comparisons(name, x, y, **attributes):
    graph = Graph(name)
    x, y = graph.input(x), graph.input(y)
    return graph.returns(
        *(
            graph.op("stablehlo.compare", x, y, out=boolean, comparison_direction=way, **attributes)
            for way in DIRECTIONS
        )
    )


def conversions(x, *types):
    graph = Graph(f"convert-{x}")
    x = graph.input(x)
    return graph.returns(*(graph.op("stablehlo.convert", x, out=type) for type in types))


def total_order():
    """IEEE 754 lists these in rising order. The interpreter lacks this comparison."""
    values = np.float32([np.copysign(np.nan, -1), -np.inf, -1, -0.0, 0, 1, np.inf, np.nan])
    i, j = np.indices((8, 8))
    graph = comparisons(
        "total-order", given(values[i]), given(values[j]), compare_type="FLOAT_TOTAL_ORDER"
    )
    return Case(graph, oracle=lambda *_: [i == j, i != j, i >= j, i > j, i <= j, i < j])


KERNELS = "add multiply maximum minimum"
SMOOTH = "cosine exponential logistic negate tanh"
POSITIVE = f32[2, 5].within(0.2, 3)
CASES = [
    Case(each(KERNELS, twice(f32, shape=(B, 3)))),
    Case(each(KERNELS, twice(f16, f64, boolean, qi8(0.1, 3), *INTEGERS)), exact=True),
    Case(each(KERNELS, twice(i32, shape=()) + twice(f32, shape=(0, 2)))),
    Case(each("add maximum minimum", [(given(LEFT), given(RIGHT))]), exact=True),
    Case(each("and", twice(boolean, *INTEGERS)), oracle="optimized"),
    Case(
        each("shift_left", [(t[32], given(np.arange(32), t)) for t in (i8, i16, i32)]),
        oracle="optimized",
    ),
    specified(each("shift_left", [(t[70], given(np.arange(70), t)) for t in (i64, u8, u32)])),
    specified(each("or", twice(boolean, *INTEGERS))),
    specified(each("subtract divide remainder power", [(POSITIVE, POSITIVE)])),
    specified(each("subtract divide remainder", [(given(LEFT), given(RIGHT))]), grad=False),
    specified(each("subtract divide remainder", [(t[9], t[9].within(1, 9)) for t in INTEGERS])),
    specified(each("divide remainder", [(i32[9], i32[9].within(-9, -1))])),
    specified(each("add subtract multiply divide", twice(c64, bf16))),
    specified("stablehlo.divide", f32[64], const(np.full(64, 0.3, np.float32)), exact=True),
    specified(
        each(
            "power",
            [
                (given([*range(-3, 4)] * 6, t), given(np.repeat([-3, -2, 0, 1, 5, 100], 7), t))
                for t in (i8, i32, i64)
            ],
        )
    ),
    specified(each(f"{SMOOTH} abs floor cbrt", [(f32[B, 5],), (f64[3],)])),
    specified(each(f"{SMOOTH} abs floor cbrt log rsqrt", [(given(SPECIAL),)])),
    specified(each("log rsqrt", [(POSITIVE,), (c64[4],)])),
    specified(each(SMOOTH, [(f16[4],), (c64[4],)])),
    specified(each("abs negate", [(given([-128, -1, 0, 127], i8),), (i64[4],)])),
    specified("stablehlo.abs", c64[4], out=f32),
    specified("stablehlo.clamp", f32[()], f32[3, 4], f32[3, 4], out=f32[3, 4]),
    specified(each("clamp", [(t[8], t[8], t[8]) for t in (i32, u8, boolean)])),
    specified("stablehlo.select", boolean[B, 4], f32[B, 4], f32[B, 4], out=f32),
    specified("stablehlo.select", boolean[()], i64[4], i64[4], out=i64[4]),
    specified(comparisons("floats", given(LEFT), given(RIGHT), compare_type="FLOAT")),
    specified(comparisons("signed", i8[30].within(-2, 2), i8[30].within(-2, 2))),
    specified(comparisons("unsigned", u8[30], u8[30], compare_type="UNSIGNED")),
    specified(comparisons("booleans", boolean[9], boolean[9])),
    total_order(),
    specified(conversions(f32[9].within(-100, 100), f16, bf16, f64, i8, i64, boolean, c64)),
    specified(conversions(i32[9].within(0, 100), f32, u8, i64, boolean)),
    specified(conversions(boolean[9], f32, i32)),
    specified(conversions(c64[9], f32)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_oracle(case):
    verify(case)
