import numpy as np
import pytest

import bridge
from tests.harness import Case, any_quantized, const, f32, given, pick, qu8, verify, verify_run

OPTIONS = {
    "max_detections": 6,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.1,
    "nms_iou_threshold": 0.4,
    "num_classes": 5,
    "y_scale": 10.0,
    "x_scale": 9.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}
FLOAT = f32[1, 80, 4], f32[1, 80, 6], const(f32[80, 4].within(0.05, 1))
QUANTIZED = qu8(0.03, 120)[1, 81, 6], qu8(0.013, 77)[1, 81, 5], const(qu8(1 / 256)[81, 4])


class Detection(Case):
    """LiteRT leaves the rows that it does not fill as they were in memory; bridge gives 0."""

    def __init__(self, *operands, **options):
        self.options = OPTIONS | options
        op = "tfl.custom.TFLite_Detection_PostProcess"
        super().__init__(op, *operands, out=[f32] * 4, exact=True, **self.options)

    def answer(self, calls):
        answers = super().answer(calls)
        width = self.options["max_classes_per_detection"]
        for *results, count in answers:
            row = np.arange(results[0].shape[1])
            if self.options.get("use_regular_nms"):
                unwritten = row >= self.options["max_detections"]
            else:
                unwritten = (row // width >= count) | (row % width >= self.options["num_classes"])
            for y in results:
                y[0, unwritten] = 0
        return answers


CASES = [
    Detection(*QUANTIZED, id="fast"),
    Detection(*FLOAT, max_classes_per_detection=3, id="three-classes"),
    Detection(*FLOAT, use_regular_nms=True, max_detections=20, id="regular"),
    Detection(f32[1, 1, 4], f32[1, 1, 5], given([[0.5, 0.5, -1, 1]]), fails="negative height"),
]
EDGES = [
    Detection(*QUANTIZED, max_classes_per_detection=3, id="three-classes"),
    Detection(*FLOAT, max_detections=100, max_classes_per_detection=7, id="room-to-spare"),
    Detection(*FLOAT, nms_score_threshold=5, id="nothing"),
    Detection(
        *FLOAT,
        use_regular_nms=True,
        detections_per_class=1,
        max_classes_per_detection=2,
        id="one-for-each-class",
    ),
    Detection(FLOAT[0], QUANTIZED[1][1, 80, 2], f32[80, 4].within(0.1, 1), num_classes=1),
    Detection(f32[1, 0, 4], f32[1, 0, 5], f32[0, 4]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("case", EDGES, ids=str)
def test_edges(case):
    verify_run(case)


@pytest.mark.parametrize("regular", [False, True])
def test_any_quantized_detection(draw, regular):
    n, classes = pick(draw, 1, 7, 100, 1001), pick(draw, 1, 2, 9, 90)
    scores = any_quantized(draw, "uint8", (1, 2))[1, n, classes + pick(draw, 0, 1)]
    case = Detection(
        any_quantized(draw, "uint8", (2, 20))[1, n, pick(draw, 4, 6)],
        scores.within(pick(draw, 0, 0, 252), 255),
        const(qu8(1 / 255)[n, 4]),
        num_classes=classes,
        use_regular_nms=regular,
        max_detections=pick(draw, 1, 10, 100),
        max_classes_per_detection=pick(draw, 1, 2, 3, 4, 10),
        detections_per_class=pick(draw, 1, 3, 100),
        nms_score_threshold=pick(draw, -np.inf, 0.0, 0.3),
        nms_iou_threshold=pick(draw, 0.1, 0.6, 1.0),
    )
    verify_run(case)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"nms_iou_threshold": 0.0}, "nms_iou_threshold"),
        ({"num_classes": 3}, "3 classes, but 6 scores"),
        ({"max_classes_per_detection": 0}, "must be positive"),
        ({"custom_option": b"\x01"}, "FlexBuffers"),
    ],
)
def test_bad_options_are_refused(options, reason):
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(Detection(*FLOAT, **options).draft).lower()
