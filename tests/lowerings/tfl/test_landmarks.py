"""LiteRT has no kernels for these. The oracles restate MediaPipe's, in float64."""

import functools

import numpy as np
import pytest

import bridge
from tests.harness import B, Case, f32, given, verify


def affine(scale=(1, 1), angle=0, shift=(0, 0)):
    matrix = np.eye(4)
    matrix[:2, :2] = np.multiply(
        [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], scale
    )
    matrix[:2, 3] = shift
    return matrix


def box(points, angle):
    turned = points @ affine(angle=angle)[:2, :2].T
    low, high = turned.min(0), turned.max(0)
    return high - low, affine(angle=-angle)[:2, :2] @ (low + high) / 2


def transform_v1(landmarks, *, subset, landmarks_range, input_hw, output_hw, **options):
    points = landmarks.reshape(-1, 3)[:, :2]
    dx, dy = points[options["right_rotation_idx"]] - points[options["left_rotation_idx"]]
    angle = -np.arctan(dy / dx)
    size, centre = box(points[subset], angle)
    half = (np.flip(input_hw) - 1) / 2
    return (
        affine(half, shift=half)
        @ affine(angle=-angle, shift=centre / landmarks_range * 2 - 1)
        @ affine(size * options["bbox_size_multiplier"] / landmarks_range)
        @ affine(2 / (np.flip(output_hw) - 1), shift=(-1, -1))
    )


def transform_v2(landmarks, *, subset_idxs, scale_x, scale_y, **options):
    points = landmarks[:, :2]
    dx, dy = points[options["right_rotation_idx"]] - points[options["left_rotation_idx"]]
    angle = options["target_rotation_radians"] - np.arctan2(dy, dx)
    size, centre = box(points[subset_idxs], angle)
    counts = np.array([options["output_width"], options["output_height"]])
    scaling = affine(size * (scale_x, scale_y) / counts)
    return affine(shift=centre) @ affine(angle=-angle) @ scaling @ affine(shift=-counts / 2)


def moved(landmarks, matrix, dimensions=None, scale=1):
    points = landmarks.reshape(-1, dimensions or landmarks.shape[-1]).copy()
    matrix = matrix.reshape(4, 4)
    points[:, :2] = points[:, :2] @ matrix[:2, :2].T + matrix[:2, 3] * scale
    return points.reshape(landmarks.shape)


def sampled(image, x, y):
    rows, columns = np.indices(image.shape[:2])
    weights = np.maximum(1 - abs(rows - y), 0) * np.maximum(1 - abs(columns - x), 0)
    return np.tensordot(weights, image, 2)


def cropped(image, matrix, output_size=None, output_height=0, output_width=0, mode=None):
    sizes, centre = (output_size, 0) if output_size else ((output_height, output_width), 0.5)
    crop = np.zeros((*sizes, image.shape[2]))
    for row, column in np.ndindex(*sizes):
        x, y, *_ = matrix.reshape(4, 4) @ [column + centre, row + centre, 0, 1] - centre
        if 0 <= x <= image.shape[1] - 1 and 0 <= y <= image.shape[0] - 1:
            crop[row, column] = sampled(image, x, y)
    return crop


def warped(image, warp):
    return np.array([[sampled(image, x, y) for x, y in row] for row in warp])


def mediapipe(op, function, *operands, grad=True, **options):
    def oracle(*batches):
        samples = zip(*(x.astype(float) for x in batches), strict=True)
        return [np.float32([function(*xs, **options) for xs in samples])]

    return Case(f"tfl.custom.{op}", *operands, oracle=oracle, grad=grad, **options)


to_transform = functools.partial(
    mediapipe, "Landmarks2TransformMatrix", left_rotation_idx=1, right_rotation_idx=4
)
V2 = {
    "subset_idxs": [0, 2, 5, 4],
    "target_rotation_radians": 0.25,
    "output_height": 16,
    "output_width": 12,
    "scale_x": 1.5,
    "scale_y": 1.25,
}
TURN = given(np.float32([affine((0.8, 0.9), 0.4, (0.3, 1.2))]))
CASES = [
    to_transform(
        transform_v1,
        f32[1, 1, 1, 18].within(0, 20),
        subset=[0, 2, 5],
        dimensions=3,
        landmarks_range=20,
        bbox_size_multiplier=1.5,
        input_hw=[24, 32],
        output_hw=[8, 6],
    ),
    to_transform(transform_v2, f32[B, 6, 3].within(0, 20), **V2),
    mediapipe(
        "TransformLandmarks", moved, f32[1, 2, 1, 6], f32[1, 1, 4, 4], dimensions=2, scale=0.5
    ),
    mediapipe("TransformLandmarks", moved, f32[1, 1, 1, 6], f32[1, 4, 4], dimensions=3),
    mediapipe("TransformLandmarks", moved, f32[B, 5, 3], f32[B, 4, 4]),
    mediapipe("TransformLandmarks", moved, f32[1, 5, 2], f32[1, 4, 4]),
    mediapipe(
        "TransformTensor", cropped, f32[1, 5, 6, 2], TURN, output_size=[4, 7], mode="bilinear"
    ),
    mediapipe(
        "TransformTensorBilinear", cropped, f32[1, 5, 6, 2], TURN, output_height=4, output_width=7
    ),
    mediapipe(
        "TransformTensorBilinear",
        cropped,
        f32[1, 3, 3, 1],
        given(np.float32([affine()])),
        output_height=4,
        output_width=4,
        grad=False,
    ),
    mediapipe("Resampler", warped, f32[B, 3, 4, 2], f32[B, 3, 4, 2].within(-1.5, 4.5), grad=False),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_mediapipe(case):
    verify(case)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subset_idxs": [6]}, "some of the 6"),
        ({"output_width": 0}, "at least 1"),
        ({"scale_x": "a"}, "finite number"),
    ],
)
def test_bad_options_are_refused(change, message):
    with pytest.raises(bridge.UnsupportedModel, match=message):
        bridge.load(to_transform(None, f32[1, 6, 3], **V2 | change).draft).lower()
