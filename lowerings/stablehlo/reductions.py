"""Reductions over axes and over windows. A maximum or a minimum that meets NaN is NaN."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context, Region, Target
from lowerings.errors import NeedsOperands, Unsupported
from lowerings.pooling import MAX_UNROLLED_TAPS
from lowerings.registry import rule
from lowerings.slicing import as_numbers, surely_at_most
from lowerings.stablehlo.products import pairs
from lowerings.stablehlo.regions import Monoid, Runtime, monoid, on_scalars
from lowerings.types import Array, Codes, Static
from lowerings.window import Window

_FUNCTIONS = {
    "ADD": "tfl.add",
    "ALL": "tfl.logical_and",
    "ANY": "tfl.logical_or",
    "MAXIMUM": "tfl.maximum",
    "MINIMUM": "tfl.minimum",
    "MUL": "tfl.mul",
}


@rule("stablehlo.reduce")
def reduce(
    *operands: Array, ctx: Context, body: Region, applies: str = "", dimensions: Sequence[int] = ()
) -> Sequence[Array]:
    xs, initials = _halves(operands, body)
    if known := monoid(applies, xs[0].dtype):
        y = lax.reduce(xs[0], known.identity, known.op, dimensions)
        return [y if known.starts_from(initials[0]) else known.op(y, initials[0])]
    if ctx.target.form != "canonical" and all(isinstance(xs[0].shape[k], int) for k in dimensions):
        return _in_pairs(xs, initials, jnp.vectorize(on_scalars(body, ctx)), sorted(dimensions))
    return lax.reduce(xs, initials, _combiner(body, ctx), dimensions)


@rule("stablehlo.reduce_window")
def reduce_window(
    *operands: Codes,
    ctx: Context,
    body: Region,
    applies: str = "",
    runtime: Runtime = "litert",
    window_dimensions: Sequence[int] = (),
    window_strides: Sequence[int] = (),
    base_dilations: Sequence[int] = (),
    window_dilations: Sequence[int] = (),
    padding: Sequence[int] = (),
) -> Sequence[Array]:
    """Padding and the gaps of a base dilation hold the initial value."""
    xs, initials = _halves(operands, body)
    ones, pads = (1,) * xs[0].ndim, pairs(padding, xs[0].ndim)
    known = monoid(applies, xs[0].dtype)
    if known and known.kind in ("and", "or") and runtime == "xla" and xs[0].dtype != np.bool_:
        known = None
    crops = not all(surely_at_most(0, width) for width in padding)
    gaps = [dilation - 1 for dilation in base_dilations or ones]
    if any(gaps) or crops or not (known and known.starts_from(initials[0])):
        widths = [(*pad, gap) for pad, gap in zip(pads, gaps, strict=True)]
        xs = tuple(lax.pad(x, fill, widths) for x, fill in zip(xs, initials, strict=True))
        pads = pairs((), len(ones))
    window = checked_window(
        window_dimensions, window_strides or ones, window_dilations or ones, pads
    )
    if known:
        return [_over_windows(xs[0], initials[0], known, window, ctx.target)]
    return in_xla(xs, initials, _combiner(body, ctx), window)


@rule("stablehlo.custom_call.stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(
    *operands: Static | Array,
    ctx: Context,
    called_computations: Sequence[Region],
    applies: str = "",
) -> Sequence[Array]:
    """The last five operands are the attributes of `reduce_window`."""
    (body,), window = called_computations, operands[-5:]
    if not all(isinstance(x, np.ndarray) for x in window):
        raise NeedsOperands("operands")
    sizes, strides, base_dilations, dilations, padding = (x.ravel().tolist() for x in window)
    return reduce_window(
        *(as_numbers(x, type) for x, type in zip(operands[:-5], body.argument_types, strict=True)),
        ctx=ctx,
        body=body,
        applies=applies,
        runtime="xla",
        window_dimensions=sizes,
        window_strides=strides,
        base_dilations=base_dilations,
        window_dilations=dilations,
        padding=padding,
    )


@rule("tfl.reduce_window")
def reduce_window_by_name(
    x: Codes,
    initial: Codes,
    sizes: Static,
    strides: Static,
    dilations: Static,
    *,
    ctx: Context,
    reduce_function: Literal["ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"],
) -> Array:
    known = monoid(_FUNCTIONS[reduce_function], x.dtype)
    if known is None:
        raise Unsupported("complex numbers have no order.")
    window = checked_window(sizes.tolist(), strides.tolist(), dilations.tolist(), pairs((), x.ndim))
    return _over_windows(x, initial.reshape(()), known, window, ctx.target)


def _halves(operands: Sequence[Array], body: Region) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The inputs and their initial values, in the types that the body works in."""
    count = len(operands) // 2
    if not count or len(operands) != len(body.argument_types) or len(operands) % 2:
        raise Unsupported("it needs an initial value and two body arguments for each input.")
    types: Any = body.argument_types
    operands = [x.astype(type.dtype) for x, type in zip(operands, types, strict=True)]
    return tuple(operands[:count]), tuple(x.reshape(()) for x in operands[count:])


def _in_pairs(
    xs: Sequence[Array], initials: Sequence[Array], combine: Callable[..., Any], axes: list[int]
) -> list[Array]:
    """Combine neighbours until one is left: JAX cannot differentiate every `lax.reduce`."""
    kept = [n for axis, n in enumerate(xs[0].shape) if axis not in axes]
    count = math.prod(xs[0].shape[axis] for axis in axes)
    rows = [jnp.moveaxis(x, axes, range(len(axes))).reshape(count, *kept) for x in xs]
    firsts = [jnp.broadcast_to(x, (1, *kept)) for x in initials]
    rows = [jnp.concatenate(parts) for parts in zip(firsts, rows, strict=True)]
    while (n := rows[0].shape[0]) > 1:
        even = n - n % 2
        merged = combine(*(x[:even:2] for x in rows), *(x[1::2] for x in rows))
        rows = [jnp.concatenate([y, x[even:]]) for x, y in zip(rows, merged, strict=True)]
    return [x[0] for x in rows]


def _combiner(body: Region, ctx: Context) -> Callable[[Any, Any], Any]:
    return lambda left, right: on_scalars(body, ctx)(*left, *right)


def checked_window(
    sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int], pads: Sequence[Any]
) -> Window:
    if any(surely_at_most(n, 0) for n in (*sizes, *strides, *dilations)):
        raise Unsupported("window sizes, strides and dilations must be positive.")
    return Window(tuple(sizes), tuple(strides), tuple(dilations), tuple(pads))


def _over_windows(x: Array, initial: Array, known: Monoid, window: Window, target: Target) -> Array:
    """The window spans every axis. As in LiteRT, `and` and `or` are logical even on numbers."""
    if known.kind in ("and", "or") and x.dtype != np.bool_:
        logical = known._replace(identity=known.identity != 0)
        return _over_windows(x != 0, initial != 0, logical, window, target).astype(x.dtype)
    framed = jnp.expand_dims(x, (0, -1))
    unrolled = target.form == "cpu" and surely_at_most(math.prod(window.sizes), MAX_UNROLLED_TAPS)
    if unrolled and 0 not in window.output_sizes(framed.shape):
        return functools.reduce(known.op, window.taps(framed, known.identity), initial)[0, ..., 0]
    y = in_xla(x, known.identity, known.op, window)
    return y if known.starts_from(initial) else known.op(y, initial)


def in_xla(x: Any, initial: Any, op: Callable[[Any, Any], Any], window: Window) -> Any:
    return lax.reduce_window(
        x, initial, op, window.sizes, window.strides, window.pads, None, window.dilations
    )
