"""Where TensorFlow's own kernels lack a fusion, the unfused graph answers."""

import pytest

from tests.harness import B, const, f32, verify
from tests.harness.tensorflow import TfCase, raw, tf

SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
VECTORS = f32[4], f32[4], const(f32[4]), const(f32[4].within(0.1, 2))
MARGINS = [[0, 0], [1, 2], [2, 0], [0, 0]]
UNFUSED = {
    "GeluApproximate": lambda y: tf.nn.gelu(y, approximate=True),
    "GeluExact": tf.nn.gelu,
    "Sigmoid": tf.sigmoid,
    "Tanh": tf.tanh,
    "_FusedHardSwish": lambda y: y * tf.nn.relu6(y + 3) / 6,
    "_MklSwish": lambda y: y * tf.sigmoid(y),
}


def products(a, b, bias, activations):
    options = {"transpose_b": True, "leakyrelu_alpha": 0.3}
    return [
        raw("_FusedMatMul", a, b, [bias], fused_ops=["BiasAdd", name], **options)
        for name in activations
    ]


def convolutions(x, w, *vectors):
    return [
        raw(
            "_FusedConv2D",
            x,
            w,
            list(arguments),
            [],
            num_args=len(arguments),
            fused_ops=ops,
            **SAME,
        )
        for ops, arguments in [(["BiasAdd"], vectors[:1]), (["FusedBatchNorm", "Relu6"], vectors)]
    ]


def mirrored(x, w):
    return [
        raw("FusedPadConv2D", x, MARGINS, w, mode="REFLECT", **SAME),
        raw(
            "FusedResizeAndPadConv2D",
            x,
            [4, 5],
            MARGINS,
            w,
            mode="SYMMETRIC",
            resize_align_corners=True,
            **SAME,
        ),
    ]


def depthwise(x, w, bias, side):
    ops = ["BiasAdd", "Add", "Relu"]
    return raw("_FusedDepthwiseConv2dNative", x, w, [bias, side], fused_ops=ops, **SAME)


def batch_norm(x, side, *vectors):
    options = {"activation_mode": "Relu", "is_training": False}
    return raw("_FusedBatchNormEx", x, *vectors, [side], **options)[0]


CASES = [
    TfCase(products, f32[B, 3], f32[4, 3], f32[4], activations=["Relu", "Elu", "LeakyRelu"]),
    TfCase(
        products,
        *(f32[shape].within(-1, 1) for shape in ((2, 3), (4, 3), 4)),
        activations=UNFUSED,
        oracle=lambda a, b, c: [f(a @ tf.transpose(b) + c) for f in UNFUSED.values()],
    ),
    TfCase(convolutions, f32[B, 3, 3, 2], const(f32[2, 2, 2, 4]), *VECTORS),
    TfCase(
        lambda x, w: raw("FusedPadConv2D", x, MARGINS, w, mode="REFLECT", **SAME),
        *(f32[B, 3, 3, 2], const(f32[2, 2, 2, 1])),
        oracle=lambda x, w: raw("Conv2D", tf.pad(x, MARGINS, "REFLECT"), w, **SAME),
        grad=False,
    ),
    TfCase(mirrored, f32[1, 3, 3, 2], const(f32[2, 2, 2, 1])),
    TfCase(
        depthwise,
        *(f32[B, 3, 3, 2], const(f32[2, 2, 2, 2]), f32[4], f32[B, 3, 3, 4]),
        oracle=lambda x, w, b, side: tf.nn.relu(tf.nn.depthwise_conv2d(x, w, **SAME) + b + side),
    ),
    TfCase(
        batch_norm,
        *(f32[B, 2, 2, 4], f32[B, 2, 2, 4], *VECTORS),
        oracle=lambda x, side, *vectors: tf.nn.relu(
            raw("FusedBatchNormV3", x, *vectors, is_training=False)[0] + side
        ),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
