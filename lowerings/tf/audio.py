"""The speech front end."""

from __future__ import annotations

from lowerings import audio
from lowerings.context import Context
from lowerings.registry import rule
from lowerings.types import Array


@rule("tf.AudioSpectrogram")
def audio_spectrogram(
    samples: Array, *, ctx: Context, window_size: int, stride: int, magnitude_squared: bool = False
) -> Array:
    return audio.spectrogram(samples, window_size, stride, magnitude_squared, ctx.target)


@rule("tf.Mfcc")
def mfcc(
    power: Array,
    rate: Array,
    *,
    ctx: Context,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Array:
    limits = lower_frequency_limit, upper_frequency_limit
    return audio.mfcc(power, rate, *limits, filterbank_channel_count, dct_coefficient_count, ctx)
