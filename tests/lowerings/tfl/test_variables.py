import jax
import numpy as np
import pytest

import bridge
from tests.harness import Case, Graph, boolean, build, const, f32, i32, qi8, resource, verify


def handle(g, name="total"):
    return g.op("tfl.var_handle", out=resource, shared_name=name)


def initialize(g, value):
    init = Graph("init")
    init.op("tfl.assign_variable", handle(init), value, out=[])
    g.op("tfl.call_once", out=[], init_subgraph_index=init)


def add_to(g, ref, x, type):
    old = g.op("tfl.read_variable", ref, out=type)
    new = g.op("tfl.add", old, x, out=type)
    g.op("tfl.assign_variable", ref, new, out=[])
    return old, new


def accumulator(type):
    g = Graph(f"accumulator-{type}")
    initialize(g, const(type))
    return g.returns(*add_to(g, handle(g), g.input(type), type))


def never_assigned():
    g = Graph("never-assigned")
    initialize(g, const(f32[3]))
    return g.returns(g.op("tfl.mul", f32[3], g.op("tfl.read_variable", handle(g), out=f32[3])))


def assigned_first():
    g = Graph("assigned-first")
    g.op("tfl.assign_variable", handle(g), f32[3], out=[])
    return g.returns(g.op("tfl.read_variable", handle(g), out=f32[3]))


def read_first():
    g = Graph("read-first")
    return g.returns(add_to(g, handle(g), g.input(f32[3]), f32[3])[1])


def numbered():
    g = Graph("numbered")
    g.op("tfl.assign_variable", [7], f32[3], out=[])
    return g.returns(g.op("tfl.read_variable", [7], out=f32[3]))


def in_a_loop():
    types = [i32[()], resource, f32[3]]
    cond, body, g = Graph("cond"), Graph("body"), Graph("in-a-loop")
    i, *_ = map(cond.input, types)
    cond.returns(cond.op("tfl.less", i, 3, out=boolean[()]))
    i, ref, x = map(body.input, types)
    add_to(body, ref, x, f32[3])
    body.returns(body.op("tfl.add", i, 1), ref, x)
    initialize(g, const(f32[3]))
    regions = {"cond_subgraph_index": cond, "body_subgraph_index": body}
    g.op("tfl.while", 0, handle(g), f32[3], out=types, **regions)
    return g.returns(g.op("tfl.read_variable", handle(g), out=f32[3]))


def in_a_branch():
    then, otherwise, g = Graph("then"), Graph("else"), Graph("in-a-branch")
    then.returns(add_to(then, handle(then), then.input(f32[3]), f32[3])[1])
    otherwise.returns(otherwise.op("tfl.mul", f32[3], 2.0, out=f32[3]))
    initialize(g, const(f32[3]))
    regions = {"then_subgraph_index": then, "else_subgraph_index": otherwise}
    y = g.op("tfl.if", boolean[()], f32[3], out=f32, **regions)
    return g.returns(y, g.op("tfl.read_variable", handle(g), out=f32[3]))


CASES = [
    Case(accumulator(f32[2, 3])),
    Case(accumulator(qi8(0.1, -3)[4])),
    Case(never_assigned()),
    Case(assigned_first()),
    Case(read_first(), fails="before it is assigned"),
    Case(numbered()),
    Case(in_a_loop()),
    Case(in_a_branch()),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def counter():
    """Signature "add" adds to a total that starts at 10, and "get" reads it."""
    add, get = Graph("add"), Graph("get")
    initialize(add, [10])
    x = add.input(i32[1])
    total = add_to(add, handle(add), x, i32[1])[1]
    seen = get.op("tfl.read_variable", handle(get), out=i32[1])
    signatures = {"add": (add, {"x": x}, {"total": total}), "get": (get, {}, {"total": seen})}
    return bridge.load(build(add.returns(total), get.returns(seen), signatures=signatures))


def test_signatures_share_state_until_reset():
    add = counter()
    get = add.signature("get")
    assert [add.run({"x": [k]})["total"] for k in (1, 2)] == [11, 13]
    assert get.run({})["total"] == 13
    get.reset()
    assert add.run({"x": [1]})["total"] == 11


def test_map_and_check_leave_the_state_alone():
    model = counter()
    model.run({"x": [5]})
    assert model.map({"x": [[1], [2]]})["total"].tolist() == [[11], [12]]
    assert bridge.check(model).ok
    assert model.run({"x": [1]})["total"] == 16


def test_step_scans():
    model = counter()
    state, totals = jax.lax.scan(model.step, model.initial_state, np.int32([[1], [2], [3]]))
    assert totals.tolist() == [[11], [13], [16]]
    assert state["resource:total"] == 16


def test_a_variable_that_never_changes_is_not_state():
    assert bridge.load(build(never_assigned())).initial_state == {}


def test_a_variable_may_grow():
    g = Graph()
    initialize(g, [0.0])
    longer = g.op(
        "tfl.concatenation", g.op("tfl.read_variable", handle(g), out=f32), f32[1], named="y"
    )
    g.op("tfl.assign_variable", handle(g), longer, out=[])
    model = bridge.load(build(g.returns(longer)))
    results = [model.run({"x0": [x]})["y"].tolist() for x in (1.0, 2.0)]
    assert results == [[0, 1], [0, 1, 2]]
