"""The geometry that convolution and pooling share. Arrays are [batch, *spatial, channels]."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.errors import Unsupported
from lowerings.types import Array

Padding: TypeAlias = Literal["SAME", "VALID"]
Pads: TypeAlias = tuple[tuple[int, int], ...]

MAX_SLICED_TAPS = 128
"""Patches of larger windows are gathered, since a slice for each tap would take long to compile."""


@dataclass(frozen=True)
class Window:
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: Pads
    gaps: tuple[int, ...] | None = None
    """Padding between the input's elements, as in a transposed convolution."""

    @classmethod
    def over(
        cls,
        shape: Sequence[int],
        sizes: Sequence[int],
        strides: Sequence[int],
        padding: Padding | Pads,
        dilations: Sequence[int] | None = None,
    ) -> Window:
        """The window on an input of `shape`. SAME puts an odd element of padding at the end."""
        dilations = dilations or [1] * len(sizes)
        if len(shape) != len(sizes) + 2:
            raise Unsupported(f"the input must have rank {len(sizes) + 2}, but is {list(shape)}.")
        if min(*sizes, *strides, *dilations) < 1:
            raise Unsupported("window sizes, strides and dilations must be positive.")
        if not isinstance(padding, str):
            return cls(tuple(sizes), tuple(strides), tuple(dilations), padding)
        axes = zip(shape[1:-1], sizes, strides, dilations, strict=True)
        pads = [
            _same_pads(n, (size - 1) * dilation, stride) if padding == "SAME" else (0, 0)
            for n, size, stride, dilation in axes
        ]
        return cls(tuple(sizes), tuple(strides), tuple(dilations), tuple(pads))

    @property
    def is_padded(self) -> bool:
        return any(pad != (0, 0) for pad in self.pads) or any(self.gaps or ())

    @property
    def unpadded(self) -> Window:
        """The window for an input that has been through `pad`."""
        return replace(self, pads=((0, 0),) * len(self.pads), gaps=None)

    def output_sizes(self, shape: Sequence[int]) -> list[int]:
        spans = shape[1:-1]
        if self.gaps:
            spans = [n + (n - 1) * gap for n, gap in zip(spans, self.gaps, strict=True)]
        axes = zip(spans, self.sizes, self.strides, self.dilations, self.pads, strict=True)
        return [
            jax.core.max_dim((n + sum(pad) - (size - 1) * dilation - 1) // stride + 1, 0)
            for n, size, stride, dilation, pad in axes
        ]

    def padded_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return jax.eval_shape(lambda x: self.pad(x, 0), jax.ShapeDtypeStruct(shape, "int8")).shape

    def pad(self, x: Array, fill: Any) -> Array:
        if not self.is_padded:
            return x
        pairs = zip(self.pads, self.gaps or [0] * len(self.pads), strict=True)
        widths = [(0, 0, 0), *((low, high, gap) for (low, high), gap in pairs), (0, 0, 0)]
        return lax.pad(x, jnp.asarray(fill, x.dtype), widths)

    def taps(self, x: Array, fill: Any) -> Iterator[jax.Array]:
        """For each element of the window in row-major order, what it sees at every position."""
        counts = self.output_sizes(x.shape)
        x = self.pad(x, fill)
        for offsets in itertools.product(*map(range, self.sizes)):
            starts = [k * dilation for k, dilation in zip(offsets, self.dilations, strict=True)]
            axes = zip(starts, counts, self.strides, strict=True)
            stops = [start + (n - 1) * stride + 1 for start, n, stride in axes]
            yield lax.slice(
                x, [0, *starts, 0], [x.shape[0], *stops, x.shape[-1]], [1, *self.strides, 1]
            )

    def patches(self, x: Array, fill: Any) -> jax.Array:
        """All of `taps`, joined along the channels."""
        counts, rank = self.output_sizes(x.shape), len(self.sizes)
        joined = (x.shape[0], *counts, math.prod(self.sizes) * x.shape[-1])
        if 0 in joined:
            return jnp.zeros(joined, x.dtype)
        if math.prod(self.sizes) <= MAX_SLICED_TAPS:
            return lax.concatenate(list(self.taps(x, fill)), x.ndim - 1)
        shape = (*counts, *self.sizes)
        positions = [
            lax.broadcasted_iota(np.int32, shape, axis) * self.strides[axis]
            + lax.broadcasted_iota(np.int32, shape, rank + axis) * self.dilations[axis]
            for axis in range(rank)
        ]
        padded = jnp.asarray(self.pad(x, fill))
        return padded.at[:, *positions].get(mode="promise_in_bounds").reshape(joined)


def _same_pads(n: int, reach: int, stride: int) -> tuple[int, int]:
    """`reach` is from a window's first element to its last."""
    needed = jax.core.max_dim(reach - (n - 1) % stride, 0)
    if isinstance(needed, int):
        return needed // 2, needed - needed // 2
    # Ending exactly with the last window, even if that crops, makes the output's size the same
    # expression for every window, so that a model's branches can meet.
    return needed // 2, (n - 1) // stride * stride + reach + 1 - n - needed // 2
