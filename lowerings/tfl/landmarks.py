"""MediaPipe's ops that crop an image round some landmarks and map landmarks back.

A transform is a 4x4 matrix whose first two rows take (x, y, 0, 1) in the crop to the image.
Options and ranks tell an op's two versions apart. MediaPipe's kernels take a batch of one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from lowerings.errors import Unsupported
from lowerings.flexbuffer import number, positive, read_map
from lowerings.registry import rule
from lowerings.types import Array


@rule("tfl.custom.Landmarks2TransformMatrix")
def landmarks_to_transform(landmarks: Array, *, custom_option: bytes) -> Array:
    """The crop is the box round a subset of the landmarks, turned to level two of them."""
    options = read_map(custom_option)
    points = landmarks.reshape(landmarks.shape[0], -1, 3)
    ends = [int(number(options, f"{side}_rotation_idx")) for side in ("left", "right")]
    subset = options.get("subset_idxs") or options.get("subset")
    if not isinstance(subset, list) or not all(0 <= k < points.shape[1] for k in ends + subset):
        raise Unsupported(f"its options must name some of the {points.shape[1]} landmarks.")
    dx, dy = (points[:, ends[1], k] - points[:, ends[0], k] for k in (0, 1))
    if "subset_idxs" in options:
        angle = number(options, "target_rotation_radians") - jnp.arctan2(dy, dx)
        return _pixel_transform(points[:, np.array(subset)], angle, options)
    return _relative_transform(points[:, np.array(subset)], -jnp.arctan(dy / dx), options)


@rule("tfl.custom.TransformLandmarks")
def transform_landmarks(landmarks: Array, transform: Array, *, custom_option: bytes = b"") -> Array:
    """Any z stays as it is. Version 1, on rank 4, can scale the translation."""
    options = read_map(custom_option) if landmarks.ndim == 4 else {}
    size = int(number(options, "dimensions", 3)) if landmarks.ndim == 4 else landmarks.shape[-1]
    if size not in (2, 3):
        raise Unsupported(f"a landmark must have 2 or 3 coordinates, not {size}.")
    x, y, *z = jnp.unstack(landmarks.reshape(landmarks.shape[0], -1, size), axis=-1)
    scale = number(options, "scale", 1)
    moved = [a * x + b * y + shift * scale for a, b, shift in _rows(transform)]
    return jnp.stack(moved + z, -1).reshape(landmarks.shape)


@rule("tfl.custom.TransformTensorBilinear", "tfl.custom.TransformTensor")
def transform_tensor(image: Array, transform: Array, *, custom_option: bytes) -> Array:
    """Version 2 maps pixel centres. The result is 0 beyond the outermost ones."""
    options = read_map(custom_option)
    if options.get("mode", "bilinear") != "bilinear":
        raise Unsupported("its mode must be bilinear.")
    rows = _rows(transform)
    if "output_size" in options:
        height, width = _sizes(options, "output_size")
    else:
        height, width = positive(options, "output_height"), positive(options, "output_width")
        rows = [(a, b, shift + (a * 0.5 + b * 0.5 - 0.5)) for a, b, shift in rows]
    down, across = np.indices((height, width), np.float32).reshape(2, -1)
    x, y = (a * across + b * down + shift for a, b, shift in rows)
    right, bottom = (jnp.asarray(image.shape[axis] - 1, np.float32) for axis in (2, 1))
    outside = (x < 0) | (x > right) | (y < 0) | (y > bottom)
    crop = jnp.where(outside[..., None], 0, _bilinear(image, x, y))
    return crop.reshape(image.shape[0], height, width, image.shape[3])


@rule("tfl.custom.Resampler")
def resampler(image: Array, warp: Array, *, custom_option: bytes = b"") -> Array:
    """`warp` holds the x and y to sample at. The image fades to 0 over a pixel at its edge."""
    if warp.shape != (*image.shape[:3], 2):
        raise Unsupported("it needs a pair of coordinates for each pixel.")
    x, y = jnp.unstack(warp.reshape(warp.shape[0], -1, 2), axis=-1)
    finite = jnp.isfinite(x) & jnp.isfinite(y)
    return jnp.where(finite[..., None], _bilinear(image, x, y), 0).reshape(image.shape)


def _pixel_transform(points: Array, angle: Array, options: dict[str, Any]) -> Array:
    """Version 2."""
    counts = np.array([positive(options, f"output_{k}") for k in ("width", "height")], np.float32)
    scales = np.array([number(options, "scale_x"), number(options, "scale_y")], np.float32)
    axes, centre = _box(points, angle)
    linear = axes * (scales / counts)
    shift = centre - jnp.sum(linear * (counts / 2), -1)
    return _matrix(linear, shift)


def _relative_transform(points: Array, angle: Array, options: dict[str, Any]) -> Array:
    """Version 1, in which the landmarks' range and the crop's corner pixels span the image."""
    if number(options, "dimensions") != 3:
        raise Unsupported("a landmark must have 3 coordinates.")
    span = positive(options, "landmarks_range")
    image, crop = np.array([_sizes(options, k)[::-1] for k in ("input_hw", "output_hw")], "f4") - 1
    axes, centre = _box(points, angle)
    half = axes * (number(options, "bbox_size_multiplier") * image[:, None] / (2 * span))
    return _matrix(half * 2 / crop, centre * (image / span) - jnp.sum(half, -1))


def _box(points: Array, angle: Array) -> tuple[Array, Array]:
    """The box that is upright once the points turn by `angle`: sides as columns, and its centre."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    back = jnp.stack([cos, sin, -sin, cos], -1).reshape(-1, 2, 2)
    turned = jnp.sum(points[..., :2, None] * back[:, None], 2)
    low, high = jnp.min(turned, 1, keepdims=True), jnp.max(turned, 1, keepdims=True)
    return back * (high - low), jnp.sum(back * (high + low) / 2, -1)


