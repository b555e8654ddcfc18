"""Seeded inputs, for when the user gives none."""

from __future__ import annotations

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from bridge.specs import Spec

DAMPING = (1, 4, 32)
"""Full-range noise saturates a classifier, so later calls stay nearer to zero."""


def made_up(specs: Sequence[Spec], calls: int = 1, seed: int = 0) -> list[dict[str, np.ndarray]]:
    """Inputs for each of several calls. A dynamic dimension is 1, an unknown rank 0."""
    rng = np.random.default_rng(seed)
    dampings = (DAMPING[call % len(DAMPING)] for call in range(calls))
    return [{spec.name: _draw(spec, damping, rng) for spec in specs} for damping in dampings]


def _draw(spec: Spec, damping: int, rng: np.random.Generator) -> np.ndarray:
    shape = [1 if size is None else size for size in spec.shape or ()]
    if "int" not in spec.dtype.name:
        real = np.asarray(rng.uniform(-1, 1, shape))
        if spec.dtype.kind == "c":
            return np.asarray(real + 1j * rng.uniform(-1, 1, shape), spec.dtype)
        return np.asarray(real > 0 if spec.dtype == bool else real).astype(spec.dtype)
    info = ml_dtypes.iinfo(spec.dtype)
    if info.bits > 16:  # Most likely an index, a size or a divisor.
        return np.asarray(rng.integers(1, 3, shape), spec.dtype)
    codes = rng.integers(info.min, info.max + 1, shape)
    if spec.quantization:
        zero = spec.quantization.parameters(shape)[1]
        codes = zero + (codes - zero) // damping
    return np.asarray(codes).astype(spec.dtype)
