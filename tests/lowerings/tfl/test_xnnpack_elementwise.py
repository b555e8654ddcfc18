import numpy as np
import pytest

import bridge
from tests.harness import (
    SPECIAL,
    B,
    any_quantized,
    any_shape,
    const,
    every_code,
    f32,
    given,
    pick,
    qi8,
    qi16,
    qu8,
    quantized,
    verify,
    verify_run,
)
from tests.lowerings.tfl.default_interpreter import Default, any_activation, graph

BYTES = ["int8", "uint8"]
ARITHMETIC = ["tfl.add", "tfl.sub", "tfl.mul"]


def every_pair(a, b):
    """Two operands of one shape that hold every pair of codes, and five more."""
    pairs = np.meshgrid(every_code(a).values, every_code(b).values)
    return [given(np.resize(v, 2**16 + 5), t) for v, t in zip(pairs, (a, b), strict=True)]


def column(type):
    return given(every_code(type).values[:, None], type)


def with_constants(g, x):
    """XNNPACK rewrites and fuses ops with a scalar 0 or 1, and must not change their bits."""
    zero, one, out = const(3, qi8(0.02, 3)), const(64, qi8(1 / 64)), qi8(0.0713, -9)
    results = [g.op(op, *xs, out=out) for op in ARITHMETIC for xs in ((x, zero), (one, x))]
    chain = g.op("tfl.logistic", g.op("tfl.mul", x, one, out=out), out=qi8(1 / 256, -128))
    return [*results, g.op("tfl.sub", zero, x, out=out), g.op("tfl.mul", x, chain, out=out)]


