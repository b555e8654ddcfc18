"""`data_format` and the attributes that follow its order, for convolutions and pools."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp

from lowerings.errors import Unsupported
from lowerings.products import accumulator
from lowerings.types import Array
from lowerings.window import Padding, Pads, Window

Format2D: TypeAlias = Literal["NHWC", "NCHW"]
Format3D: TypeAlias = Literal["NDHWC", "NCDHW"]
AnyPadding: TypeAlias = Literal["SAME", "VALID", "EXPLICIT"]


@dataclass(frozen=True)
class Layout:
    """The shared maths has the channels last. XLA cancels the transposes between two layers."""

    channels_first: bool
    rank: int

    @classmethod
    def of(cls, data_format: str) -> Layout:
        return cls(data_format.startswith("NC"), len(data_format))

    def ordered(self, values: Sequence[Any], name: str) -> tuple[Any, ...]:
        """One value for each axis, as (batch, *spatial, channels)."""
        if len(values) != self.rank:
            raise Unsupported(f"`{name}` must have {self.rank} axes, but has {list(values)}.")
        return (values[0], *values[2:], values[1]) if self.channels_first else tuple(values)

    def spatial(self, values: Sequence[Any], name: str, neutral: Any = 1) -> tuple[Any, ...]:
        batch, *rest, channels = self.ordered(values, name)
        if batch != neutral or channels != neutral:
            raise Unsupported(
                f"`{name}` must be {neutral} for the batch and the channels, but is {list(values)}."
            )
        return tuple(rest)

    def inward(self, x: Array) -> Array:
        self.ordered(x.shape, "input")
        return x.transpose(0, *range(2, self.rank), 1) if self.channels_first else x

    def outward(self, y: Array) -> Array:
        return y.transpose(0, self.rank - 1, *range(1, self.rank - 1)) if self.channels_first else y

    def padding(self, padding: AnyPadding, explicit_paddings: Sequence[int]) -> Padding | Pads:
        if padding != "EXPLICIT":
            return padding
        if min(explicit_paddings, default=0) < 0:
            raise Unsupported(f"`explicit_paddings` is negative: {list(explicit_paddings)}.")
        pairs = [*zip(explicit_paddings[::2], explicit_paddings[1::2], strict=False)]
        return self.spatial(pairs, "explicit_paddings", (0, 0))


@dataclass(frozen=True)
class Sliding:
    """How an op moves its window, along the spatial axes."""

    layout: Layout
    strides: tuple[int, ...]
    padding: Padding | Pads
    dilations: tuple[int, ...]

    @classmethod
    def of(
        cls,
        data_format: str,
        strides: Sequence[int],
        padding: AnyPadding,
        dilations: Sequence[int] = (),
        explicit_paddings: Sequence[int] = (),
    ) -> Sliding:
        layout = Layout.of(data_format)
        return cls(
            layout,
            layout.spatial(strides, "strides"),
            layout.padding(padding, explicit_paddings),
            layout.spatial(dilations or (1,) * layout.rank, "dilations"),
        )

    def window(self, shape: Sequence[int], sizes: Sequence[int]) -> Window:
        """A window that is a little too large gives an empty result, and a larger one fails."""
        if len(sizes) != len(self.strides):
            raise Unsupported(f"its window must have {len(self.strides)} axes, but is {sizes}.")
        window = Window.over(shape, sizes, self.strides, self.padding, self.dilations)
        axes = zip(shape[1:-1], window.pads, sizes, self.dilations, self.strides, strict=True)
        for n, pad, size, dilation, stride in axes:
            excess = (size - 1) * dilation + 1 - n - sum(pad)
            if isinstance(excess, int) and excess >= 2 * stride:
                raise Unsupported(f"a window of {list(sizes)} does not fit in {list(shape[1:-1])}.")
        return window


def require_shape(x: Array, shape: Sequence[int], name: str) -> None:
    """Symbolic sizes are taken on trust."""
    pairs = zip(x.shape, shape, strict=False)
    if x.ndim != len(shape) or any(isinstance(a - b, int) and a != b for a, b in pairs):
        raise Unsupported(f"`{name}` must be {list(shape)}, but is {list(x.shape)}.")


def pull_back(linear: Callable[[Array], Array], shape: Sequence[int], dy: Array) -> Array:
    """The transpose of a linear function on arrays of `shape`, in at least float32."""
    y, transposed = jax.vjp(linear, jnp.zeros(shape, accumulator(dy)))
    require_shape(dy, y.shape, "out_backprop")
    return transposed(dy.astype(y.dtype))[0].astype(dy.dtype)
