"""Fourier transforms."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.types import Array, Static


@rule("tfl.rfft2d")
def rfft2d(x: Array, fft_length: Static, *, ctx: Context) -> Array:
    """The input is cut or padded with zeros to `fft_length`.

    LiteRT works in float64, which shows in the faint bins of a log spectrum; so does the CPU form.
    It takes only powers of two, and for a width of 1 gives something other than the transform.
    """
    lengths = fft_length.tolist()
    if x.ndim < 2 or fft_length.shape != (2,) or min(lengths) < 1:
        raise Unsupported("it needs an input of rank 2 or more, and two positive lengths.")
    widths = [(0, n - size, 0) for n, size in zip(lengths, x.shape[-2:], strict=True)]
    x = lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0)] * (x.ndim - 2) + widths)
    if ctx.target.form == "cpu" and ctx.target.precision == "highest":
        x = x.astype(np.float64)
    return (jnp.fft.rfft(x) if lengths[0] == 1 else jnp.fft.rfft2(x)).astype(np.complex64)
