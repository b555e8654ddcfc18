"""Margins round a tensor: of one value, or its mirror image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.host import library
from lowerings.slicing import Span, at_most, require_sizes, sizes_from, take_span
from lowerings.types import Array, Codes, Static


def pad(x: Array, pairs: Sequence[Sequence[Any]], value: Array | None = None) -> Array:
    """A negative margin crops."""
    value = np.zeros((), x.dtype) if value is None else value.reshape(())
    sizes = [size + low + high for size, (low, high) in zip(x.shape, pairs, strict=True)]
    plain = all(isinstance(margin, int) and margin >= 0 for pair in pairs for margin in pair)
    if pairs and plain and library(x, value, making=sizes) is np:
        return np.pad(x, pairs, constant_values=value)
    return lax.pad(x, value, [(low, high, 0) for low, high in pairs])


def pad_dimensions(x: np.ndarray, paddings: np.ndarray, value: np.ndarray | None = None) -> Any:
    if any(map(is_symbolic_dim, paddings.flat)):
        return NotImplemented
    return np.pad(x, margins(x, paddings), constant_values=0 if value is None else value.item())


def mirror_pad(
    x: Codes, paddings: Static, *, mode: Literal["REFLECT", "SYMMETRIC"] = "REFLECT", ctx: Context
) -> Array:
    """REFLECT leaves the border element out of the mirror image; SYMMETRIC repeats it."""
    border = int(mode == "REFLECT")
    for axis, (low, high) in enumerate(margins(x, paddings)):
        if low == 0 and high == 0:
            continue
        room = x.shape[axis] - border
        require_room(ctx, axis, room, low, high)
        before = take_span(x, axis, Span(low - 1 + border, low, -1))
        after = take_span(x, axis, Span(room - 1, high, -1))
        x = jnp.concatenate([before, x, after], axis)
    return x


def require_room(ctx: Context, axis: int, room: Any, low: Any, high: Any) -> None:
    reason = f"axis {axis} can be padded by at most {room}, not by {low} and {high}."
    require_sizes(ctx, at_most(low, room) & at_most(high, room), reason)


def margins(x: Array, paddings: np.ndarray) -> list[list[Any]]:
    if paddings.shape != (x.ndim, 2):
        raise Unsupported(f"paddings must be {x.ndim} pairs of sizes, but are {paddings.tolist()}.")
    return sizes_from(paddings, "paddings")
