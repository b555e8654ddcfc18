import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    Graph,
    any_shape,
    boolean,
    const,
    f32,
    f64,
    given,
    i8,
    i16,
    i32,
    i64,
    pick,
    qi8,
    u8,
    verify,
    verify_run,
)
from tests.harness.stablehlo import region, specified


def arg_max():
    graph = Graph("arg_max")
    a, i, b, j = (graph.input(type[()]) for type in (f32, i32, f32, i32))
    first = graph.op("stablehlo.compare", a, b, out=boolean, comparison_direction="GE")
    return graph.returns(
        graph.op("stablehlo.select", first, a, b, out=f32),
        graph.op("stablehlo.select", first, i, j, out=i32),
    )


def saturating_sum():
    graph = Graph("saturating_sum")
    total = graph.op("stablehlo.add", i32[()], i32[()])
    return graph.returns(graph.op("stablehlo.minimum", total, const(2000)))


def reduce(op, x, initial, out, dimensions, **options):
    body = op if isinstance(op, Graph) else region(f"stablehlo.{op}", out.type)
    return specified(
        "stablehlo.reduce",
        x,
        initial,
        out=out,
        dimensions=dimensions,
        body_subgraph_index=body,
        id=body.name if body is op else op,
        **options,
    )


def widening_sum():
    """The interpreter aborts on a body that is wider than the input."""
    case = reduce("add", i8[3, 40], const(0, i8), i32[3], [1])
    case.oracle = lambda x: [x.sum(1, np.int32)]
    return case


def windowed(op, x, initial, sizes, **options):
    ones = [1] * len(sizes)
    defaults = {"window_strides": ones, "base_dilations": ones, "window_dilations": ones}
    return Case(
        "stablehlo.reduce_window",
        x,
        initial,
        window_dimensions=sizes,
        body_subgraph_index=region(op, x.type),
        id=op,
        **defaults | {"padding": [0, 0] * len(sizes)} | options,
    )


def named(function, x, initial, sizes, strides=(1, 1), dilations=(1, 1)):
    window = (const(values, i64) for values in (sizes, strides, dilations))
    return Case("tfl.reduce_window", x, initial, *window, reduce_function=function, id=function)


PAIRS = f32[3, 6], i32[3, 6], const(-np.inf), const(0)
CASES = [
    reduce("add", f32[B, 3, 4], const(0.0), f32[B, 3], [2]),
    widening_sum(),
    reduce("add", f32[3, 0], f32[()], f32[3], [1]),
    reduce("multiply", f32[2, 3, 2], f32[()], f32[3], [2, 0]),
    reduce("maximum", f32[3, 4], const(-np.inf), f32[()], [0, 1]),
    reduce("maximum", given([[1, np.nan, 2], [1, 3, 2]]), const(0.0), f32[2], [1]),
    reduce("minimum", u8[3, 4], u8[()], u8[3, 4], []),
    reduce("and", u8[9, 2], const(255, u8), u8[9], [1]),
    reduce("or", boolean[9, 2], const(False), boolean[9], [1]),
    reduce("add", boolean[9, 2], boolean[()], boolean[9], [1]),
    reduce(saturating_sum(), i32[9, 4].within(0, 1000), const(0), i32[9], [1]),
    specified(
        "stablehlo.reduce",
        *PAIRS,
        out=[f32[3], i32[3]],
        dimensions=[1],
        body_subgraph_index=arg_max(),
    ),
    specified(
        "stablehlo.reduce_window",
        *PAIRS,
        out=[f32[2, 3], i32[2, 3]],
        window_dimensions=[2, 3],
        window_strides=[1, 2],
        padding=[0, 0, 1, 0],
        body_subgraph_index=arg_max(),
        grad=False,
    ),
    windowed(
        "stablehlo.maximum",
        f32[B, 5, 5, 2],
        const(-np.inf),
        [1, 3, 3, 1],
        window_strides=[1, 2, 2, 1],
        padding=[0, 0, 1, 1, 1, 1, 0, 0],
    ),
    windowed("stablehlo.add", f32[2, 40], const(0.0), [1, 40], padding=[0, 0, 39, 0]),
    windowed(
        "stablehlo.add",
        f32[4, 5],
        f32[()],
        [2, 2],
        base_dilations=[2, 1],
        window_dilations=[1, 2],
        padding=[1, -1, -1, 2],
    ),
    windowed("stablehlo.multiply", f64[4, 5], f64[()], [2, 2]),
    windowed("stablehlo.minimum", qi8(0.1, 3)[8, 8], qi8(0.1, 3)[()], [6, 6], padding=[1, 1, 0, 0]),
    windowed("tfl.add", i32[2, 3], const(5), [3, 1]),
    windowed("tfl.logical_or", boolean[4, 5], const(False), [1, 2]),
    windowed("stablehlo.and", i8[9].within(0, 3), const(2, i8), [2], oracle="optimized"),
    named("ADD", f32[B, 7], f32[()], [1, 3], [1, 2]),
    named("MUL", i32[4, 7], const(3), [2, 2], dilations=[1, 3]),
    named("MAXIMUM", u8[9, 9], const(100, u8), [6, 6]),
    named("MINIMUM", i64[4, 7], i64[()], [2, 2]),
    named("ALL", boolean[4, 7], const(True), [1, 2]),
    named("ANY", i16[4, 7].within(-1, 0), const(0, i16), [2, 1]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_oracle(case):
    verify(case)


def test_any_window_matches_litert(draw):
    shape = [n + 2 for n in any_shape(draw)]
    type = pick(draw, i8, i32, qi8(0.1, 3), u8)
    sizes, strides, base, dilations = draw.integers(
        1, [[4], [3], [3], [3]], (4, len(shape))
    ).tolist()
    op = f"stablehlo.{pick(draw, 'add', 'multiply', 'maximum', 'minimum')}"
    padding = draw.integers(-1, 3, 2 * len(shape)).tolist()
    verify_run(
        windowed(
            op,
            type[shape],
            type[()],
            sizes,
            window_strides=strides,
            base_dilations=base,
            window_dilations=dilations,
            padding=padding,
        )
    )


def test_a_region_that_can_fail_is_refused():
    body = Graph("lookup")
    _, index = body.input(i32[()]), body.input(i32[()])
    ids = body.op("stablehlo.reshape", index, out=i32[1])
    body.returns(body.op("tfl.embedding_lookup", ids, [[1], [2]]))
    with pytest.raises(bridge.UnsupportedModel, match="can fail on data"):
        bridge.load(reduce(body, i32[4], const(0), i32[()], [0]).draft).lower()
