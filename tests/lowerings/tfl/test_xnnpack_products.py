from dataclasses import replace

import numpy as np
import pytest

import bridge
from lowerings.registry import RULES
from tests.harness import (
    B,
    any_quantized,
    any_shape,
    const,
    f32,
    given,
    i4,
    pick,
    qi8,
    qi16,
    qi32,
    qu8,
    quantized,
    u8,
    verify,
    verify_run,
)
from tests.harness.storage import blockwise, sparse
from tests.lowerings.tfl.default_interpreter import Default, graph
from tests.lowerings.tfl.products import (
    HYBRID,
    HYBRID4,
    INT8,
    INT8X4,
    INT16X8,
    INT16X8_NARROW,
    UINT8,
    Scheme,
    any_activation,
)

SAME = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
TIES = np.array([1, 2, 5, 6, 10, -1, -2, -6])
ONES = np.ones((19, 1, 1, 1))
INT8X2 = Scheme("int8", "int2", "int32")
QUANTIZED = [INT8, UINT8, INT8X4, INT16X8, INT16X8_NARROW]


def ties(shape):
    return given(TIES.reshape(shape), qi8(1))


def zeros(count):
    return const(np.zeros(count), qi32(1))


def layer(op, scheme, rng, shape, filter, stored=True, biased=True, **options):
    """Weights that are not `stored` are an input, which keeps a quantized op from XNNPACK."""
    axis = 3 * (op == "depthwise_conv_2d")
    needs_scales = scheme.x == "float32" and (axis or shape[-1] != filter[-1])
    per_channel = True if needs_scales else None
    x, w, bias, out = scheme.operands(rng, filter, axis, per_channel)
    if not stored and x.scales and "8" in scheme.w:
        w = replace(w, role="input")
    if scheme.x != "float32" and rng.random() < 0.5:  # A factor of 2^-n makes many ties.
        x, w = (replace(t, scales=(2.0 ** round(np.log2(max(t.scales))),)) for t in (x, w))
        w = replace(w, zero_points=w.zero_points[:1], axis=0)
        bias = replace(bias, scales=(x.scales[0] * w.scales[0],), zero_points=(0,))
        out = replace(out, scales=(2.0 ** round(np.log2(out.scales[0])),))
    operands = [x[shape], w, bias if biased else None]
    if op == "transpose_conv":
        operands = [options.pop("output_shape"), operands[1], operands[0], operands[2]]
    return Default(f"tfl.{op}", *operands, out=out, grad=False, **options)


def fixed(op, scheme, shape, filter, **options):
    return layer(op, scheme, np.random.default_rng(1), shape, filter, **options)


def folded_weights(g, x):
    """bridge knows these weights at trace time, but to LiteRT they are computed."""
    w = g.op("tfl.quantize", const(ONES, f32), out=qi8(1))
    return [g.op("tfl.conv_2d", x, w, zeros(19), out=qi8(4), **SAME)]


def densified_weights(g, x):
    w = g.op("tfl.densify", sparse(given(ONES, qi8(1))))
    return [g.op("tfl.conv_2d", x, w, zeros(19), out=qi8(4), **SAME)]


def computed_shape(g, x):
    shape, w = g.op("tfl.add", [1, 1, 8, 19], [0] * 4), const(ONES, qi8(1))
    return [g.op("tfl.transpose_conv", shape, w, x, out=qi8(4), **SAME)]


def infinities(g, x):
    ops = ["tfl.add", "tfl.sub", "tfl.mul", "tfl.div"]
    options = [{"fused_activation_function": name} for name in ("NONE", "RELU", "RELU6")]

    return [
        *(g.op(op, x, const([2.0]), **option) for op in ops for option in options),
        g.op("tfl.conv_2d", x, const(ONES, f32), const(ONES.ravel(), f32), **SAME),
        g.op("tfl.fully_connected", x, const([[2.0]]), const([1.0])),
    ]


