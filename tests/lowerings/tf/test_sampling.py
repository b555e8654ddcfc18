import itertools

import numpy as np
import pytest

import bridge
from tests.harness import B, f16, f32, given, i32, pick, u8, verify, verify_run
from tests.harness.tensorflow import TfCase, raw
from tests.harness.tensors import Dynamic

BOXES, TWO = f32[Dynamic(5), 4].within(-0.2, 1.2), i32[Dynamic(5)].within(0, 1)
IMAGE = f32[1, 3, 3, 1]
TRANSFORMS = given(
    [[0.9, 0.3, -1.2, -0.4, 1.1, 0.7, 0.02, -0.03], [3.1, 0.2, -9.3, 1.3, -2.7, 6.1, 0, 0]]
)


def crops(x, boxes, images, size=(4, 3)):
    return [
        raw("CropAndResize", x, boxes, images, size, extrapolation_value=7),
        raw("CropAndResize", x, boxes, images, [1, 5], method="nearest"),
    ]


def glimpses(x, offsets):
    options = {"noise": "zero", "uniform_noise": False}
    return [
        raw(op, x, [3, 4], offsets * (1 if normalized else 3), centered=c, **options, **scaled)
        for op in ("ExtractGlimpse", "ExtractGlimpseV2")
        for c, normalized in itertools.product([False, True], repeat=2)
        for scaled in [{"normalized": normalized}]
    ]


def warps(x, transforms, modes=("REFLECT", "CONSTANT"), interpolation="BILINEAR"):
    operands, options = (x, transforms, [5, 6]), {"interpolation": interpolation}
    return [
        raw("ImageProjectiveTransformV2", *operands, fill_mode=modes[0], **options),
        raw("ImageProjectiveTransformV3", *operands, 3.0, fill_mode=modes[1], **options),
    ]


CASES = [
    TfCase(crops, f32[B, 6, 7, 2], BOXES, TWO, exact=True),
    TfCase(crops, f16[1, 2, 2, 1], f32[0, 4], i32[0]),
    TfCase("tf.CropAndResize", IMAGE, [[0.0, 0, 1, 1]], given([1]), [2, 2], fails="out of range"),
    TfCase(glimpses, f32[B, 6, 5, 2], f32[B, 2].within(-1, 1)),
    TfCase("tf.ExtractGlimpseV2", f32[2, 8, 8, 1], [2, 3], f32[2, 2].within(-0.3, 0.3)),
    TfCase(warps, f32[B, 4, 5, 2], TRANSFORMS, exact=True),
    TfCase(
        warps,
        u8[B, 4, 2, 1],
        given([[1, 0.3, 0.2, 0.4, 1, -2.2, -0.5, 0]]),
        modes=("NEAREST", "WRAP"),
        interpolation="NEAREST",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_a_box_that_ends_on_the_edge(draw):
    """Rounding puts the last pixel of some of these outside."""
    boxes = given(np.hstack([draw.random((40, 2)), np.ones((40, 2))]), f32)
    x, size = u8[1, *draw.integers(1, 30, 2).tolist(), 1], [pick(draw, 7, 14), pick(draw, 1, 11)]
    verify_run(TfCase(crops, x, boxes, [0] * 40, size=size, exact=True))


def test_noise_outside_a_glimpse_is_refused():
    model = TfCase("tf.ExtractGlimpseV2", IMAGE, [5, 5], [[0.0, 0]]).load()
    with pytest.raises(bridge.RunFailed, match="noise='zero'"):
        model.run({model.inputs[0].name: np.zeros(IMAGE.shape, np.float32)})
