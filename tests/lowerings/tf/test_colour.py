import itertools

import pytest

from tests.harness import B, bf16, f32, given, verify
from tests.harness.tensorflow import TfCase, raw

TIES = given([[*itertools.product([0.0, 0.25, 0.6, 1], repeat=3)]])


def conversions(*xs):
    return [raw(op, x) for x in xs for op in ("RGBToHSV", "HSVToRGB")]


def adjustments(x, amount):
    return [raw(op, x, amount) for op in ("AdjustHue", "AdjustSaturation", "AdjustContrastv2")]


CASES = [
    TfCase(conversions, f32[B, 20, 3], bf16[20, 3], grad=False),
    TfCase("tf.RGBToHSV", TIES),
    TfCase(adjustments, f32[B, 4, 5, 3], f32[()]),
    TfCase("tf.AdjustContrastv2", f32[2, 2, 3, 4, 2], f32[()]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
