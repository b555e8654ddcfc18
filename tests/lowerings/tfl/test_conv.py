import numpy as np
import pytest

from tests.harness import (
    B,
    Case,
    any_quantized,
    const,
    f32,
    given,
    pick,
    qi8,
    qi32,
    qu8,
    quantized,
    verify,
    verify_run,
)

SAME = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
VALID = {**SAME, "padding": "VALID"}
ODD = {"padding": "SAME", "stride_h": 2, "stride_w": 3, "dilation_h_factor": 2}


def conv(x, filter, depthwise=False, **options):
    """Weights and a bias of the kind that a converter gives to an input of this type."""
    op = "tfl.depthwise_conv_2d" if depthwise else "tfl.conv_2d"
    axis = 3 if depthwise else 0
    channels, depth = filter[axis], np.prod(filter) // filter[axis]
    if not x.scales:
        return Case(op, x, const(f32[filter]), const(f32[channels]), **options)
    scales = np.linspace(0.01, 0.02, channels) if x.element == "int8" else 0.01
    w = quantized(x.element, scales, 0 if x.element == "int8" else 119, axis)
    bias = qi32(np.float32(x.scales[0]) * np.float32(scales))
    out = quantized(x.element, x.scales[0] * 2 * np.sqrt(depth), x.zero_points[0])
    return Case(op, x, const(w[filter]), const(bias[channels]), out=out, **options)


CASES = [
    case
    for t in (f32, qi8(0.05, -7), qu8(0.05, 131))
    for case in (
        conv(t[2, 8, 8, 3], (8, 3, 3, 3), **SAME, fused_activation_function="RELU6"),
        conv(t[1, 6, 5, 20], (24, 3, 2, 20), **VALID, fused_activation_function="RELU"),
        conv(t[1, 9, 11, 4], (5, 3, 4, 4), **ODD, fused_activation_function="RELU_N1_TO_1"),
        conv(t[1, 4, 8, 8], (16, 1, 1, 8), **SAME),
        conv(t[1, 5, 5, 6], (4, 2, 2, 3), **SAME, id="grouped"),
        conv(t[B, 5, 5, 2], (4, 3, 3, 2), **SAME),
        conv(t[2, 7, 6, 5], (1, 3, 3, 5), depthwise=True, **SAME, fused_activation_function="RELU"),
        conv(t[1, 9, 9, 3], (1, 2, 3, 6), depthwise=True, **ODD, depth_multiplier=2),
        conv(t[1, 4, 4, 70], (1, 3, 3, 70), depthwise=True, **VALID, dilation_w_factor=1),
        conv(t[B, 6, 6, 1], (1, 3, 3, 4), depthwise=True, **VALID, dilation_w_factor=2),
    )
] + [
    Case("tfl.conv_2d", f32[1, 5, 5, 2], f32[3, 2, 2, 2], f32[3], **SAME, id="weights-as-inputs"),
    Case("tfl.conv_2d", f32[1, B, B, 2], const(f32[3, 3, 3, 2]), const(f32[3]), **ODD),
    Case(
        "tfl.conv_2d",
        qi8(0.5, 3)[1, 5, 5, 2],
        qi8(0.25)[3, 2, 2, 2],
        qi32(0.125)[3],
        out=qi8(20, -1),
        **SAME,
        id="weights-as-inputs",
    ),
    Case(
        "tfl.conv_2d",
        given(np.reshape([1, 2, 5, 6, 10, -1, -2, -6], (1, 1, 8, 1)), qi8(1)),
        const([[[[1]]]], qi8(1)),
        const([0], qi32(1)),
        out=qi8(4),
        **VALID,
        id="rounds-twice",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8"])
@pytest.mark.parametrize("depthwise", [False, True])
def test_any_quantized_convolution(draw, element, depthwise):
    height, width, rows, columns = draw.integers(1, [9, 17, 4, 4]).tolist()
    inputs, factor = pick(draw, 1, 3, 8, 16, 20, 70), pick(draw, 1, 1, 2, 8)
    outputs = inputs * factor if depthwise else pick(draw, 1, 8, 16, 19, 40)
    filter = (1, rows, columns, outputs) if depthwise else (outputs, rows, columns, inputs)
    x, w = any_quantized(draw, element), any_quantized(draw, element, (0.1, 2))
    if element == "int8":
        spread = draw.uniform(0.1, 1, outputs) if draw.random() < 0.7 else 1
        w = qi8(w.scales[0] * spread, axis=3 if depthwise else 0)
    product = np.float32(x.scales) * np.float32(w.scales)
    reach = product.max() * 2**15 * np.sqrt(np.prod(filter) / outputs)
    strides = draw.integers(1, 4, 2).tolist()
    case = Case(
        "tfl.depthwise_conv_2d" if depthwise else "tfl.conv_2d",
        x[pick(draw, 1, 2), height + 4, width + 4, inputs],
        const(w[filter]),
        const(qi32(product)[outputs].within(-9000, 9000)),
        out=any_quantized(draw, element, (reach / 2, reach * 4)),
        padding=pick(draw, "SAME", "VALID"),
        stride_h=strides[0],
        stride_w=strides[1],
        dilation_h_factor=pick(draw, 1, 1, 2),
        dilation_w_factor=pick(draw, 1, 1, 2),
        fused_activation_function=pick(draw, "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"),
    )
    verify_run(case)
