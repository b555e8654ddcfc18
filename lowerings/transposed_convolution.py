"""Transposed convolution, as ordinary convolutions. Layouts are those of `convolve`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp

from lowerings.context import Target
from lowerings.errors import Unsupported
from lowerings.types import Array
from lowerings.window import Padding, Pads, Window

Layer: TypeAlias = Callable[[Array, Window], Array]
"""Convolves the input with these weights, whose last axis may repeat the output channels."""


class _Axis(NamedTuple):
    inputs: int
    outputs: int
    size: int
    stride: int
    dilation: int
    cropped: int
    """How many of the first positions that the filter reaches are not in the output."""


def convolve_transposed(
    layer: Layer,
    x_shape: Sequence[int],
    w: Array,
    output_sizes: Sequence[int],
    strides: Sequence[int],
    padding: Padding | Pads,
    dilations: Sequence[int],
    target: Target,
    groups: int = 1,
) -> Array:
    """Input i and tap k add to the position i * stride + k * dilation, less the padding."""
    shape = (x_shape[0], *output_sizes, w.shape[-1])
    forward = Window.over(shape, w.shape[:-2], strides, padding, dilations)
    _check(x_shape, w.shape[-2] * groups, shape, forward)
    cropped = [before for before, _ in forward.pads]
    axes = [*map(_Axis, x_shape[1:-1], output_sizes, forward.sizes, strides, dilations, cropped)]
    static = all(isinstance(n, int) for n in (*x_shape[1:], *output_sizes))
    if target.form == "canonical" or not static or max(*dilations, groups) > 1 or max(strides) == 1:
        return _with_gaps(layer, w, axes)
    return _by_phases(layer, w, axes)


def _check(x_shape: Sequence[int], channels: int, shape: Sequence[int], forward: Window) -> None:
    expected = [*forward.output_sizes(shape), channels]
    if len(x_shape) != len(shape) or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(x_shape[1:], expected, strict=True)
    ):
        raise Unsupported(
            f"an output of {list(shape)} comes from an input of {[shape[0], *expected]}, "
            f"not {list(x_shape)}."
        )


def _with_gaps(layer: Layer, w: Array, axes: Sequence[_Axis]) -> Array:
    """One convolution of the spread input with the mirrored filter."""
    pads = tuple(
        (
            (a.size - 1) * a.dilation - a.cropped,
            a.outputs + a.cropped - (a.inputs - 1) * a.stride - 1,
        )
        for a in axes
    )
    gaps = tuple(a.stride - 1 for a in axes)
    dilations = tuple(a.dilation for a in axes)
    window = Window(w.shape[:-2], (1,) * len(axes), dilations, pads, gaps if any(gaps) else None)
    return layer(_mirrored(w), window)


def _by_phases(layer: Layer, w: Array, axes: Sequence[_Axis]) -> Array:
    """No products with gaps: each position modulo the stride, its phase, has its own few taps.

    Phases with equally many taps are the channels of one convolution.
    """
    rank, channels = len(axes), w.shape[-1]
    counts = [-(-(a.outputs + a.cropped) // a.stride) for a in axes]

    def joined(chosen: Sequence[range]) -> Array:
        """[batch, *counts, *phases, channels], with all phases of the axes not yet chosen."""
        if len(chosen) < rank:
            a = axes[len(chosen)]
            runs = filter(None, [range(a.size % a.stride), range(a.size % a.stride, a.stride)])
            return jnp.concatenate([joined([*chosen, run]) for run in runs], 1 + rank + len(chosen))
        part = _phase_weights(w, axes, chosen)
        sizes = part.shape[:-2]
        pads = tuple((k - 1, n - a.inputs) for k, n, a in zip(sizes, counts, axes, strict=True))
        y = layer(_mirrored(part), Window(sizes, (1,) * rank, (1,) * rank, pads))
        return y.reshape(*y.shape[:-1], *map(len, chosen), channels)

    y = joined([])
    pairs = itertools.chain(*((1 + k, 1 + rank + k) for k in range(rank)))
    spans = [n * a.stride for n, a in zip(counts, axes, strict=True)]
    y = y.transpose(0, *pairs, -1).reshape(y.shape[0], *spans, channels)
    return y[:, *(slice(a.cropped, a.cropped + a.outputs) for a in axes)]


def _phase_weights(w: Array, axes: Sequence[_Axis], phases: Sequence[range]) -> Array:
    """[*taps, in, phases * out], from tap * stride + phase along each axis."""
    rank, xp = len(axes), w.__array_namespace__()
    grid = [(-(-a.size // a.stride), a.stride) for a in axes]
    w = xp.pad(w, [*((0, -a.size % a.stride) for a in axes), (0, 0), (0, 0)])
    w = w.reshape(*itertools.chain(*grid), *w.shape[-2:])
    w = w.transpose(*range(0, 2 * rank + 1, 2), *range(1, 2 * rank + 2, 2))
    taps = [len(range(run.start, a.size, a.stride)) for run, a in zip(phases, axes, strict=True)]
    w = w[*map(slice, taps), :, *(slice(run.start, run.stop) for run in phases)]
    return w.reshape(*w.shape[: rank + 1], math.prod(w.shape[rank + 1 :]))


def _mirrored(w: Array) -> Array:
    return w[(slice(None, None, -1),) * (w.ndim - 2)]
