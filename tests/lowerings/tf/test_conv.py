"""Where TensorFlow's CPU kernels lack a layout, groups or dilations, its XLA kernels answer."""

import numpy as np
import pytest

from tests.harness import B, bf16, const, f16, f32, f64, given, i32, pick, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf
from tests.harness.tensors import Dynamic

ONE, TWO = [1, 1, 1, 1], [1, 2, 2, 1]
SAME = {"strides": TWO, "padding": "SAME"}
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 3, 0, 1, 2, 0, 0]}
CUBE = {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}
ANY_IMAGE = f32[B, Dynamic(5), Dynamic(6), 2]
HALVES = 2**-8, "TensorFlow rounds to 16 bits after each term"


def with_gradients(op):
    """A convolution and its two gradient ops, which are given its result."""

    def function(x, w, **attributes):
        y, suffix = raw(op, x, w, **attributes), "V2" * (op == "Conv3D")
        sizes = x.shape.as_list() if x.shape.is_fully_defined() else tf.shape(x)
        return [
            y,
            raw(f"{op}BackpropInput{suffix}", sizes, w, y, **attributes),
            raw(f"{op}BackpropFilter{suffix}", x, w.shape.as_list(), y, **attributes),
        ]

    function.__name__ = op
    return function


regular, depthwise, cuboid = map(with_gradients, ["Conv2D", "DepthwiseConv2dNative", "Conv3D"])


def reported_widths(dy, w):
    options = {"strides": [1, 1, 2, 1], "padding": "SAME"}
    return [raw("Conv2DBackpropInput", sizes, w, dy, **options) for sizes in ([1, 1, 4, 1], [1, 3])]


def through_halves(x, w):
    return tf.cast(raw("Conv2D", tf.cast(x, tf.float16), tf.cast(w, tf.float16), **SAME), x.dtype)


def branches(x, w):
    """Their symbolic sizes must be seen to be equal."""
    options = {"strides": [1, 3, 3, 1], "padding": "SAME"}
    ys = [raw("Conv2D", x, w[:size, :size], **options) for size in (1, 2, 4)]
    return sum(ys, raw("MaxPool", x, ksize=[1, 2, 3, 1], **options))


CASES = [
    TfCase(branches, ANY_IMAGE, const(f32[4, 4, 2, 2]), grad=False),
    TfCase("tf.Conv2D", f32[B, 5, 6, 20], const(f32[3, 3, 20, 4]), **SAME),
    TfCase(
        "tf.Conv2D",
        f32[1, 6, 7, 4],
        const(f32[2, 3, 2, 6]),
        strides=ONE,
        dilations=[1, 3, 2, 1],
        **EXPLICIT,
        id="groups",
        grad=False,
    ),
    TfCase(
        "tf.Conv2D",
        f32[1, Dynamic(2), 4, 1],
        f32[3, 3, 1, 2],
        strides=ONE,
        padding="VALID",
        id="empty",
        grad=False,
    ),
    TfCase("tf.DepthwiseConv2dNative", ANY_IMAGE, const(f32[3, 3, 2, 1]), **SAME),
    TfCase("tf.Conv2D", i32[1, 3, 4, 2].within(-(2**30), 2**30), i32[2, 2, 2, 3], **SAME),
    TfCase(
        through_halves,
        given(np.ones((1, 2, 2, 2)), f32),
        given(np.ones((2, 2, 2, 1)), f32),
    ),
    TfCase(regular, f32[B, 5, 6, 2], f32[3, 2, 2, 3], **SAME),
    TfCase(regular, ANY_IMAGE, const(f32[3, 2, 2, 3]), **SAME, grad=False),
    TfCase(
        "tf.Conv2D", f64[1, 5, 4, 2], f64[2, 3, 2, 1], strides=[1, 3, 2, 1], **EXPLICIT, grad=False
    ),
    TfCase("tf.Conv2D", bf16[1, 3, 3, 1].within(0, 1), bf16[2, 2, 1, 2].within(0, 1), **SAME),
    TfCase(
        depthwise, f16[1, 3, 3, 2].within(0, 1), f16[2, 2, 2, 1].within(0, 1), **SAME, loose=HALVES
    ),
    TfCase(depthwise, f32[B, 5, 4, 3], f32[2, 2, 3, 2], strides=TWO, **EXPLICIT),
    TfCase(cuboid, f32[B, 3, 3, 4, 2], f32[2, 1, 3, 2, 2], **CUBE, grad=False),
    TfCase(
        reported_widths, given([[[[1.0], [2]]]]), const([[[[1.0]], [[10]], [[100]]]]), exact=True
    ),
    TfCase("tf.Conv", f32[B, 3, 4, 5, 2], f32[2, 2, 2, 3], **SAME, batch_dims=2),
    TfCase(
        "tf.Conv",
        f32[2, 4, 3, 3, 4],
        f32[2, 2, 2, 2, 6],
        strides=[1, 1, 1, 2, 1],
        padding="VALID",
        data_format="CHANNELS_FIRST",
        groups=2,
        oracle=lambda x, w: tf.transpose(
            tf.function(raw, jit_compile=True, autograph=False)(
                "Conv3D",
                tf.transpose(x, [0, 2, 3, 4, 1]),
                w,
                strides=[1, 1, 2, 1, 1],
                padding="VALID",
            ),
            [0, 4, 1, 2, 3],
        ),
        grad=False,
    ),
    TfCase(
        "tf.Conv2D",
        f32[1, Dynamic(2), 4, 1],
        f32[4, 1, 1, 1],
        strides=ONE,
        padding="VALID",
        fails="does not fit",
    ),
    TfCase(
        "tf.Conv2DBackpropInput",
        [1, 4, 4, 1],
        f32[2, 2, 1, 1],
        f32[1, Dynamic(3), 2, 1],
        **SAME,
        fails="out_backprop",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_any_geometry(draw):
    rng = draw
    function, first = pick(rng, regular, depthwise), pick(rng, False, True)
    inputs, groups, outputs, stride = rng.integers(1, 4, 4).tolist()
    sizes, dilations = rng.integers(1, 4, 2).tolist(), rng.integers(1, 3, 2).tolist()
    image = [(k - 1) * d + int(rng.integers(1, 6)) for k, d in zip(sizes, dilations, strict=True)]

    def ordered(batch, spatial, channels):
        return [batch, channels, *spatial] if first else [batch, *spatial, channels]

    options = {"padding": pick(rng, "SAME", "VALID", "EXPLICIT")}
    if options["padding"] == "EXPLICIT":
        pads = ordered([0, 0], rng.integers(0, 4, (2, 2)).tolist(), [0, 0])
        options["explicit_paddings"] = np.ravel(pads).tolist()
    channels = (inputs * groups, outputs) if function is depthwise else (inputs, outputs * groups)
    case = TfCase(
        function,
        f32[ordered(2, image, inputs * groups)].within(0, 1),
        const(f32[*sizes, *channels].within(0, 1)),
        strides=ordered(1, [stride, stride], 1),
        dilations=ordered(1, dilations, 1),
        data_format="NCHW" if first else "NHWC",
        oracle="xla",
        **options,
    )
    verify_run(case)
