import pytest

from tests.harness import B, c64, c128, f32, f64, verify
from tests.harness.tensorflow import TfCase, raw, tf

RANKS = {"": 1, "2D": 2, "3D": 3}


def transforms(*xs):
    return [raw(f"{op}{suffix}", x) for x in xs for op in ("FFT", "IFFT") for suffix in RANKS]


def real_transforms(x, spectrum, lengths):
    return [
        *(raw(f"RFFT{s}", x, lengths[-n:], Tcomplex=spectrum.dtype) for s, n in RANKS.items()),
        *(raw(f"IRFFT{s}", spectrum, lengths[-n:], Treal=x.dtype) for s, n in RANKS.items()),
    ]


def filtered(x):
    """`tf.signal` pads with an op of its own, as the kernels refuse a short input."""
    return tf.signal.irfft(tf.signal.rfft(x, [8]), [12])


def speech_features(waveform):
    spectrum = tf.abs(tf.signal.stft(waveform, frame_length=48, frame_step=16))
    mel = tf.tensordot(spectrum, tf.signal.linear_to_mel_weight_matrix(8, 33, 8000), 1)
    return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-6))[..., :5]


CASES = [
    TfCase(transforms, c64[B, 2, 3, 5], c128[3, 1, 4], c64[2, 2, 0]),
    TfCase(real_transforms, f32[B, 2, 3, 8], c64[B, 2, 3, 5], lengths=[2, 3, 8]),
    TfCase(real_transforms, f64[3, 5, 8], c128[3, 5, 8], lengths=[2, 4, 5], id="cropped"),
    TfCase(real_transforms, f32[0, 1, 1, 2], c64[0, 1, 1, 2], lengths=[1, 1, 2]),
    TfCase(filtered, f32[B, 5]),
    TfCase(speech_features, f32[B, 128]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
