"""MediaPipe's pooling that remembers where each maximum was, and its inverse."""

from __future__ import annotations

import struct

import jax.numpy as jnp
import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.tfl.fused import Activation, activate
from lowerings.types import Array
from lowerings.window import Padding, Window

_PARAMETERS = struct.Struct("<6i")
"""The start of C's `TfLitePoolParams`, which these ops have in place of a FlexBuffer."""
_PADDINGS: dict[int, Padding] = {1: "SAME", 2: "VALID"}
_ACTIVATIONS: dict[int, Activation] = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}


@rule("tfl.custom.MaxPoolingWithArgmax2D")
def max_pooling_with_argmax(x: Array, *, ctx: Context, custom_option: bytes) -> list[Array]:
    """An index is a float: the row-major place in the window, plus 0.1.

    A tie goes to the first by rows in MediaPipe, and to the first by columns in XNNPACK.
    """
    window, activation = _window(x, custom_option)
    taps = list(enumerate(window.taps(x, -np.inf)))
    if ctx.target.kernels == "xnnpack":
        taps.sort(key=lambda tap: tap[0] % window.sizes[1])
    best = jnp.full_like(taps[0][1], np.finfo(np.float32).min)
    index = jnp.zeros_like(best)
    for k, tap in taps:
        best, index = jnp.where(tap > best, tap, best), jnp.where(tap > best, k, index)
    return [activate(best, activation), index + np.float32(0.1)]


@rule("tfl.custom.MaxUnpooling2D")
def max_unpooling(x: Array, indices: Array, *, custom_option: bytes) -> Array:
    window, _ = _window(x, custom_option)
    if window.strides != window.sizes:
        raise Unsupported("its strides must equal its window's sizes.")
    if indices.dtype != np.float32 or indices.shape != x.shape:
        raise Unsupported("its indices must be MediaPipe's: float32, in the shape of the input.")
    (batch, height, width, channels), (tall, wide) = x.shape, window.sizes
    places = np.arange(tall * wide, dtype=np.int32).reshape(tall, 1, wide, 1)
    chosen = jnp.expand_dims(indices.astype(np.int32), (2, 4)) == places
    spread = jnp.where(chosen, jnp.expand_dims(x, (2, 4)), 0)
    return spread.reshape(batch, height * tall, width * wide, channels)


def _window(x: Array, raw: bytes) -> tuple[Window, Activation]:
    if len(raw) < _PARAMETERS.size or _PARAMETERS.unpack_from(raw)[0] not in _PADDINGS:
        raise Unsupported("its options are not pooling parameters.")
    padding, stride_w, stride_h, wide, tall, activation = _PARAMETERS.unpack_from(raw)
    window = Window.over(x.shape, (tall, wide), (stride_h, stride_w), _PADDINGS[padding])
    return window, _ACTIVATIONS.get(activation, "NONE")
