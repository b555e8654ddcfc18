"""Reading images at places that the data gives: crops, glimpses and projective transforms."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.exact import round_away
from lowerings.registry import rule
from lowerings.resize import lerp
from lowerings.slicing import Span, equal, require_sizes, take_span
from lowerings.stepwise import fixed, over, step, with_slope_of
from lowerings.tf.resize import image_axes
from lowerings.types import Array, Static, is_float

Interpolation: TypeAlias = Literal["NEAREST", "BILINEAR"]
Fill: TypeAlias = Literal["CONSTANT", "NEAREST", "REFLECT", "WRAP"]


@rule("tf.CropAndResize")
def crop_and_resize(
    x: Array,
    boxes: Array,
    images: Array,
    size: Static,
    *,
    ctx: Context,
    method: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Array:
    """As in TensorFlow, the boxes get the bilinear gradient under either method."""
    rows, columns = image_axes(x, size)
    if boxes.size == 0 and images.size == 0:
        return jnp.zeros((0, rows.new, columns.new, x.shape[3]), np.float32)
    if boxes.shape[1:] != (4,) or images.ndim != 1:
        raise Unsupported("the boxes must be [n, 4] and their images' indices [n].")
    require_sizes(ctx, equal(boxes.shape[0], images.shape[0]), "each box needs one image index.")
    ctx.require((images >= 0) & (images < _number(x.shape[0])), "an image index is out of range.")
    ctx.require(jnp.isfinite(boxes), "a box is not finite.")
    images = take_span(images, 0, Span(0, boxes.shape[0]))
    down = _crop_places(boxes[:, 0:1], boxes[:, 2:3], rows.old, rows.new)[:, :, None]
    across = _crop_places(boxes[:, 1:2], boxes[:, 3:4], columns.old, columns.new)[:, None]

    def bilinear(x: Array) -> Array:
        def line(row: Array) -> Array:
            left, right = (_read(x, images, row, to(across)) for to in (jnp.floor, jnp.ceil))
            return lerp(left.astype(np.float32), right.astype(np.float32), _fraction(across))

        return lerp(line(jnp.floor(down)), line(jnp.ceil(down)), _fraction(down))

    if method == "bilinear":
        y = bilinear(x)
    else:
        y = _read(x, images, round_away(down), round_away(across)).astype(np.float32)
        y = with_slope_of(y, y + bilinear(fixed(x)))
    return jnp.where(_inside(x, down, across), y, np.float32(extrapolation_value))


@rule("tf.ExtractGlimpse")
def extract_glimpse(
    x: Array,
    size: Static,
    offsets: Array,
    *,
    ctx: Context,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    noise: str = "uniform",
) -> Array:
    whole, part = _number(x.shape[1:3]), _number(size.tolist())
    place = step(offsets * whole) if normalized else offsets
    return _glimpse(
        ctx, x, size, step((place + whole) / 2 if centered else place) - part / 2, noise
    )


@rule("tf.ExtractGlimpseV2")
def extract_glimpse_v2(
    x: Array,
    size: Static,
    offsets: Array,
    *,
    ctx: Context,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    noise: str = "uniform",
) -> Array:
    """An offset is the glimpse's centre if it is centered and normalized, and else its corner."""
    if centered and normalized:
        return extract_glimpse(x, size, offsets, ctx=ctx, noise=noise)
    whole = _number(x.shape[1:3])
    corners = offsets * whole if normalized else offsets + whole / 2 * centered
    return _glimpse(ctx, x, size, corners, noise)


@rule("tf.ImageProjectiveTransformV2", "tf.ImageProjectiveTransformV3")
def image_projective_transform(
    x: Array,
    transforms: Array,
    size: Static,
    fill: Array | None,
    *,
    ctx: Context,
    interpolation: Interpolation,
    fill_mode: Fill = "CONSTANT",
) -> Array:
    """As in TensorFlow, the gradient is the inverse transform, which is not quite the adjoint."""
    rows, columns = image_axes(x, size)
    count, batch = transforms.shape[0], x.shape[0]
    fits = transforms.shape[1:] == (8,) and equal(count, 1) | equal(count, batch)
    require_sizes(ctx, fits, "the transforms must be [1, 8] or [images, 8].")
    if count not in (1, batch):
        transforms = jnp.take(transforms, jnp.arange(batch, dtype=np.int32), 0, mode="clip")
    fill = np.zeros((), np.float32) if fill is None else fill

    def forward(x: Array, transforms: Array, fill: Array) -> Array:
        return _project(x, transforms, fill, rows.new, columns.new, interpolation, fill_mode)

    def backward(transforms: Array, gradient: Array) -> tuple[Array, None, None]:
        inverse, zero = _inverted(transforms), np.zeros((), np.float32)
        y = _project(gradient, inverse, zero, rows.old, columns.old, interpolation, fill_mode)
        return y, None, None

    warp = jax.custom_vjp(forward)
    warp.defvjp(lambda *operands: (forward(*operands), operands[1]), backward)
    return warp(x, transforms, fill) if is_float(x.dtype) else forward(x, fixed(transforms), fill)


