import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    const,
    f32,
    given,
    pick,
    qi8,
    qi16,
    qi32,
    qi64,
    qu8,
    quantized,
    verify,
    verify_run,
)
from tests.lowerings.tfl.products import (
    FLOAT,
    HYBRID,
    HYBRID4,
    INT8,
    INT8X4,
    INT16X4,
    INT16X8,
    INT16X8_NARROW,
    UINT8,
    any_activation,
)

DEPTHWISE_SCHEMES = [INT8, UINT8, INT8X4, INT16X8, HYBRID]
CUBE = {"padding": "SAME", "stride_d": 1, "stride_h": 1, "stride_w": 1}
TIES = np.reshape([1, 2, 5, 6, 10, -1, -2, -6], (1, 1, 8, 1))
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


def in_scheme(scheme, shape, filter, depthwise=False, per_channel=True, id="", **options):
    rng = np.random.default_rng(0)
    x, w, bias, out = scheme.operands(rng, filter, 3 if depthwise else 0, per_channel)
    op = "tfl.depthwise_conv_2d" if depthwise else "tfl.conv_2d"
    hybrid = {"exact": True, "grad": False} if scheme in (HYBRID, HYBRID4) else {}
    return Case(op, x[shape], w, bias, out=out, id=f"{scheme.bias}{id}", **hybrid, **options)


