import numpy as np
import pytest

from tests.harness import B, Dynamic, f16, f32, given, pick, verify, verify_run
from tests.harness.tensorflow import TfCase, raw

N = Dynamic(30)
BOXES, SCORES = f32[N, 4].within(0, 1), f32[N]
# Equal scores, a repeated box, one without area, and an overlap of exactly one half.
EDGES = given(
    [[0, 0, 1, 1.0], [1, 1, 0, 0], [0, 0, 1, 2], [3, 3, 3, 3], [5, 5, 6, 6], [7, 7, 8, 8]]
)


def hard(boxes, scores, iou):
    return [
        raw("NonMaxSuppression", boxes, scores, 40),
        raw("NonMaxSuppressionV2", boxes, scores, 4, iou),
        raw("NonMaxSuppressionV3", boxes, scores, 0, iou, 0.0),
        raw("NonMaxSuppressionV4", boxes, scores, 35, iou, 0.1, pad_to_max_output_size=True),
    ]


def soft(boxes, scores, sigma):
    return [
        raw("NonMaxSuppressionV5", boxes, scores, 25, 0.2, -np.inf, sigma),
        raw("NonMaxSuppressionV5", boxes, scores, 25, 0.2, 0.4, 0.1, pad_to_max_output_size=True),
    ]


def combined(boxes, scores, sizes=(3, 8), floor=0.0, **options):
    return raw("CombinedNonMaxSuppression", boxes, scores, *sizes, 0.3, floor, **options)


CASES = [
    TfCase("tf.NonMaxSuppressionV3", BOXES, SCORES, 9, f32[()].within(0, 0.5), 0.1),
    TfCase(hard, EDGES, given([1, 1, 1, 2, np.nan, -np.inf]), 0.5, grad=False),
    TfCase("tf.NonMaxSuppressionV2", f32[0, 4], f32[0], 2, given(1.5), fails="from 0 to 1"),
    TfCase(hard, f32[0, 4], f32[0], 0.5),
    TfCase(soft, BOXES, SCORES, given(0.3)),
    TfCase("tf.NonMaxSuppressionWithOverlaps", f32[9, 9], f32[9], 7, 1.0, -1.0),
    TfCase(combined, f32[B, 12, 1, 4], f32[B, 12, 4], sizes=(3, 14), grad=False),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_half_precision_and_a_sigma_of_zero():
    limits = np.float16(0.2), np.float16(0), given(0, f16)
    verify_run(TfCase("tf.NonMaxSuppressionV5", f16[30, 4], f16[30], 9, *limits))


def test_combined_with_equal_scores(draw):
    """A score below -1 comes after the vacant slots."""
    n, classes = int(draw.integers(1, 60)), pick(draw, 1, 3, 12)
    scores = given(draw.integers(-5, 5, (4, n, classes)) / 4, f32)
    options = {
        "sizes": (pick(draw, 2, 9, 30), pick(draw, 5, 40, 200)),
        "floor": pick(draw, 0.0, -np.inf),
        "pad_per_class": pick(draw, False, True),
        "clip_boxes": pick(draw, False, True),
    }
    verify_run(TfCase(combined, f32[4, n, pick(draw, 1, classes), 4], scores, **options))