CASES = [
    Default(
        "tfl.conv_2d",
        *(ties((1, 1, 8, 1)), const(ONES[:1], qi8(1)), zeros(1)),
        out=qi8(4),
        **SAME,
        id="rounding-differs",
    ),
    Default(
        "tfl.fully_connected",
        *(ties((8, 1)), const([[1]], qi8(1)), zeros(1)),
        out=qi8(4),
        id="rounding-differs",
    ),
    Default(
        "tfl.depthwise_conv_2d",
        *(ties((1, 1, 8, 1)), const(ONES.T, qi8(1)), zeros(19)),
        out=qi8(4),
        **SAME,
        depth_multiplier=0,
        id="no-multiplier",
    ),
    fixed("conv_2d", INT8, (B, 8, 8, 3), (8, 3, 3, 3), **SAME, fused_activation_function="RELU6"),
    fixed("conv_2d", INT16X8_NARROW, (B, 8, 8, 3), (8, 3, 3, 3), **SAME),
    fixed("conv_2d", HYBRID, (B, 5, 5, 3), (8, 3, 3, 3), **SAME, id="per-image"),
    fixed("conv_2d", HYBRID, (B, 5, 5, 3), (8, 1, 1, 3), **SAME, id="per-pixel"),
    fixed("conv_2d", HYBRID4, (B, 5, 5, 3), (8, 3, 3, 3), **SAME, exact=True),
    fixed("depthwise_conv_2d", HYBRID, (B, 6, 6, 7), (1, 3, 3, 7), **SAME, exact=True),
    fixed("depthwise_conv_2d", UINT8, (B, 6, 6, 4), (1, 3, 3, 8), **SAME, depth_multiplier=2),
    fixed("transpose_conv", INT8, (1, 3, 3, 4), (5, 2, 2, 4), output_shape=[1, 3, 3, 5], **SAME),
    fixed("fully_connected", UINT8, (B, 3, 8), (5, 8), keep_num_dims=True),
    fixed("fully_connected", HYBRID, (B, 40), (5, 40), fused_activation_function="RELU"),
    Default("tfl.fully_connected", f32[B, 128], blockwise(i4[7, 128], 32), f32[7], grad=False),
    Default("tfl.fully_connected", f32[B, 64], blockwise(i4[7, 64], 32), None, grad=False),
    Default("tfl.batch_matmul", qi8(1, 3)[B, 9, 2].within(0, 6), qi8(1)[2, 30], out=qi8(4, 1)),
    Default("tfl.batch_matmul", f32[B, 3, 8], const(qi8(0.1)[5, 8]), adj_y=True, grad=False),
    graph("folded-weights", folded_weights, ties((1, 1, 8, 1))),
    graph("densified-weights", densified_weights, ties((1, 1, 8, 1))),
    graph("computed-shape", computed_shape, ties((1, 1, 8, 1))),
    graph("infinities", infinities, given([[[[np.inf], [-np.inf], [3e38], [0.7]]]]), exact=True),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def test_rules_name_the_general_rules_attributes():
    """A rule is passed over for a node with an attribute that it does not name."""
    for op, rules in RULES.items():
        general = {name for rule in rules if not rule.kernels for name in rule.attributes}
        assert all(set(rule.attributes) == general for rule in rules if rule.kernels), op


@pytest.mark.parametrize(
    "case",
    [
        fixed(
            "transpose_conv",
            *(UINT8, (1, 3, 3, 4), (5, 2, 2, 4)),
            **{"output_shape": [1, 3, 3, 5], "stored": False, **SAME},
        ),
        Default("tfl.batch_matmul", f32[3, 8], qi8(0.1)[8, 5]),
        Default(
            "tfl.fully_connected",
            *(qu8(0.5, 128)[4, 16], const(qu8(0.25, 128)[4, 16]), const(qi32(0.125)[4])),
            out=[qi16(0.9), u8[4, 16]],
            weights_format="SHUFFLED4x16INT8",
        ),
    ],
    ids=str,
)
def test_refuses_what_it_cannot_match(case):
    with pytest.raises(bridge.UnsupportedModel, match="default interpreter"):
        bridge.load(case.draft, kernels="xnnpack").lower()


def any_window(draw):
    stride_h, stride_w = any_shape(draw, 2, 3)
    return {"padding": pick(draw, "SAME", "VALID"), "stride_h": stride_h, "stride_w": stride_w}


@pytest.mark.parametrize("scheme", [*QUANTIZED, HYBRID], ids=str)
def test_any_convolution(draw, scheme):
    groups, depth = pick(draw, 1, 1, 1, 2), pick(draw, 1, 3, 16, 20)
    filter = (groups * pick(draw, 1, 8, 19), *pick(draw, (1, 1), any_shape(draw, 2, 3)), depth)
    options = {**pick(draw, SAME, any_window(draw)), **any_activation(draw)}
    options |= {"dilation_h_factor": pick(draw, 1, 1, 2), "stored": pick(draw, True, True, False)}
    verify_run(layer("conv_2d", scheme, draw, (2, 15, 16, groups * depth), filter, **options))


@pytest.mark.parametrize("scheme", [INT8, UINT8, INT8X4, INT16X8], ids=str)
def test_any_depthwise_convolution(draw, scheme):
    depth, factor = pick(draw, 1, 3, 16, 19, 70), pick(draw, 1, 1, 2)
    filter = (1, *any_shape(draw, 2, 3), depth * factor)
    options = {**any_window(draw), **any_activation(draw), "stored": pick(draw, True, True, False)}
    options |= {"depth_multiplier": factor, "dilation_w_factor": pick(draw, 1, 1, 2)}
    verify_run(layer("depthwise_conv_2d", scheme, draw, (2, 15, 16, depth), filter, **options))


@pytest.mark.parametrize("scheme", [INT8, UINT8, INT16X8, INT16X8_NARROW, HYBRID], ids=str)
def test_any_transposed_convolution(draw, scheme):
    window, depth = any_window(draw), pick(draw, 1, 3, 20)
    strides = np.array([window["stride_h"], window["stride_w"]])
    taps = np.maximum(any_shape(draw, 2, 4), strides * (scheme == UINT8))
    filter = (pick(draw, 1, 8, 19), *taps.tolist(), depth)
    sizes = 8 * strides + (taps - strides if window["padding"] == "VALID" else 0)
    options = {"output_shape": [2, *sizes.tolist(), filter[0]], **window, **any_activation(draw)}
    options |= {"stored": scheme == UINT8 or pick(draw, True, False), "biased": draw.random() < 0.7}
    verify_run(layer("transpose_conv", scheme, draw, (2, 8, 8, depth), filter, **options))


@pytest.mark.parametrize("scheme", [*QUANTIZED, INT8X2, HYBRID, HYBRID4], ids=str)
def test_any_fully_connected(draw, scheme):
    outputs, depth = pick(draw, 1, 8, 19, 70), pick(draw, 4, 6, 9, 32, 100)
    options = {"stored": pick(draw, True, True, False)}
    options |= {"biased": draw.random() < 0.7, "keep_num_dims": draw.random() < 0.5}
    options |= {"asymmetric_quantize_inputs": draw.random() < 0.5, **any_activation(draw)}
    shape = (*pick(draw, (1,), (3, 99)), depth)
    verify_run(layer("fully_connected", scheme, draw, shape, (outputs, depth), **options))


@pytest.mark.parametrize("element", ["int8", "float32"])
def test_any_batch_matmul(draw, element):
    rows, depth, columns = any_shape(draw, 3, 40)
    adj_x, adj_y = (draw.random(2) < 0.5).tolist()
    a = (3, 2, *((depth, rows) if adj_x else (rows, depth)))
    b = (*pick(draw, (), (2,), (3, 1)), *((columns, depth) if adj_y else (depth, columns)))
    y = any_quantized(draw, "int8", (0.5, 2))
    if element == "float32":
        x, y, out = f32, const(qi8(y.scales[0])[b]), f32
    else:
        y = pick(draw, const, lambda t: t)(quantized("int8", y.scales, pick(draw, 0, 0, 3))[b])
        x, out = any_quantized(draw, "int8", (0.5, 2)), any_quantized(draw, "int8", (1, 9))
    verify_run(Default("tfl.batch_matmul", x[a], y, out=out, adj_x=adj_x, adj_y=adj_y))
