import numpy as np
import pytest

from lowerings.filters import KERNELS
from tests.harness import B, bf16, f32, f64, given, pick, u8, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf
from tests.harness.tensors import Dynamic

CORNERS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
ANY_SIZE = f32[1, Dynamic(7), Dynamic(5), 2]
WITH_NAN = given(
    np.float32(np.where(np.arange(120) == 50, np.nan, np.arange(120))).reshape(1, 12, 10, 1)
)


def plain(x, size):
    ops = "ResizeBilinear", "ResizeNearestNeighbor"
    return [raw(op, x, size, **options) for op in ops for options in CORNERS]


def filtered(x, size):
    areas = [raw("ResizeArea", x, size, **options) for options in CORNERS[:2]]
    return [*(raw("ResizeBicubic", x, size, **options) for options in CORNERS), *areas]


def types(*xs):
    ops = "ResizeBilinear", "ResizeNearestNeighbor"
    return [raw("ResizeArea", xs[0], [2, 2]), *(raw(op, x, [4, 3]) for op in ops for x in xs)]


def any_size(x):
    return [
        raw("ResizeBilinear", x, [3, 8], half_pixel_centers=True),
        raw("ResizeNearestNeighbor", x, tf.shape(x)[1:3], align_corners=True),
        raw("ResizeBicubic", x, [3, 8]),
        raw("ResizeArea", x, [3, 8]),
    ]


def windowed(x, scale, shift, kernels=tuple(KERNELS), **options):
    operands = x, [6, 7], scale, shift
    return [raw("ScaleAndTranslate", *operands, kernel_type=name, **options) for name in kernels]


def one_nan(x, scale):
    y = raw("ScaleAndTranslate", x, [6, 7], scale, [0.1, 0.1], kernel_type="Triangle")
    return y[:, :, 4:], y[:, 2, 0]


def gradients(g, x):
    return [
        raw("ResizeBilinearGrad", g, x, half_pixel_centers=True),
        raw("ResizeBicubicGrad", g, x, align_corners=True),
        raw("ResizeNearestNeighborGrad", g, x.shape[1:3], half_pixel_centers=True),
    ]


def fused(x, w):
    operands = x, [6, 5], [[0, 0], [2, 1], [1, 2], [0, 0]], w
    return [
        raw("FusedResizeAndPadConv2D", *operands, mode=mode, strides=[1, 2, 1, 1], **options)
        for mode, options in (
            ("REFLECT", {"padding": "SAME"}),
            ("SYMMETRIC", {"padding": "VALID", "resize_align_corners": True}),
        )
    ]


CASES = [
    TfCase(
        "tf.ResizeBilinear",
        given([[[[0.0], [10], [20], [70]]]]),
        [1, 2],
        half_pixel_centers=True,
        exact=True,
    ),
    TfCase(plain, f32[B, 5, 4, 3], [3, 8], exact=True),
    TfCase(plain, given(np.full((1, 2, 2, 1), np.inf), f32), [2, 2], grad=False),
    TfCase(types, *(type[1, 3, 3, 1] for type in (u8, bf16, f64))),
    TfCase(filtered, f32[B, 40, 4, 3], [2, 9]),
    TfCase(any_size, ANY_SIZE),
    TfCase(windowed, u8[1, 14, 4, 1], [0.4, 1.7], [0.8, -0.3]),
    TfCase(windowed, f32[B, 9, 4, 2], given([0.6, 2]), f32[2], kernels=["box"], antialias=False),
    TfCase(one_nan, WITH_NAN, given([0.5, 0.7]), grad=False),
    TfCase(gradients, f32[B, 7, 2, 2], f32[B, 3, 5, 2]),
    TfCase(fused, f32[1, 4, 3, 2], f32[3, 2, 2, 3]),
    TfCase("tf.ResizeBilinear", f32[1, 2, 2, 1], given([3, 3]), run_only=True),
    TfCase("tf.ResizeBilinear", f32[1, 2, 3, 1], given([0, 3]), fails="cannot resize"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_any_sizes(draw):
    old, new = draw.integers(1, 24, (2, 2)).tolist()
    verify_run(TfCase(pick(draw, plain, filtered), f32[1, *old, pick(draw, 1, 3)], new))
