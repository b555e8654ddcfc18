import numpy as np
import pytest

from tests.harness import (
    B,
    Case,
    Graph,
    any_quantized,
    any_shape,
    boolean,
    const,
    f32,
    given,
    i8,
    i16,
    i32,
    i64,
    pick,
    qi8,
    qi16,
    qu8,
    u8,
    u32,
    verify,
    verify_run,
)

NAN, INF = np.nan, np.inf
ODD = np.float32(
    [
        [1, NAN, 3, NAN, 2, -1, 3, -1],
        [NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN],
        [NAN, NAN, -INF, -INF, -INF, -INF, NAN, NAN],
        [-0.0, 0.0, -0.0, 0.0, 0.0, -0.0, 0.0, 0.0],
        [NAN, INF, INF, 0, -INF, -NAN, -INF, 1e-30],
    ]
)


def positions(x, axes, id=""):
    graph = Graph()
    operand = graph.input(x)
    results = [
        graph.op(op, operand, const(axis, t), out=t, output_type=t.element.upper())
        for axis in axes
        for op, t in (("tfl.arg_max", i32), ("tfl.arg_min", i64))
    ]
    return Case(graph.returns(*results), id=f"arg-{x}-{id}".rstrip("-"))


def top(x, k, index=i32, **row):
    return Case("tfl.topk_v2", x, k, out=[x.type, index], **row)


def unique(x, index=i32, **row):
    return Case("tfl.unique", x, out=[x.type, index], idx_out_type=index.element.upper(), **row)


CASES = [
    *(
        positions(t[B, 70, 5], [0, [1], -1])
        for t in (f32, i32.within(-3, 3), qi8(0.1, 3), qu8(0.1, 3), boolean)
    ),
    positions(i8[300], [0]),
    positions(u8[1, 1], [0, 1]),
    positions(f32[0, 3], [1]),
    positions(given(ODD), [0, 1], "nan"),
    positions(given(np.tile(ODD[:, None], (40, 6))), [1, 2], "nan"),
    Case("tfl.arg_max", f32[2, 3], given(1), out=i32, output_type="INT32", run_only=True),
    top(f32[B, 3, 50], 7),
    top(f32[6], const([6], i16), i16),
    top(f32[2, 5], 0, id="none"),
    top(f32[2, 5], -1, id="negative"),
    top(f32[0, 5], 2),
    top(f32[2, 5], given(2), run_only=True, id="k-as-input"),
    top(given(ODD), 8, id="nan"),
    top(given(np.tile(ODD, 30)), 100, id="nan"),
    *(top(t[2, 200].within(0, 20), 30, id="ties") for t in (qi8(1), qu8(1), qi16(1), i32)),
    top(i64[3, 9].within(2**60, 2**60 + 5), 4),
    Case("tfl.where", boolean[B, 3, 4], out=i64),
    Case("tfl.where", boolean[3, B], out=i64),
    Case("tfl.where", boolean[2, 0], out=i64),
    Case("tfl.where", const(boolean[5, 2]), out=i64),
    Case("tfl.where", given([False, False]), out=i64, id="none"),
    Case("tfl.where", given([True, True]), out=i64, id="all"),
    Case("tfl.where", given(ODD), out=i64),
    *(Case("tfl.where", t[40].within(0, 2), out=i64) for t in (qi8(1, 1), u8, i32, u32, i64)),
    *(unique(t[60].within(0, 30)) for t in (qi8(0.5), u8, i16, i32)),
    unique(i64[50].within(2**40, 2**40 + 20), i64),
    unique(given([2, -0.0, INF, 0.0, 2, -INF, 0.5, INF])),
    unique(given([4, 4, 4])),
    unique(f32[B]),
    unique(i32[0]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8"])
def test_any_quantized_position(draw, element):
    shape = (*any_shape(draw), pick(draw, 2, 21, 33, 1000))
    verify_run(positions(any_quantized(draw, element)[shape], range(-1, len(shape) - 1)))


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_top(draw, element):
    n = pick(draw, 1, 9, 100, 1000)
    x = any_quantized(draw, element)[*any_shape(draw, draw.integers(3)), n]
    verify_run(top(x, int(draw.integers(1, n + 1))))
