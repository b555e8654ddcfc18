"""Transforms and factorizations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import jax.numpy as jnp
from jax import lax

from lowerings.registry import rule
from lowerings.types import Array


@rule("stablehlo.fft")
def fft(
    x: Array, *, fft_type: Literal["FFT", "IFFT", "RFFT", "IRFFT"], fft_length: Sequence[int]
) -> Array:
    return lax.fft(x, getattr(lax.FftType, fft_type), fft_length)


@rule("stablehlo.cholesky")
def cholesky(x: Array, *, lower: bool = False) -> Array:
    """The other triangle, which the specification leaves open, is 0."""
    y = lax.linalg.cholesky(jnp.asarray(x if lower else x.mT), symmetrize_input=False)
    return y if lower else y.mT


@rule("stablehlo.triangular_solve")
def triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool,
    lower: bool,
    unit_diagonal: bool,
    transpose_a: Literal["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"],
) -> Array:
    return lax.linalg.triangular_solve(
        a,
        b,
        left_side=left_side,
        lower=lower,
        transpose_a=transpose_a != "NO_TRANSPOSE",
        conjugate_a=transpose_a == "ADJOINT",
        unit_diagonal=unit_diagonal,
    )
