"""Slices whose starts may be known only at run time, and whose sizes may be symbolic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import max_dim, min_dim
from jax.export import is_symbolic_dim

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.fixed_point import INT32_MAX
from lowerings.host import library
from lowerings.types import Array, TensorType, Type


class Span(NamedTuple):
    """`length` positions along an axis. Only `start` may be a run-time number."""

    start: Any
    length: Any
    step: int = 1

    @property
    def extent(self) -> Any:
        return (self.length - 1) * abs(self.step) + 1

    @property
    def lowest(self) -> Any:
        return self.start if self.step > 0 else self.start - number(self.extent - 1, self.start)


def number(size: Any, beside: Any) -> Any:
    """A size in a form that can meet `beside` in arithmetic."""
    meet = is_symbolic_dim(size) and isinstance(beside, jax.Array)
    return jnp.asarray(size, np.int64) if meet else size


def as_numbers(x: Any, type: Type) -> Any:
    """An array of symbolic dimensions as run-time numbers. Anything else stays as it is."""
    if not (isinstance(x, np.ndarray) and x.dtype == object and isinstance(type, TensorType)):
        return x
    return jnp.stack([jnp.asarray(size, type.dtype) for size in x.flat]).reshape(x.shape)


def surely_at_most(a: Any, b: Any) -> bool:
    try:
        return bool(a <= b)
    except jax.errors.InconclusiveDimensionOperation:
        return False


def at_most(a: Any, b: Any) -> Any:
    """a <= b: a bool if that is certain at trace time, else a run-time one."""
    try:
        return number(a, b) <= number(b, a)
    except jax.errors.InconclusiveDimensionOperation:
        return jnp.asarray(a, np.int64) <= jnp.asarray(b, np.int64)


def equal(a: Any, b: Any) -> Any:
    return at_most(a, b) & at_most(b, a)


def require_sizes(ctx: Context, ok: Any, reason: str) -> None:
    """Refuse sizes that cannot fit. Symbolic ones that may not are checked at run time."""
    if ok is False:
        raise Unsupported(reason)
    ctx.require(ok, reason)


def sizes_from(values: np.ndarray, name: str) -> Any:
    """An operand that holds sizes, as nested lists."""
    if any(not is_symbolic_dim(size) and size < 0 for size in values.flat):
        raise Unsupported(f"`{name}` must not be negative, but is {values.tolist()}.")
    return (values if values.dtype == object else values.astype(np.int64)).tolist()


def entries(vector: Array) -> list[Any]:
    """Python's ints or symbolic dimensions if the vector is known, else run-time int64 scalars."""
    return vector.tolist() if isinstance(vector, np.ndarray) else list(vector.astype(np.int64))


def slice_bound(index: Any, size: Any, step: int) -> Any:
    """Where one end of a Python slice falls: negative counts from the back, and excess is cut."""
    low, high = (0, size) if step > 0 else (-1, size - 1)
    if isinstance(index, jax.Array):
        wrapped = jnp.where(index < 0, index + number(size, index), index)
        return jnp.clip(wrapped, low, number(high, index))
    if not is_symbolic_dim(index) and abs(index) >= INT32_MAX:
        return high if index > 0 else low
    return max_dim(index + size, low) if index < 0 else min_dim(index, high)


def steps_within(distance: Any, step: int) -> Any:
    """The length of range(0, distance, step)."""
    return max_dim(((distance if step > 0 else -distance) + abs(step) - 1) // abs(step), 0)


def take_span(x: Array, axis: int, span: Span) -> Array:
    return take_spans(x, [span if k == axis else Span(0, n) for k, n in enumerate(x.shape)])


def take_spans(x: Array, spans: Sequence[Span]) -> Array:
    """One span for each axis. One that does not fit reads other elements of `x`."""
    spans = [span._replace(length=max_dim(span.length, 0)) for span in spans]
    lengths = [span.length for span in spans]
    if 0 in lengths or 0 in x.shape:
        return (jnp if any(map(is_symbolic_dim, lengths)) else np).zeros(lengths, x.dtype)
    for axis, span in enumerate(spans):
        uneven = is_symbolic_dim(span.length) and abs(span.step) > 1
        if uneven or not surely_at_most(span.extent, x.shape[axis]):
            positions = jnp.arange(span.length, dtype=np.int64) * span.step
            x = jnp.take(x, _index(positions + number(span.start, positions)), axis, mode="clip")
            spans[axis] = Span(0, span.length)

    starts, extents = [span.lowest for span in spans], [span.extent for span in spans]
    if not all(
        not isinstance(start, jax.Array)
        and surely_at_most(0, start)
        and surely_at_most(start + extent, size)
        for start, extent, size in zip(starts, extents, x.shape, strict=True)
    ):
        x = lax.dynamic_slice(x, [*map(_index, starts)], extents, allow_negative_indices=False)
        starts = [0] * x.ndim

    limits = [start + extent for start, extent in zip(starts, extents, strict=True)]
    strides = [abs(span.step) for span in spans]
    if isinstance(x, np.ndarray) and not any(map(is_symbolic_dim, starts + limits)):
        x = np.asarray(x[tuple(map(slice, starts, limits, strides))])
    elif tuple(lengths) != x.shape:
        x = lax.slice(x, starts, limits, strides if max(strides) > 1 else None)
    backwards = _backwards(spans)
    return library(x).flip(x, backwards) if backwards else x


def put_spans(x: Array, spans: Sequence[Span], update: Array) -> Array:
    """`x` with `update` in place of what `take_spans` reads."""
    if 0 in update.shape:
        return x
    update = lax.rev(update, _backwards(spans))
    gaps = [(0, 0, abs(span.step) - 1) for span in spans]
    if any(gap for *_, gap in gaps):
        hit = lax.pad(jnp.ones(update.shape, bool), False, gaps)
        old = take_spans(
            x, [Span(span.lowest, n) for span, n in zip(spans, hit.shape, strict=True)]
        )
        update = jnp.where(hit, lax.pad(update, np.zeros((), x.dtype), gaps), old)
    return update_slice(x, update, [_index(span.lowest) for span in spans])


def update_slice(x: Array, update: Array, starts: Sequence[Any]) -> Array:
    """The update is moved until it fits. A negative start does not count from the back."""
    pairs = list(zip(update.shape, x.shape, strict=True))
    if all(surely_at_most(part, whole) for part, whole in pairs):
        indices = [jnp.asarray(start) for start in starts]
        return lax.dynamic_update_slice(x, update, indices, allow_negative_indices=False)
    # JAX wants proof that a symbolic size fits, which some spare room gives.
    room = [(0, 0 if surely_at_most(part, whole) else part, 0) for part, whole in pairs]
    lasts = [_index(whole - part) for part, whole in pairs]
    roomy = lax.pad(x, np.zeros((), x.dtype), room)
    y = update_slice(roomy, update, list(map(jnp.minimum, starts, lasts)))
    return lax.slice(y, [0] * x.ndim, x.shape)


def _backwards(spans: Sequence[Span]) -> tuple[int, ...]:
    return tuple(axis for axis, span in enumerate(spans) if span.step < 0)


def _index(position: Any) -> Array:
    """JAX cannot transform 64-bit indices unless the caller has turned those types on."""
    return jnp.asarray(position, np.int64).astype(np.int32)
