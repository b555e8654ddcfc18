import numpy as np
import pytest

from tests.harness import B, c64, f32, given, i8, verify
from tests.harness.tensorflow import TfCase, raw

SPACED = {"strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"}
ONE = [1, 1, 1, 1]


def dilations(x, w):
    y = raw("Dilation2D", x, w, **SPACED)
    return y, [raw(f"Dilation2DBackprop{z}", x, w, y, **SPACED) for z in ("Input", "Filter")]


def patches(volume, large):
    return [
        raw(
            "ExtractVolumePatches",
            volume,
            ksizes=[1, 2, 1, 2, 1],
            strides=[1, 1, 2, 2, 1],
            padding="SAME",
        ),
        raw(
            "ExtractImagePatches",
            large,
            ksizes=[1, 12, 11, 1],
            strides=ONE,
            rates=ONE,
            padding="VALID",
        ),
    ]


CASES = [
    TfCase("tf.ExtractImagePatches", f32[B, 5, 4, 2], ksizes=[1, 3, 2, 1], **SPACED),
    TfCase(patches, i8[B, 2, 3, 3, 2], c64[1, 12, 12, 1]),
    TfCase(
        "tf.Dilation2D", given(np.ones((1, 4, 3, 2)), f32), given(np.ones((2, 3, 2)), f32), **SPACED
    ),
    TfCase(dilations, i8[B, 4, 3, 2].within(-3, 3), i8[2, 2, 2].within(-3, 3)),
    TfCase(
        "tf.Dilation2D",
        given([[[[np.nan], [-np.inf], [1], [np.nan]]]]),
        f32[1, 2, 1],
        **SPACED,
        grad=False,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