CASES = [
    case
    for t in (f32, qi8(0.05, -7), qu8(0.05, 131))
    for case in (
        conv(t[2, 8, 8, 3], (8, 3, 3, 3), **SAME, fused_activation_function="RELU6"),
        conv(t[1, 6, 5, 20], (24, 3, 2, 20), **VALID, fused_activation_function="RELU"),
        conv(t[1, 9, 11, 4], (5, 3, 4, 4), **ODD, fused_activation_function="RELU_N1_TO_1"),
        conv(t[1, 4, 8, 8], (16, 1, 1, 8), **SAME),
        conv(t[1, 5, 5, 6], (4, 2, 2, 3), **SAME, id="grouped"),
        conv(t[1, 64, 64, 3], (8, 3, 3, 3), **SAME, id="stem"),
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
        given(TIES, qi8(1)),
        const([[[[1]]]], qi8(1)),
        const([0], qi32(1)),
        out=qi8(4),
        **VALID,
        id="rounds-twice",
    ),
    *(
        Case(
            "tfl.conv_2d",
            given(TIES, qi16(1)),
            const([[[[1]]]], qi8(1)),
            const([0], bias),
            out=qi16(4),
            **VALID,
            id=id,
        )
        for bias, id in [(qi32(1), "rounds-twice"), (qi64(1), "rounds-once")]
    ),
    Case(
        "tfl.conv_2d",
        given([[[[-2, -1, 0, 1]]]], qi8(1)),
        const(np.ones((4, 1, 1, 2)), qi8(1)),
        const([0] * 4, qi32(1)),
        **VALID,
        id="grouped-int8",
    ),
    Case(
        "tfl.conv_2d",
        given(np.full((1, 3, 3, 70), -32768), qi16(1)),
        const(np.full((1, 3, 3, 70), -128), qi8(1)),
        const([0], qi64(1)),
        out=qi16(2**20),
        **SAME,
        id="sums-past-32-bits",
    ),
    Case("tfl.conv_2d", f32[1, 2, 2, 3], f32[2, 3, 3, 3], f32[2], **VALID, id="empty-result"),
    Case(
        "tfl.conv_2d",
        f32[2, 4, 4, 2],
        qi8([0.1, 0.2, 0.3])[3, 2, 2, 2],
        f32[3],
        **SAME,
        exact=True,
        grad=False,
        id="weights-as-inputs",
    ),
    Case(
        "tfl.conv_2d",
        f32[2, 4, 4, 2],
        const(qi8([0.1] * 3)[3, 2, 2, 2]),
        f32[3],
        **SAME,
        exact=True,
        grad=False,
        id="equal-scales",
    ),
    Case(
        "tfl.conv_2d",
        f32[1, 3, 3, 9],
        const(qi8(0.1)[3, 2, 2, 9].within(-128, -126)),
        f32[3],
        **SAME,
        exact=True,
        grad=False,
        id="lowest-weight",
    ),
    in_scheme(INT8X4, (1, 5, 5, 3), (5, 3, 3, 3), **SAME),
    in_scheme(INT16X8, (B, 6, 8, 3), (8, 3, 3, 3), **ODD),
    in_scheme(INT16X8, (1, 6, 6, 4), (1, 3, 3, 8), depthwise=True, **SAME),
    in_scheme(HYBRID, (B, 6, 8, 3), (8, 3, 3, 3), **SAME),
    in_scheme(HYBRID, (1, B, 5, 3), (8, 3, 3, 3), per_channel=False, **ODD),
    in_scheme(HYBRID, (B, 6, 6, 4), (1, 3, 3, 8), depthwise=True, **SAME),
    *(in_scheme(s, (2, 3, 90, 2), (4, 2, 70, 2), id="-long", **ODD) for s in (FLOAT, INT8)),
    Case("tfl.conv_3d", f32[B, 4, 5, 6, 2], const(f32[2, 3, 2, 2, 3]), const(f32[3]), **CUBE),
    Case(
        "tfl.conv_3d",
        f32[1, 7, 6, 8, 20],
        f32[2, 2, 3, 20, 4],
        padding="VALID",
        stride_d=2,
        stride_h=1,
        stride_w=3,
        dilation_d_factor=3,
        dilation_h_factor=2,
        fused_activation_function="RELU6",
    ),
    Case(
        "tfl.conv_3d",
        f32[1, 5, 6, 7, 1],
        const(f32[3, 3, 3, 1, 2]),
        f32[2],
        **CUBE | {"stride_d": 2, "stride_h": 3, "dilation_w_factor": 2},
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("type", [f32, qi8(0.05, -7), qu8(0.05, 131)], ids=repr)
def test_any_large_image(draw, type, depthwise):
    """Few channels and many pixels, for which the CPU has forms of its own."""
    inputs, stride = pick(draw, 1, 3, 4, 8), pick(draw, 1, 2)
    taps = pick(draw, (3, 3), (3, 3), (5, 2), (1, 7))
    filter = (1, *taps, inputs) if depthwise else (pick(draw, 4, 8, 16), *taps, inputs)
    shape = (pick(draw, 1, 2), pick(draw, 96, 97), 96 + pick(draw, 0, 0, taps[1] - 1), inputs)
    options = {
        "padding": pick(draw, "SAME", "SAME", "VALID"),
        "stride_h": stride,
        "stride_w": stride,
    }
    verify_run(conv(type[shape], filter, depthwise, dilation_h_factor=pick(draw, 1, 2), **options))


@pytest.mark.parametrize(
    ("depthwise", "scheme"),
    [(depthwise, scheme) for scheme in DEPTHWISE_SCHEMES for depthwise in (False, True)]
    + [(False, scheme) for scheme in (INT16X8_NARROW, INT16X4, HYBRID4)],
    ids=str,
)
def test_any_quantized_convolution(draw, depthwise, scheme):
    height, width, rows, columns = draw.integers(1, [9, 17, 4, 4]).tolist()
    inputs, factor = pick(draw, 1, 3, 8, 16, 20, 70), pick(draw, 1, 1, 2, 8)
    groups = 1 if depthwise else pick(draw, 1, 1, 1, 2)
    outputs = inputs * factor if depthwise else pick(draw, 1, 8, 16, 19, 40) * groups
    filter = (1, rows, columns, outputs) if depthwise else (outputs, rows, columns, inputs)
    # With one scale, these hybrid kernels read past its end or refuse.
    per_channel = True if scheme.x == "float32" and (depthwise or groups > 1) else None
    x, w, bias, out = scheme.operands(draw, filter, 3 if depthwise else 0, per_channel)
    strides = draw.integers(1, 4, 2).tolist()
    case = Case(
        "tfl.depthwise_conv_2d" if depthwise else "tfl.conv_2d",
        x[pick(draw, 1, 2), height + 4, width + 4, inputs * groups],
        w,
        bias,
        out=out,
        padding=pick(draw, "SAME", "VALID"),
        stride_h=strides[0],
        stride_w=strides[1],
        dilation_h_factor=pick(draw, 1, 1, 2),
        dilation_w_factor=pick(draw, 1, 1, 2),
        exact=True,
        **any_activation(draw),
    )
    verify_run(case)


@pytest.mark.parametrize(
    ("operands", "reason"),
    [
        ((f32[1, 4, 4, 3], f32[2, 1, 1, 2], f32[2]), "does not fit an input of 3 channels"),
        ((f32[1, 4, 4, 2], f32[2, 1, 1, 2], f32[3]), "3 elements for 2 channels"),
        ((qu8(1)[1, 4, 4, 2], qi8(1)[2, 1, 1, 2], qi32(1)[2]), "cannot take weights of int8"),
        ((qi8(1)[1, 4, 4, 2], f32[2, 1, 1, 2], f32[2]), "takes a float input"),
        ((f32[1, 4, 4, 2], qi8([1, 2], axis=3)[2, 1, 1, 2], f32[2]), "along their output channels"),
    ],
)
def test_refuses(operands, reason):
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(Case("tfl.conv_2d", *operands, **SAME).draft).lower()
