import pytest

from tests.harness import B, Case, const, f32, given, verify


def spectrogram(x, size, stride, squared):
    return Case(
        "tfl.custom.AudioSpectrogram", x, window_size=size, stride=stride, magnitude_squared=squared
    )


def mfcc(x, rate, upper=4000, **options):
    return Case(
        "tfl.custom.Mfcc",
        x,
        rate,
        upper_frequency_limit=upper,
        lower_frequency_limit=20.5,
        filterbank_channel_count=12,
        dct_coefficient_count=5,
        **options,
    )


POWER = f32[B, 3, 65].within(0.5, 9)
CASES = [
    spectrogram(f32[100, B], 30, 7, True),
    spectrogram(f32[64, 1], 16, 20, False),
    spectrogram(f32[5, 1], 8, 1, True),
    mfcc(POWER, const([16000])),
    mfcc(POWER, given(8000)),
    mfcc(f32[1, 2, 9].within(0.5, 9), given(16000), id="empty-bands"),
    mfcc(POWER, const(4000), id="limit-too-high"),
    mfcc(POWER, given([0]), fails="not positive"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)
