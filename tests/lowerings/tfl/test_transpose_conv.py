import struct

import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    Graph,
    const,
    f32,
    given,
    i32,
    pick,
    qi8,
    qi32,
    verify,
    verify_run,
)
from tests.lowerings.tfl.products import (
    FLOAT,
    HYBRID,
    INT8,
    INT16X8,
    INT16X8_NARROW,
    UINT8,
    any_activation,
)

MEDIAPIPE = "tfl.custom.Convolution2DTransposeBias"


def input_sizes(sizes, filter, strides, padding):
    reaches = [1, 1] if padding == "SAME" else filter[1:3]
    return [(n - k) // s + 1 for n, k, s in zip(sizes, reaches, strides, strict=True)]


def transposed(scheme, sizes, filter, strides, padding, rng=None, biased=True, **options):
    """`sizes` are the result's."""
    x, w, bias, out = scheme.operands(rng or np.random.default_rng(0), filter, 0)
    return Case(
        "tfl.transpose_conv",
        [2, *sizes, filter[0]],
        w,
        x[2, *input_sizes(sizes, filter, strides, padding), filter[3]],
        *[bias] * biased,
        out=out,
        padding=padding,
        stride_h=strides[0],
        stride_w=strides[1],
        grad=scheme != HYBRID,
        id=f"{scheme}-{padding}",
        **options,
    )


def in_one_row(x, filter, width, id):
    shape, w = [1, 1, width, 1], const(np.reshape(filter, (1, 1, -1, 1)), f32)
    x = given(np.reshape(x, (1, 1, -1, 1)), f32)
    return Case(
        "tfl.transpose_conv",
        shape,
        w,
        x,
        out=f32,
        padding="SAME",
        stride_h=1,
        stride_w=2,
        exact=True,
        id=id,
    )


def doubling(shape):
    """The output shape is computed from the input's, as Keras does."""
    g = Graph("computed-shape")
    x = g.input(f32[shape])
    sizes = g.op(
        "tfl.mul", g.op("tfl.shape", x, out=i32[4], out_type="INT32"), [1, 2, 2, 1], out=i32[4]
    )
    w = const(f32[2, 3, 3, 2])
    options = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
    return Case(g.returns(g.op("tfl.transpose_conv", sizes, w, x, out=f32, **options)))


def in_3d(shape, filter, x, *bias, strides, padding, **options):
    options |= dict(zip(["stride_d", "stride_h", "stride_w"], strides, strict=True))
    return Case(
        "tfl.conv_3d_transpose", shape, filter, x, *bias, out=f32, padding=padding, **options
    )


def mediapipe(x, filter, out, *options):
    operands = f32[x], const(f32[filter]), const(f32[filter[0]])
    return Case(
        MEDIAPIPE,
        *operands,
        out=f32[out],
        custom_option=struct.pack("<3i", *options),
        oracle="xnnpack",
    )


CASES = [
    in_one_row([1, 2], [1, 10, 100], 4, "transposed-convolution-width-4"),
    in_one_row([1, 2], [1, 10, 100], 3, "transposed-convolution-width-3"),
    in_one_row([1, np.nan, 2, 3], [1, 10, 100], 8, "nan-stays-local"),
    *(
        transposed(s, (8, 7), (3, 3, 4, 5), (2, 3), "SAME")
        for s in (FLOAT, INT8, UINT8, INT16X8, HYBRID)
    ),
    transposed(FLOAT, (9, 6), (4, 2, 2, 20), (3, 2), "VALID", fused_activation_function="RELU6"),
    transposed(FLOAT, (5, 5), (2, 3, 2, 2), (1, 1), "VALID", biased=False),
    transposed(UINT8, (7, 8), (2, 1, 2, 2), (2, 3), "VALID", biased=False),
    Case(
        "tfl.transpose_conv",
        [1, 6, 6, 2],
        f32[2, 3, 3, 4],
        f32[1, 3, 3, 4],
        f32[2],
        out=f32,
        padding="SAME",
        stride_h=2,
        stride_w=2,
        id="weights-as-inputs",
    ),
    Case(
        "tfl.transpose_conv",
        [1, 6, 6, 2],
        qi8(0.5)[2, 3, 3, 4],
        qi8(0.5, 9)[1, 3, 3, 4],
        qi32(0.25)[2],
        out=qi8(50),
        padding="SAME",
        stride_h=2,
        stride_w=2,
        id="weights-as-inputs",
    ),
    Case(
        "tfl.transpose_conv",
        given([1, 5, 6, 2]),
        const(f32[2, 3, 3, 4]),
        f32[1, 3, 3, 4],
        out=f32,
        padding="SAME",
        stride_h=2,
        stride_w=2,
        run_only=True,
        id="shape-as-input",
    ),
    doubling((B, 3, 4, 2)),
    doubling((1, B, B, 2)),
    in_3d(
        [2, 4, 5, 6, 3],
        const(f32[2, 3, 3, 3, 2]),
        f32[2, 2, 5, 2, 2],
        const(f32[3]),
        strides=(2, 1, 3),
        padding="SAME",
    ),
    in_3d(
        [1, 6, 7, 4, 2],
        f32[3, 2, 1, 2, 3],
        f32[1, 2, 3, 2, 3],
        strides=(2, 2, 2),
        padding="VALID",
        fused_activation_function="RELU",
    ),
    in_3d(
        [1, 6, 7, 5, 2],
        const(f32[2, 3, 2, 2, 1]),
        f32[1, 3, 4, 5, 1],
        strides=(2, 2, 1),
        padding="SAME",
        dilation_d_factor=3,
        dilation_h_factor=2,
    ),
    mediapipe((1, 4, 6, 5), (3, 2, 2, 5), (1, 8, 12, 3), 1, 2, 2),
    mediapipe((2, 3, 3, 2), (1, 4, 3, 2), (2, 6, 9, 1), 1, 3, 2),
    mediapipe((1, 3, 4, 2), (2, 3, 3, 2), (1, 7, 6, 2), 2, 1, 2),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("scheme", [FLOAT, INT8, UINT8, INT16X8, INT16X8_NARROW, HYBRID], ids=str)
def test_any_transposed_convolution(draw, scheme):
    filter = (pick(draw, 1, 3, 8), *draw.integers(1, 6, 2).tolist(), pick(draw, 1, 4, 20))
    sizes, strides = draw.integers(5, 14, 2).tolist(), draw.integers(1, 4, 2).tolist()
    padding, biased = pick(draw, "SAME", "VALID"), pick(draw, True, True, False)
    # LiteRT rounds each float product, so a clamp must not shrink the size that bounds the error.
    options = {} if scheme.x == "float32" else any_activation(draw)
    verify_run(transposed(scheme, sizes, filter, strides, padding, draw, biased, **options))


def test_mediapipe_size_follows_a_resized_input():
    options = struct.pack("<3i", 1, 2, 2)
    operands = f32[1, B, B, 5], const(f32[3, 2, 2, 5]), const(f32[3])
    model = bridge.load(
        Case(MEDIAPIPE, *operands, out=f32[1, 4, 4, 3], custom_option=options).draft
    )
    (y,) = model.run({"x0": np.zeros((1, 6, 8, 5), np.float32)}).values()
    assert y.shape == (1, 12, 16, 3)


@pytest.mark.parametrize(
    ("shape", "reason"), [([1, 9, 6, 2], "comes from an input of"), ([1, 6, 6, 3], "end in 2")]
)
def test_refuses_an_output_shape_that_does_not_fit(shape, reason):
    options = {"out": f32, "padding": "SAME", "stride_h": 2, "stride_w": 2}
    case = Case("tfl.transpose_conv", shape, f32[2, 3, 3, 4], f32[1, 3, 3, 4], **options)
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(case.draft).lower()
