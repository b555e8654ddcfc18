import numpy as np
import pytest

import bridge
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
    qi32,
    qu8,
    u8,
    verify,
    verify_run,
)

NAN, INF = np.nan, np.inf
EXTREMES = ["reduce_max", "reduce_min"]
ARITHMETIC = ["sum", "mean", "reduce_prod"]
AXES = [([1], False), ([-1, 0], True), (2, True), ([0, 1, 2], False), ([1, -2], False), ([], False)]


def reductions(ops, x, variants=AXES, out=None, id="", **row):
    """One model with a result for each op and each (axes, keep_dims)."""
    graph = Graph()
    operand = graph.input(x)
    results = [
        graph.op(f"tfl.{op}", operand, const(axes, i32), out=out, keep_dims=keep)
        for op in ops
        for axes, keep in variants
    ]
    return Case(graph.returns(*results), id=f"{ops[0]}-{x}-{id}".rstrip("-"), **row)


def running_sums(x, axes):
    graph = Graph()
    operand = graph.input(x)
    results = [
        graph.op("tfl.cumsum", operand, axis, exclusive=exclusive, reverse=reverse)
        for axis in axes
        for exclusive in (False, True)
        for reverse in (False, True)
    ]
    return Case(graph.returns(*results), id=f"cumsum-{x}")


def sized_by(op):
    """Zeros whose length is a reduction of the input's shape."""
    graph = Graph()
    shape = graph.op("tfl.shape", f32[B, 3, 4], out=i32, out_type="INT32")
    size = graph.op(f"tfl.{op}", shape, [0], keep_dims=True)
    return Case(graph.returns(graph.op("tfl.fill", size, 0.0, out=f32)), id=f"{op}-of-shape")


CASES = [
    *map(sized_by, ["sum", "reduce_prod", *EXTREMES]),
    *(reductions(ARITHMETIC + EXTREMES, t[B, 3, 4]) for t in (f32, i32, i64)),
    reductions(ARITHMETIC + EXTREMES, f32[()], [([0], False), ([], True)]),
    reductions(ARITHMETIC + EXTREMES, f32[2, 0, 3], grad=False),
    reductions(ARITHMETIC + EXTREMES, i32[2, 0, 3]),
    reductions(["sum", "mean"], i32[2, 3, 4].within(2**30, 2**31 - 1), id="overflow"),
    reductions(["sum", "mean"], qi32(0.5)[2, 3, 4], out=qi32(2)),
    reductions(["sum", "mean", *EXTREMES], f32[2, B, 4]),
    *(reductions(["reduce_prod", *EXTREMES], t[2, 3, 4]) for t in (i8, u8, i16)),
    reductions(["reduce_any", "reduce_all", "sum", "reduce_prod", *EXTREMES], boolean[B, 2, 2]),
    reductions(["reduce_any", "reduce_all", *EXTREMES], boolean[2, 0, 2]),
    *(
        row
        for t, out in [
            (qi8(0.1, -9), qi8(0.23, 20)),
            (qu8(0.1, 140), qu8(0.07, 99)),
            (qi16(0.001), qi16(0.003)),
        ]
        for row in (
            reductions(["sum", "mean"], t[B, 5, 3], out=out),
            reductions(["sum", "mean"], t[2, 0, 3], out=out),
            reductions(EXTREMES, t[B, 5, 3]),
        )
    ),
    reductions(["reduce_prod"], qi8(0.01, 5)[2, 3, 2], out=qi8(0.008, -3)),
    reductions(["reduce_prod"], qi16(4e-5)[B, 3, 2], [([1, 2], True)], out=qi16(1e-5)),
    Case("tfl.mean", qi8(0.1, 3)[1, B, 7, 4], [1, 2], out=qi8(0.002), id="open-count"),
    Case("tfl.mean", qi8(1)[1, 5], given([1]), run_only=True, id="axes-as-input"),
    Case(
        "tfl.mean",
        given([[2, 0, 0, 0, 0], [3, 4, 0, 0, 0], [0, -2, 0, 0, 0], [6, 0, 0, 6, 0]], qi8(1)),
        [1],
        id="rounding-differs-by-op-and-kernel-set",
    ),
    Case("tfl.reduce_max", given([7, NAN, -2.5, 11, 0.25]), [0], id="nan"),
    *(
        reductions(
            ARITHMETIC + EXTREMES, given(x), [([0], False), ([1], True), ([0, 1], False)], id=id
        )
        for id, x in {
            "nan-first": [[NAN, 1, 2], [NAN, NAN, NAN], [NAN, -INF, INF]],
            "nan-later": [[1, NAN, 2], [-3, NAN, NAN]],
            "all-inf": [[INF, INF]],
            "all-minus-inf": [[-INF, -INF]],
        }.items()
    ),
    running_sums(f32[B, 40], [0, -1]),
    running_sums(i32[3, 1, 5].within(2**29, 2**31 - 1), [[0], 1, 2]),
    running_sums(i64[300], [0]),
    running_sums(f32[2, 0], [0, 1]),
    running_sums(given([1, INF, 2, NAN, 3]), [0]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("op", ["tfl.sum", "tfl.mean"])
def test_narrow_integers_need_a_scale(op):
    with pytest.raises(bridge.UnsupportedModel, match="needs a scale"):
        bridge.load(Case(op, u8[2, 3], [1]).draft).lower()


def test_quantized_product_of_nothing_is_one():
    case = Case("tfl.reduce_prod", qi8(0.25, 3)[2, 0], [1], oracle=lambda x: [np.int8([7, 7])])
    verify_run(case)


def any_axes(draw, shape):
    axes = draw.integers(-len(shape), len(shape), draw.integers(1, len(shape) + 1))
    count = np.prod([shape[axis] for axis in set(axes % len(shape))])
    return axes.tolist(), count, {"keep_dims": pick(draw, False, True)}


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_sum_mean_and_extreme(draw, element):
    shape = (*any_shape(draw, most=9), 40)
    graph, type = Graph(), any_quantized(draw, element)
    x, results = graph.input(type[shape]), []
    span = type.scales[0] * 2 ** (8 * type.dtype.itemsize)
    for op in "sum", "mean", *EXTREMES:
        axes, count, options = any_axes(draw, shape)
        reach = span * (count if op == "sum" else 1)
        out = type if op in EXTREMES else any_quantized(draw, element, (reach / 8, reach * 2))
        results.append(graph.op(f"tfl.{op}", x, axes, out=out, **options))
    verify_run(Case(graph.returns(*results)))


@pytest.mark.parametrize("element", ["int8", "int16"])
def test_any_quantized_product(draw, element):
    shape = any_shape(draw, most=4)
    axes, _, options = any_axes(draw, shape)
    x, out = any_quantized(draw, element, (1, 6)), any_quantized(draw, element, (0.1, 8))
    axes = [axis % len(shape) for axis in axes]
    verify_run(Case("tfl.reduce_prod", x[*shape, 50], axes, out=out, **options))
