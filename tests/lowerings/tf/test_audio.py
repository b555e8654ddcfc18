import pytest

from tests.harness import B, f32, given, verify
from tests.harness.tensorflow import TfCase, raw

POWER = f32[B, 3, 65].within(0.5, 9)


def keyword_front_end(samples):
    power = raw("AudioSpectrogram", samples, window_size=480, stride=160, magnitude_squared=True)
    return power, raw("Mfcc", power, 16000, dct_coefficient_count=40)


CASES = [
    TfCase(keyword_front_end, f32[800, 1]),
    TfCase("tf.AudioSpectrogram", f32[50, B], window_size=16, stride=20),
    TfCase("tf.AudioSpectrogram", f32[5, 1], window_size=8, stride=1),
    TfCase(
        "tf.Mfcc", POWER, given(8000), lower_frequency_limit=0.5, upper_frequency_limit=3e3 + 0.7
    ),
    TfCase("tf.Mfcc", POWER, 4000, id="limit-too-high"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