def _matrix(linear: Array, shift: Array) -> Array:
    identity = jnp.broadcast_to(np.eye(4, dtype=np.float32), (linear.shape[0], 4, 4))
    return identity.at[:, :2, :2].set(linear).at[:, :2, 3].set(shift)


def _rows(transform: Array) -> list[tuple[Array, ...]]:
    """For x and then y: the factors of x and y, and the translation, each [batch, 1]."""
    matrix = transform.reshape(-1, 4, 4, 1)
    return [tuple(matrix[:, row, column] for column in (0, 1, 3)) for row in (0, 1)]


def _sizes(options: dict[str, Any], name: str) -> Sequence[int]:
    sizes = options.get(name)
    if not (isinstance(sizes, list) and len(sizes) == 2 and min(sizes) >= 1):
        raise Unsupported(f"its option {name!r} must be a height and a width.")
    return sizes


def _bilinear(image: Array, x: Array, y: Array) -> Array:
    """[batch, points, channels] at coordinates [batch, points]. A pixel outside is 0."""
    batch, _, _, channels = image.shape
    height, width = (jnp.asarray(size, np.int32) for size in image.shape[1:3])
    pixels, left, top = image.reshape(batch, -1, channels), jnp.floor(x), jnp.floor(y)

    def pixel(row: Array, column: Array) -> Array:
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        index = row.astype(np.int32) * width + column.astype(np.int32)
        index = jnp.broadcast_to(jnp.where(inside, index, 0), (batch, x.shape[1]))
        values = jnp.take_along_axis(pixels, index[..., None], 1, mode="promise_in_bounds")
        return jnp.where(inside[..., None], values, 0)

    across, down = (x - left)[..., None], (y - top)[..., None]
    upper, lower = (
        (1 - across) * pixel(row, left) + across * pixel(row, left + 1) for row in (top, top + 1)
    )
    return down * lower + (1 - down) * upper
