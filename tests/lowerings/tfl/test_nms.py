import numpy as np
import pytest

from tests.harness import B, Case, f32, given, i32, pick, verify, verify_run

ROW = given(np.float32([[k, 0, k + 1, 1] for k in range(9)]))


def hard(boxes, scores, size, iou, floor, **row):
    return Case(
        "tfl.non_max_suppression_v4", boxes, scores, size, iou, floor, out=[i32, i32], **row
    )


def soft(*operands, **row):
    return Case("tfl.non_max_suppression_v5", *operands, out=[i32, f32, i32], **row)


CASES = [
    hard(f32[60, 4], f32[60], 20, 0.3, -1.0),
    hard(f32[B, 4], f32[B], 5, given(0.5), given(-np.inf)),
    hard(f32[0, 4], f32[0], 3, 0.5, 0.0),
    hard(f32[4, 4], f32[4], 0, 0.5, 0.0, id="none-wanted"),
    hard(f32[9, 4], f32[9], given(4), 0.5, 0.0, run_only=True, id="size-as-input"),
    hard(ROW, given([0.5] * 9), 11, 0.5, 0.0, id="ties"),
    soft(f32[40, 4], f32[40], 12, 1.0, 0.1, 0.5),
    soft(f32[4, 4], f32[4], 2, 0.5, 0.0, given(-1.0), fails="sigma", id="negative-sigma"),
]
EDGES = [
    hard(f32[4, 4], f32[4], 3, 0.5, 9.0, id="none-good"),
    hard(f32[30, 4], f32[30], 30, 1.0, -9.0, id="only-itself"),
    hard(f32[9, 4], f32[9], 12, 1.5, 0.0, id="not-even-itself"),
    hard(ROW, given([np.nan, 1, np.inf, -np.inf, 0.5, 0, 2, 3, 4]), 9, 0.5, 0.0, id="nan"),
    hard(given([[0.0, 0, 1, 1], [0, 0, 1, 2]]), given([1.0, 2]), 2, 0.5, 0.0, id="on-threshold"),
    hard(given([[0.0, 0, 1, 1], [0, 0, 0, 2]]), given([1.0, 2]), 3, 0.5, 0.0, id="no-area"),
    soft(f32[40, 4], f32[40], 50, 0.4, 0.0, 0.0, id="hard"),
    soft(f32[30, 4], f32[30], 30, 0.6, -3.0, given(0.25), id="negative-scores"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("case", EDGES, ids=str)
def test_edges(case):
    verify_run(case)


@pytest.mark.parametrize("sigma", [0.0, 0.5])
def test_any_coarse_scores(draw, sigma):
    """Scores and corners that were quantized tie often."""
    n = pick(draw, 2, 15, 100, 600)
    corners = draw.integers(0, 16, (n, 2))
    boxes = np.hstack([corners, corners + draw.integers(1, 8, (n, 2))]) / 16
    scores = draw.integers(0, pick(draw, 3, 256), n) / 256
    size, iou = int(draw.integers(1, 60)), pick(draw, 0.25, 0.5, 1.0)
    verify_run(soft(given(boxes, f32), given(scores, f32), size, iou, 0.001, sigma))
