"""Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context
from lowerings.errors import NeedsValue, Unsupported
from lowerings.registry import rule
from lowerings.types import Array, Static, TensorType


def _rules(suffix: str, rank: int) -> None:
    @rule(f"tf.FFT{suffix}")
    def fft(x: Array) -> Array:
        return _transform(x, lax.FftType.FFT, x.shape[-rank:])

    @rule(f"tf.IFFT{suffix}")
    def inverse_fft(x: Array) -> Array:
        return _transform(x, lax.FftType.IFFT, x.shape[-rank:])

    @rule(f"tf.RFFT{suffix}")
    def real_fft(x: Array, fft_length: Static, *, out: TensorType) -> Array:
        """The input is cut or padded with zeros to `fft_length`."""
        lengths = _lengths(fft_length, x, rank)
        return _transform(_fitted(x, lengths), lax.FftType.RFFT, lengths).astype(out.dtype)

    @rule(f"tf.IRFFT{suffix}")
    def inverse_real_fft(x: Array, fft_length: Static, *, ctx: Context, out: TensorType) -> Array:
        *outer, n = lengths = _lengths(fft_length, x, rank)
        x = _fitted(x, [*outer, n // 2 + 1])
        if ctx.target.form in ("gpu", "tpu"):
            # Only the CPU's library ignores the imaginary parts that no real signal could give.
            x = jnp.fft.ifftn(x, axes=range(-rank, -1)) if outer else x
            x, lengths = jnp.where(2 * np.arange(n // 2 + 1) % n == 0, x.real, x), [n]
        return _transform(x, lax.FftType.IRFFT, lengths).astype(out.dtype)


_rules("", 1)
_rules("2D", 2)
_rules("3D", 3)


def _transform(x: Array, kind: lax.FftType, lengths: Sequence[int]) -> Array:
    _require_known(lengths)
    return x if 0 in lengths else lax.fft(jnp.asarray(x), kind, tuple(lengths))


def _lengths(fft_length: np.ndarray, x: Array, rank: int) -> list[int]:
    lengths = fft_length.ravel().tolist()
    _require_known(lengths)
    if len(lengths) != rank or x.ndim < rank or min(lengths) < 1:
        raise Unsupported(f"it needs {rank} axes, and a positive length for each.")
    return lengths


def _fitted(x: Array, lengths: Sequence[int]) -> Array:
    shape = (*x.shape[: -len(lengths)], *lengths)
    widths = [(0, n - size, 0) for n, size in zip(shape, x.shape, strict=True)]
    return x if shape == x.shape else lax.pad(x, np.zeros((), x.dtype), widths)


def _require_known(lengths: Sequence[int]) -> None:
    if not all(isinstance(n, int) for n in lengths):
        raise NeedsValue("the length of a Fourier transform cannot be symbolic.")