def _number(sizes: Any) -> Array:
    """Sizes, which may be symbolic, as float32."""
    if isinstance(sizes, tuple | list):
        return jnp.stack([_number(size) for size in sizes])
    return jnp.asarray(sizes, np.int32).astype(np.float32)


def _fraction(place: Array) -> Array:
    return (place - jnp.floor(place))[..., None]


def _read(x: Array, images: Array, rows: Array, columns: Array) -> Array:
    """The pixels at whole-numbered places, [n, height, width], or the nearest that exist."""
    where = images[:, None, None], rows.astype(np.int32), columns.astype(np.int32)
    return jnp.asarray(x).at[where].get(mode="clip", wrap_negative_indices=False)


def _inside(x: Array, rows: Array, columns: Array) -> Array:
    down, across = rows <= _number(x.shape[1] - 1), columns <= _number(x.shape[2] - 1)
    return ((rows >= 0) & down & (columns >= 0) & across)[..., None]


def _read_or(fill: Array, x: Array, rows: Array, columns: Array) -> Array:
    """Each image's own pixels, and `fill` outside it."""
    y = _read(x, jnp.arange(x.shape[0], dtype=np.int32), rows, columns)
    return jnp.where(_inside(x, rows, columns), y, fill)


def _crop_places(start: Array, end: Array, old: Any, new: Any) -> Array:
    """Each rounding counts: it decides whether a box that ends at 1 has its last pixel inside."""
    last, gaps = _number(old - 1), _number(new - 1)
    stride = over(step(step(end - start) * last), jnp.maximum(gaps, 1))
    places = step(start * last) + step(jnp.arange(new, dtype=np.float32) * stride)
    return jnp.where(gaps > 0, places, 0.5 * (start + end) * last)


def _glimpse(ctx: Context, x: Array, size: np.ndarray, corners: Array, noise: str) -> Array:
    if x.ndim != 4 or size.shape != (2,) or corners.shape[1:] != (2,):
        raise Unsupported("it takes 4-D images, 2 sizes, and 2 offsets for each image.")
    down, across = (
        jnp.trunc(corners[:, k, None]) + jnp.arange(n, dtype=np.float32)
        for k, n in enumerate(size.tolist())
    )
    down, across = down[:, :, None], across[:, None]
    if noise != "zero":
        reason = "a glimpse leaves its image, where TensorFlow draws noise. Use noise='zero'."
        ctx.require(_inside(x, down, across), reason)
    return _read_or(np.zeros((), x.dtype), x, down, across)


def _project(
    x: Array,
    transforms: Array,
    fill: Array,
    height: Any,
    width: Any,
    interpolation: Interpolation,
    mode: Fill,
) -> Array:
    t, fill = transforms[:, :, None, None], fill.astype(x.dtype)
    i, j = jnp.arange(height, dtype=np.float32)[:, None], jnp.arange(width, dtype=np.float32)

    def linear(k: int, constant: Any) -> Array:
        return step(step(t[:, k] * j) + step(t[:, k + 1] * i)) + constant

    depth = linear(6, 1)
    across = _folded(over(linear(0, t[:, 2]), depth), _number(x.shape[2]), mode)
    down = _folded(over(linear(3, t[:, 5]), depth), _number(x.shape[1]), mode)

    def between(place: Array, read: Any) -> Array:
        low = jnp.floor(place)
        first, second = (read(side).astype(np.float32) for side in (low, low + 1))
        return step((low + 1 - place)[..., None] * first) + step(_fraction(place) * second)

    if interpolation == "NEAREST":
        y = _read_or(fill, x, round_away(down), round_away(across))
    else:
        y = between(down, lambda row: between(across, lambda at: _read_or(fill, x, row, at)))
    return jnp.where(depth[..., None] == 0, fill, y.astype(x.dtype))


def _folded(place: Array, size: Array, mode: Fill) -> Array:
    """Bring a place into the image. WRAP counts its turns by size - 1, as TensorFlow does."""
    if mode == "CONSTANT":
        return place
    if mode == "REFLECT":
        rest = step(place - 2 * size * jnp.trunc(over(place, 2 * size)))
        before = jnp.where(rest < -size, rest + 2 * size, -rest - 1)
        after = jnp.where(rest >= size, step(2 * size - rest) - 1, rest)
        place = jnp.where(place < 0, before, after)
    elif mode == "WRAP":
        turns = jnp.trunc(over(place, jnp.maximum(size - 1, 1))) - (place < 0)
        place = jnp.where((place < 0) | (place > size - 1), place - size * turns, place)
    return jnp.clip(place, 0, size - 1)


def _inverted(transforms: Array) -> Array:
    """A transform is a 3x3 matrix without its last entry, which is 1."""
    rows = jnp.pad(transforms, ((0, 0), (0, 1)), constant_values=1).reshape(-1, 3, 3)
    cofactors = jnp.cross(jnp.roll(rows, -1, 1), jnp.roll(rows, -2, 1))
    adjugate = cofactors.swapaxes(1, 2).reshape(-1, 9)
    return adjugate[:, :8] / adjugate[:, 8:]
