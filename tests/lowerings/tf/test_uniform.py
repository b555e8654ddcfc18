import numpy as np
import pytest

from tests.harness import B, const, f32, given, i8, i32, pick, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf

WHOLE = 0.037, 5
CHANNELS = [0.01, 0.02, 0.5, 0.003], [-3, 0, 7, 100]


def bounds(*roles, low=-128, high=127):
    ends = ("min", low), ("max", high)
    return {f"{role}quantization_{end}_val": value for role in roles for end, value in ends}


WIDE = {"low": -(2**31), "high": 2**31 - 1}


def conversions(x, scales, zero_points):
    codes = raw("UniformQuantize", x, *WHOLE, Tout=tf.qint32, **bounds("", low=-40, high=50))
    along = {"quantization_axis": 1, **bounds("")}
    narrow = raw("UniformQuantize", x, scales, zero_points, Tout=tf.qint8, **along)
    sides = {"Tout": tf.qint8, **bounds("input_", "output_")}
    return [
        codes,
        narrow,
        raw("UniformDequantize", narrow, scales, zero_points, Tout=tf.float32, **along),
        raw("UniformRequantize", codes, *WHOLE, *CHANNELS, output_quantization_axis=1, **sides),
        raw("UniformRequantize", narrow, *CHANNELS, 0.04, -1, input_quantization_axis=1, **sides),
    ]


def sums(x, y):
    x, y = tf.bitcast(x, tf.qint32), tf.bitcast(y, tf.qint32)
    sides = bounds("lhs_", "rhs_", "output_", low=-900, high=5000)
    axes = {"lhs_quantization_axis": 1, "rhs_quantization_axis": 0, "output_quantization_axis": 1}
    high = tf.constant(np.int32([500, 0, 90, 7]), tf.qint32)
    return [
        raw("UniformQuantizedAdd", x, y, 0.5, 1, 0.25, -2, 1.0, 3, **sides),
        raw("UniformQuantizedAdd", x, y, *CHANNELS * 2, [0.02] * 4, [1, 2, 3, 4], **sides, **axes),
        raw(
            "UniformQuantizedClipByValue", x, y, high, *CHANNELS, quantization_axis=1, **bounds("")
        ),
    ]


def products(x, w, op="Dot", weights=WHOLE, axis=-1, **options):
    w, options = tf.bitcast(w, tf.qint8), options | bounds("rhs_") | {"rhs_quantization_axis": axis}
    codes = raw("UniformQuantize", x, 0.016, -9, Tout=tf.qint8, **bounds(""))
    sides = {"Tout": tf.qint32, **bounds("lhs_"), **bounds("output_", **WIDE)}
    return [
        raw(f"UniformQuantized{op}", codes, w, 0.016, -9, *weights, 0.003, 4, **sides, **options),
        raw(f"UniformQuantized{op}Hybrid", x, w, *weights, Tout=tf.float32, **options),
    ]


def convolution(x, w, **options):
    return TfCase(products, x, w, op="Convolution", exact=True, **options)


# The dimension numbers of NHWC images and HWIO filters.
NHWC = b"\x10\x03\x1a\x02\x01\x02\x20\x02\x28\x03\x32\x02\x00\x01\x40\x03\x4a\x02\x01\x02"

CASES = [
    TfCase(conversions, f32[B, 4, 30], given(CHANNELS[0]), given(CHANNELS[1]), exact=True),
    TfCase(conversions, const(f32[2, 4, 30]), *CHANNELS, exact=True),
    TfCase("tf.UniformQuantize", given([0.5, 1.5, 2.5, -0.5]), 1.0, 1, Tout=tf.qint8, **bounds("")),
    TfCase(products, f32[1, 2], i8[2, 2], weights=(-1.0, 0), fails="positive"),
    TfCase(sums, i32[B, 4], i32[4]),
    TfCase(products, f32[B, 9], i8[9, 4], weights=CHANNELS, axis=1, exact=True),
    TfCase(products, given([[0.0, 0], [1, 2], [-1, -3]]), const(i8[2, 3]), exact=True),
    convolution(
        f32[B, 5, 6, 2],
        const(i8[3, 2, 2, 4]),
        weights=(CHANNELS[0], [0] * 4),
        axis=3,
        padding="SAME",
        window_strides=[2, 1],
        dimension_numbers=NHWC,
    ),
    convolution(
        f32[4, 2, 5],
        i8[4, 2, 2],
        padding="EXPLICIT",
        explicit_padding=[2, 1],
        lhs_dilation=[2],
        batch_group_count=2,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_any_convolution(draw):
    groups, rank = pick(draw, 1, 2, 4), pick(draw, 1, 2)
    names = "window_strides", "lhs_dilation", "rhs_dilation"
    options = {name: draw.integers(1, 3, rank).tolist() for name in names}
    options |= pick(draw, {}, {"weights": CHANNELS, "axis": 0})
    x, w = f32[2, 4, *[5] * rank], const(i8[4, 4 // groups, *draw.integers(1, 4, rank).tolist()])
    padding = pick(draw, "SAME", "VALID")
    verify_run(convolution(x, w, padding=padding, feature_group_count=groups, **options))
