import numpy as np
import pytest

import bridge
from tests.harness import (
    SPECIAL,
    B,
    Case,
    Graph,
    any_quantized,
    any_shape,
    const,
    every_code,
    f16,
    f32,
    given,
    i8,
    pick,
    qi2,
    qi4,
    qi8,
    qi16,
    qi32,
    qu8,
    quantized,
    verify,
    verify_run,
)
from tests.harness.pairs import together

SCALES = [0.01, 0.3, 0.02]
TARGETS = {
    "int8": ["int8", "uint8", "int16"],
    "uint8": ["int8", "uint8", "int16"],
    "int16": ["int8", "int16", "int32"],
    "int32": ["int8", "int16"],
}


def quantizes(id, x, *types):
    return together(f"quantize-{id}", *(("quantize", (x,), {"out": type}) for type in types))


def dequantizes(id, *operands):
    variants = (("dequantize", (x,), {"out": f32}) for x in operands)
    return together(f"dequantize-{id}", *variants, exact=True)


def round_trip(x, *types):
    graph = Graph()
    x = graph.input(x)
    codes = [graph.op("tfl.quantize", x, out=type) for type in types]
    results = [graph.op("tfl.dequantize", y, out=f32) for y in codes]
    return Case(graph.returns(*results), id=f"through-{types[0]}", exact=True, grad=False)


def dequantize_then(op):
    """XLA would merge the scale with this op's constant, or fuse the product with the sum."""
    graph = Graph()
    real = graph.op("tfl.dequantize", every_code(qi8(0.0371, 3)), out=f32)
    return Case(graph.returns(graph.op(op, real, 0.713)), id=f"dequantize-{op}", exact=True)


def near_ties(scale, count=300):
    ties = np.float32((np.arange(-count, count) + 0.5) * scale)
    return given(np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)]))


def fake_quants(id, x, *settings):
    options = ({"min": low, "max": high, "num_bits": bits} for low, high, bits in settings)
    variants = (("fake_quant", (x,), attributes) for attributes in options)
    return together(f"fake_quant-{id}", *variants, exact=True, grad=False)


CASES = [
    Case("tfl.quantize", given([0.5, 1.5, 2.5, -0.5]), out=qi8(1), id="Rounding"),
    quantizes("ties", near_ties(0.037), qi8(0.037, -5), qu8(0.037, 130), qi16(0.037)),
    quantizes("specials", given([*SPECIAL, 2.0**31 - 128]), qi8(1, 5), qi8(1, -5), qu8(1, 200)),
    quantizes("dynamic", f32[B, 3], qi8(0.02, 1), qi8(SCALES, axis=1)[B, 3]),
    quantizes("empty", f32[0, 3], qi8(0.02, 1)),
    quantizes("constant", const(f32[()]), qi8(0.02, 1)),
    quantizes(
        "per-channel",
        f32[3, 3, 3],
        qi8(SCALES, [1, -2, 3], 0)[3, 3, 3],
        qu8(SCALES, [100, 0, 255], 1)[3, 3, 3],
        qi16(SCALES, 0, 2)[3, 3, 3],
    ),
    round_trip(f32[3, 33], qi4(0.2, 1), quantized("uint4", 0.2, 7)),
    quantizes(
        "int8", every_code(qi8(0.1, -3)), qu8(0.1, 125), qi8(0.1, 9), qi8(0.4, 1), qi16(0.001)
    ),
    quantizes("uint8", every_code(qu8(0.1, 128)), qi8(0.1), qu8(0.03, 7), qi16(0.1)),
    quantizes("int16", every_code(qi16(0.01)), qi8(2, 5), qi16(0.04), qi32(1e-5), qi32(0.01, 7)),
    quantizes("int32", qi32(0.01, 5)[B, 99].within(-(2**31), 2**31 - 1), qi8(2e5), qi16(0.01)),
    dequantizes(
        "per-tensor",
        *map(every_code, (qi8(0.037, -5), qu8(0.037, 130), qi16(0.037))),
        qi8(0.5)[B, 2],
        qi8(0.5)[0],
        const(qu8(0.3, 2)[()]),
    ),
    dequantizes(
        "per-channel",
        qi8(SCALES, [1, -2, 3], 1)[B, 3, 4],
        const(qu8(SCALES, [100, 0, 255])[3, 5]),
    ),
    dequantizes(
        "packed",
        const(qi4(0.3, 1)[3, 5]),
        const(qi4(SCALES)[3, 5]),
        const(qi2(SCALES, axis=1)[3, 3]),
        const(quantized("uint4", SCALES, 8)[3, 5]),
    ),
    dequantizes("float16", given([*SPECIAL, 1e-7], f16), const([*SPECIAL, 1e-7], f16)),
    dequantize_then("tfl.add"),
    dequantize_then("tfl.mul"),
    fake_quants("specials", given(SPECIAL), (-1, 1, 8), (0.3, 2, 4), (-3, -0.1, 16), (-1, 1, 1)),
    fake_quants("ties", near_ties(6 / 255), (-3, 3, 8), (0, 6, 8)),
    fake_quants("dynamic", f32[B, 3], (-1, 1.5, 8)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantization(draw, element):
    type, shape = any_quantized(draw, element), any_shape(draw)
    axis = int(draw.integers(len(shape)))
    scales = type.scales[0] * draw.uniform(0.2, 2, shape[axis])
    channels = quantized(element, scales, type.zero_points, axis)[shape]
    variants = [
        ("quantize", (near_ties(type.scales[0]),), {"out": type}),
        ("quantize", (f32[shape].within(-20, 20),), {"out": channels}),
        ("dequantize", (every_code(type),), {"out": f32}),
        ("dequantize", (type[shape] if element == "int16" else channels,), {"out": f32}),
    ]
    verify_run(together("any", *variants, exact=True))


@pytest.mark.parametrize("element", TARGETS)
def test_any_requantization(draw, element):
    type = any_quantized(draw, element)
    x = type[9999].within(-(2**31), 2**31 - 1) if element == "int32" else every_code(type)
    verify_run(quantizes("any", x, *(any_quantized(draw, out) for out in TARGETS[element])))


def test_any_fake_quantization(draw):
    low, width, bits = draw.uniform(-4, 1), draw.uniform(0.1, 6), pick(draw, 2, 4, 8, 8, 16)
    verify_run(fake_quants("any", near_ties(width / (2**bits - 1)), (low, low + width, bits)))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("tfl.quantize", i8[2], out=qi8(1)), "needs a scale"),
        (Case("tfl.dequantize", i8[2], out=f32), "needs a scale"),
        (Case("tfl.fake_quant", f32[2], min=1.0, max=1.0, num_bits=8), "min < max"),
        (Case("tfl.fake_quant", f32[2], max=1.0, num_bits=8, narrow_range=True), "narrow_range"),
    ],
    ids=str,
)
def test_refuses(case, reason):
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(case.draft).lower()