CASES = [
    Default("tfl.quantize", given([0.5, 1.5, 2.5, -0.5]), out=qi8(1), id="rounding-differs"),
    Default("tfl.quantize", given(SPECIAL), out=qi8(0.5, -3), id="special"),
    Default("tfl.quantize", given(SPECIAL), out=qu8(0.5, 131), id="special"),
    Default("tfl.quantize", given(np.arange(-10.5, 10, dtype="f")), out=qi16(1), id="leftover"),
    Default("tfl.quantize", f32[B, 999], out=qi16(7e-5)),
    Default("tfl.quantize", every_code(qi8(0.05, 3)), out=qi8(0.07, -20)),
    Default("tfl.quantize", qi8(1, 3)[B, 21], out=qu8(4, 100)),
    Default("tfl.quantize", qu8(1, 128)[3, 21], out=qi8(4, 1)),
    Default("tfl.quantize", every_code(qu8(1 / 255)), out=qi8(1 / 255, -128), id="shift"),
    Default("tfl.logistic", every_code(qi8(0.05, 7)), out=qi8(1 / 256, -128)),
    Default("tfl.logistic", every_code(qi16(2**-12)), out=qi16(2**-15), id="q3.12"),
    Default("tfl.tanh", every_code(qu8(0.02, 100)), out=qu8(1 / 128, 128)),
    Default("tfl.tanh", every_code(qi16(2**-12)), out=qi16(2**-15), id="q3.12"),
    Default("tfl.tanh", every_code(qi16(2**-11)), out=qi16(2**-15), id="q4.11"),
    Default("tfl.elu", every_code(qi8(0.0625, 4)), out=qi8(0.125, -101)),
    Default("tfl.leaky_relu", every_code(qi8(0.05, 7)), out=qi8(0.031, -70), alpha=0.2),
    Default("tfl.leaky_relu", every_code(qu8(0.05, 99)), out=qu8(0.05, 9), alpha=-0.3),
    Default("tfl.add", qi8(1, 3)[B, 1, 7], const(qi8(0.5, -1)[9, 1]), out=qi8(2, 5)),
    Default("tfl.sub", qu8(1, 130)[()], qu8(0.5, 99)[B, 50], out=qu8(2, 125)),
    Default("tfl.mul", qi8(1, 3)[B, 30], qi8(0.5)[30].within(-4, 4), out=qi8(2, 5)),
    Default(
        "tfl.add",
        *every_pair(qi8(0.4), qi8(0.3)),
        out=qi8(4, -3),
        fused_activation_function="RELU6",
        id="bound-on-a-tie",
    ),
    Default("tfl.add", qi16(0.00513)[B, 2**18 + 3], qi16(0.00111)[B, 2**18 + 3], out=qi16(0.0061)),
    Default("tfl.add", qi8(0.1)[3, 40], const(qi8(1e-5)[40]), out=qi8(0.13), id="tiny-operand"),
    Default("tfl.add", *every_pair(qu8(1, 128), qu8(0.1)), out=qu8(1 / 300), id="lanes-overflow"),
    Default("tfl.mul", qu8(0.02)[B, 16], qu8(2**-8)[B, 16], out=qu8(3e-35, 9), id="shifted-out"),
    graph("square", lambda g, x: [g.op("tfl.mul", x, x, out=qi8(0.17, -128))], qi8(0.05, 3)[999]),
    graph("scalar-constants", with_constants, every_code(qi8(0.05, 3))),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def test_refuses_a_square_that_fusion_would_change():
    case = graph("square", lambda g, x: [g.op("tfl.mul", x, x, out=qi8(2, -127))], qi8(1)[9])
    with pytest.raises(bridge.UnsupportedModel, match="default interpreter"):
        bridge.load(case.draft, kernels="xnnpack").lower()


@pytest.mark.parametrize("element", BYTES)
def test_any_arithmetic(draw, element):
    def body(g, x, y):
        return [
            g.op(
                op,
                x,
                y,
                out=any_quantized(draw, element, (2, 100)),
                fused_activation_function=any_activation(draw),
            )
            for op in ARITHMETIC * 3
        ]

    x, y = (any_quantized(draw, element) for _ in range(2))
    verify_run(graph("any", body, column(x), every_code(y)))


@pytest.mark.parametrize("element", [*BYTES, "int16"])
def test_any_arithmetic_that_xnnpack_leaves(draw, element):
    def body(g, x, y):
        outs = (any_quantized(draw, element, (0.02, 60)) for _ in range(3))
        return [g.op(op, x, y, out=next(outs)) for op in ("tfl.add", "tfl.add", "tfl.sub")]

    x = any_quantized(draw, element, (20, 30))
    if element == "int16":  # Of scales that are all powers of two, LiteRT rejects most.
        x = quantized(element, x.scales[0] * 0.9)
    y = any_quantized(draw, element, (1e-8, 1e-5) if element in BYTES else (0.01, 30))
    verify_run(graph("any", body, x[2**16 + 13], y[2**16 + 13]))


@pytest.mark.parametrize("element", BYTES)
def test_any_broadcast_that_xnnpack_leaves(draw, element):
    """Only whole vectors overflow at these scales, which shows where the kernel's loops end."""
    type, out = (quantized(element, scale, 5) for scale in (1, 1 / 400))
    shape = [pick(draw, 1, 2, 3, 7) for _ in range(draw.integers(1, 5))] + [pick(draw, 3, 8, 27)]

    def operand(g):
        return g.input(type[[pick(draw, n, n, 1) for n in shape[draw.integers(2) :]]])

    def body(g):
        return [g.op(op, operand(g), operand(g), out=out) for op in ("tfl.add", "tfl.mul") * 4]

    verify_run(graph("any", body))


@pytest.mark.parametrize("element", BYTES)
def test_any_unary(draw, element):
    lowest = np.iinfo(element).min

    def body(g, x):
        def out():
            return any_quantized(draw, element)

        return [
            g.op("tfl.logistic", x, out=quantized(element, 1 / 256, lowest)),
            g.op("tfl.tanh", x, out=quantized(element, 1 / 128, lowest + 128)),
            *(g.op("tfl.elu", x, out=out()) for _ in range(element == "int8")),
            *(g.op("tfl.leaky_relu", x, out=out(), alpha=a) for a in (draw.uniform(-1, 2), 0.01)),
            *(g.op("tfl.quantize", x, out=any_quantized(draw, e, (0.01, 900))) for e in BYTES * 2),
        ]

    x = any_quantized(draw, element)
    verify_run(graph("any", body, given(np.resize(every_code(x).values, 267), x)))


@pytest.mark.parametrize("element", [*BYTES, "int16"])
def test_any_quantize_from_float(draw, element):
    out, shape = any_quantized(draw, element), (*any_shape(draw, 2), pick(draw, 1, 3, 99))
    limits = np.iinfo(element)
    ties = draw.integers(limits.min - 9, limits.max + 9, shape) + 0.5 - out.zero_points[0]
    verify_run(Default("tfl.quantize", given(ties * out.scales[0], f32), out=out))
