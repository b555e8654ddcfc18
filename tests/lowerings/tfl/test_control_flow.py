import numpy as np
import pytest

import bridge
from tests.harness import B, Case, Graph, boolean, build, const, f32, given, i32, qi8, verify

SCALAR = i32[()]


def region(name, types, body):
    graph = Graph(name)
    return graph.returns(*body(graph, *map(graph.input, types)))


def loop(name, x, limit, step, carried=None):
    """for (i = 0; i < limit; i++) x = step(graph, i, x)"""
    types = [SCALAR, SCALAR, carried or x]
    cond = region("cond", types, lambda g, i, n, x: [g.op("tfl.less", i, n, out=boolean[()])])
    body = region(
        "body", types, lambda g, i, n, x: [g.op("tfl.add", i, 1, out=SCALAR), n, step(g, i, x)]
    )
    main = Graph(name)
    out = [SCALAR, SCALAR, x.type]
    results = main.op(
        "tfl.while", 0, limit, x, out=out, cond_subgraph_index=cond, body_subgraph_index=body
    )
    return main.returns(results[0], results[2])


def damp(g, i, x):
    return g.op("tfl.add", g.op("tfl.mul", x, 0.5), 1.0)


def grow(g, i, x):
    return g.op("tfl.concatenation", x, [1.5], axis=0)


def look_up(g, i, x):
    return g.op("tfl.add", x, g.op("tfl.gather", [1.0, 2.0, 3.0], i))


def write_row(g, i, xs, following=1):
    """xs[i] = [i, i], as the converter writes it."""
    item = g.op("tfl.fill", [1, 2], g.op("tfl.cast", i, out=f32), out=f32[1, 2])
    size = g.op("tfl.concatenation", g.op("tfl.reshape", i, [1]), [-1])
    begin = g.op("tfl.reshape", g.op("tfl.add", i, following), [1])
    head = g.op("tfl.slice", xs, [0, 0], size, out=f32[B, B])
    tail = g.op("tfl.slice", xs, g.op("tfl.concatenation", begin, [0]), [-1, -1], out=f32[B, B])
    return g.op("tfl.concatenation", head, item, tail, out=f32[B, 2])


def add_part_of_row(g, i, x):
    """x + table[i, 1:3]"""
    begin, end = (
        g.op("tfl.pack", row, column, values_count=2)
        for row, column in ((i, 1), (g.op("tfl.add", i, 1), 3))
    )
    part = g.op("tfl.strided_slice", const(f32[200, 4]), begin, end, [1, 1], shrink_axis_mask=1)
    return g.op("tfl.add", x, part)


def once_for_each_row():
    g = Graph("once-for-each-row")
    x = g.input(f32[B, 2])
    rows = g.op("tfl.gather", g.op("tfl.shape", x, out=i32, out_type="INT32"), 0)
    regions = loop("", f32[B, 2], SCALAR, write_row).operators[0][-1]
    return g.returns(g.op("tfl.while", 0, rows, x, out=[SCALAR, SCALAR, f32], **regions)[2])


def nested(g, i, x):
    inner = loop("inner", f32[3], SCALAR, damp).operators[0][-1]
    return g.op("tfl.while", 0, i, x, out=[SCALAR, SCALAR, f32[3]], **inner)[2]


def choose(condition, x, then, otherwise, **options):
    return Case(
        "tfl.if",
        condition,
        x,
        out=x.type,
        then_subgraph_index=region("then", [x], lambda g, x: [then(g, None, x)]),
        else_subgraph_index=region("else", [x], lambda g, x: [otherwise(g, None, x)]),
        **options,
    )


def double(g, i, x):
    return g.op("tfl.add", x, x)


def switch(index):
    steps = damp, double, lambda g, i, x: g.op("tfl.mul", x, x)
    branches = [region("branch", [f32[3]], lambda g, x, s=s: [s(g, None, x)]) for s in steps]
    return Case(
        "stablehlo.case",
        index,
        f32[3],
        out=f32,
        branch_subgraph_indices=branches,
        oracle=lambda k, x: [[x * 0.5 + 1, x + x, x * x][k if k in (0, 1) else 2]],
    )


CASES = [
    Case(loop("counted", f32[3], 5, damp)),
    Case(loop("no-trips", f32[3], 0, damp)),
    Case(loop("dynamic-batch", f32[B, 3], 4, damp)),
    Case(loop("limit-is-an-input", f32[3], SCALAR.within(0, 9), damp), grad=False),
    Case(loop("quantized", qi8(0.1, 3)[4], 2, double)),
    Case(loop("nested", f32[3], 4, nested), grad=False),
    Case(loop("grows-a-known-number-of-times", f32[2], 3, grow)),
    Case(loop("grows-as-an-input-says", f32[2], SCALAR.within(0, 6), grow), run_only=True),
    Case(loop("fills-a-list", f32[200, 2], 190, write_row)),
    Case(loop("inserts-into-a-list", f32[4, 2], 3, lambda *a: write_row(*a, following=0))),
    Case(loop("slices-rows", f32[2], 190, add_part_of_row)),
    Case(once_for_each_row()),
    Case(loop("indexes", f32[2], 3, look_up)),
    Case(loop("fault-ends-it", f32[2], given(2**31 - 1), look_up), fails="tfl.gather"),
    choose(boolean[()], f32[3], damp, double),
    choose(const([True]), f32[3], damp, grow, id="known"),
    choose(boolean[1], f32[3], double, grow, id="shapes-differ", run_only=True),
    switch(SCALAR.within(0, 2)),
    switch(given(-1)),
    switch(SCALAR.within(3, 9)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def test_a_long_loop_is_not_unrolled():
    short, long = (bridge.load(build(loop("main", f32[3], n, damp))).lower() for n in (10, 9999))
    assert "stablehlo.while" in long
    assert short.count("\n") == long.count("\n")


def test_map_does_not_enter_a_branch_that_a_sample_does_not_take():
    """The loop counts down to zero, so it would never end on a negative number."""
    cond = region("cond", [f32[()]], lambda g, x: [g.op("tfl.not_equal", x, 0.0, out=boolean)])
    body = region("body", [f32[()]], lambda g, x: [g.op("tfl.add", x, -1.0)])
    regions = {"cond_subgraph_index": cond, "body_subgraph_index": body}
    case = choose(boolean[()], f32[()], lambda g, i, x: g.op("tfl.while", x, **regions), double)
    xs = np.float32([3, -1, 5])
    (got,) = bridge.load(case.draft).map({"x0": xs > 0, "x1": xs}).values()
    assert got.tolist() == [0, -2, 0]
