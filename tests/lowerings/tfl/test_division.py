import numpy as np
import pytest

import bridge
from tests.harness import (
    SPECIAL,
    Case,
    Graph,
    any_quantized,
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
    verify,
    verify_run,
)
from tests.harness.pairs import (
    ACTIVATIONS,
    activations,
    broadcasts,
    crossed,
    extremes,
    specials,
    together,
)

THREE = ["div", "floor_div", "floor_mod"]
TYPES = {i8: THREE[1:], i16: THREE[1:], i32: THREE, i64: ["floor_mod"], qi8(0.5, 3): THREE[1:]}
NONZERO = [value for value in SPECIAL if value != 0]
MULTIPLES = given(np.arange(-300, 300) * 41.0, f32)


def integers(type, ops):
    """The lowest number over -1 is left out, since it kills LiteRT."""
    values = extremes(type)
    pairs = crossed(values, values[(values != 0) & (values != -1)], type)
    pairs = pairs, crossed(values[1:], [-1], type)
    return together(f"{type}-extremes", *((op, pair, {}) for op in ops for pair in pairs))


def after(op):
    """XLA would rewrite a division by this op's result."""
    graph = Graph()
    x, y = graph.input(f32[99].within(1, 9)), graph.input(f32[99].within(1, 9))
    quotient = graph.op("tfl.div", x, graph.op(op, y, const(f32[99].within(1, 9))))
    return Case(graph.returns(quotient), id=f"div-after-{op}", exact=True)


CASES = [
    broadcasts(["div"], f32, f32.within(0.5, 2)),
    broadcasts(THREE[1:], f32, f32.within(0.5, 2), grad=False),
    broadcasts(THREE, i32, i32.within(-40, -1)),
    broadcasts(["div"], qi8(0.05, -7), qi8(0.02, 9).within(10, 127), out=qi8(0.1, 3)),
    Case("tfl.div", qu8(0.05, 120)[99], qu8(0.02, 200)[99].within(0, 199)),
    Case("tfl.div", qi16(1e-4)[99], qi16(1e-3)[99].within(1, 999)),
    Case("tfl.div", qi32(0.5)[9], qi32(3)[9].within(1, 9), id="ignores-scales"),
    Case("tfl.div", given([0, 1, -1, 2, 100], qi8(0.1)), given([100], qi8(0.1)), id="tiny"),
    activations(["div"], *specials()),
    activations(["div"], i32[99], i32[99].within(50, 400)),
    *(integers(type, ops) for type, ops in TYPES.items()),
    together(
        "is-no-product",
        *(
            (op, (MULTIPLES, y), {})
            for op in THREE
            for y in (const(41.0), const([41.0] * 600), given(41.0), const(0.25), const(2.0**127))
        ),
        exact=True,
    ),
    together(
        "constant-over-input",
        *(("div", (const(MULTIPLES), y), {}) for y in (given(41.0), given([[41.0], [47.0]]))),
        exact=True,
    ),
    after("tfl.div"),
    Case("tfl.floor_div", *crossed(SPECIAL, NONZERO), exact=True),
    Case("tfl.floor_mod", *specials(), exact=True),
    Case("tfl.floor_div", given([-3, -7, -10]), 3, id="Division"),
    Case("tfl.floor_div", given([1.0]), 0.1, id="Division", exact=True),
    *(Case(f"tfl.{op}", i32[2], given([1, 0]), fails="division by zero") for op in THREE),
    Case("tfl.div", i32[2], 0, fails="division by zero"),
    Case("tfl.div", qi8(0.5)[2], given([0, 3], qi8(0.5, 3)), fails="division by zero"),
    Case("tfl.floor_div", f32[2], given([1, -0.0]), fails="division by zero"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_division(draw, element):
    x, y = any_quantized(draw, element), any_quantized(draw, element)
    divisors = y[pick(draw, (200, 200), (200,), (200, 1))].sample(draw)
    divisors = np.where(divisors == y.zero_points[0], divisors ^ 1, divisors)
    ratio = x.scales[0] / y.scales[0]
    case = Case(
        "tfl.div",
        x[200, 200],
        pick(draw, given, const)(divisors, y),
        out=any_quantized(draw, element, (ratio / 2, ratio * 200)),
        fused_activation_function=pick(draw, "NONE", "NONE", *ACTIVATIONS),
    )
    verify_run(case)


def test_refuses_narrow_integers_without_scales():
    with pytest.raises(bridge.UnsupportedModel, match="need a scale"):
        bridge.load(Case("tfl.div", i16[2], i16[2]).draft).lower()
