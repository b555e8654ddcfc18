"""The speech front end."""

from __future__ import annotations

from lowerings import audio
from lowerings.context import Context
from lowerings.flexbuffer import number, positive, read_map
from lowerings.registry import rule
from lowerings.types import Array


@rule("tfl.custom.AudioSpectrogram")
def audio_spectrogram(samples: Array, *, ctx: Context, custom_option: bytes) -> Array:
    options = read_map(custom_option)
    size, stride = positive(options, "window_size"), positive(options, "stride")
    squared = bool(number(options, "magnitude_squared"))
    return audio.spectrogram(samples, size, stride, squared, ctx.target)


@rule("tfl.custom.Mfcc")
def mfcc(power: Array, rate: Array, *, ctx: Context, custom_option: bytes) -> Array:
    """LiteRT reads the limits as integers."""
    options = read_map(custom_option)
    low, high = (int(number(options, f"{end}_frequency_limit")) for end in ("lower", "upper"))
    bands = positive(options, "filterbank_channel_count")
    kept = positive(options, "dct_coefficient_count")
    return audio.mfcc(power, rate, low, high, bands, kept, ctx)
