"""Biases, along the last axis or, for NCHW of any rank, the second."""

from __future__ import annotations

import jax.numpy as jnp

from lowerings.errors import Unsupported
from lowerings.products import accumulator
from lowerings.registry import rule
from lowerings.tf.image_layout import Format2D, require_shape
from lowerings.types import Array


@rule("tf.BiasAdd", "tf.BiasAddV1")
def bias_add(x: Array, bias: Array, *, data_format: Format2D = "NHWC") -> Array:
    return jnp.add(x, along_channels(bias, x, data_format, "bias"))


@rule("tf.BiasAddGrad")
def bias_add_grad(dy: Array, *, data_format: Format2D = "NHWC") -> Array:
    return jnp.sum(dy, other_axes(dy, data_format), accumulator(dy)).astype(dy.dtype)


def along_channels(vector: Array, x: Array, data_format: str, name: str) -> Array:
    """A value for each channel, shaped to broadcast against `x`."""
    axis = _channel_axis(x, data_format)
    require_shape(vector, [x.shape[axis]], name)
    return vector.reshape(vector.shape + (1,) * (x.ndim - 1 - axis))


def other_axes(x: Array, data_format: str) -> tuple[int, ...]:
    return tuple(axis for axis in range(x.ndim) if axis != _channel_axis(x, data_format))


def _channel_axis(x: Array, data_format: str) -> int:
    if x.ndim < 2:
        raise Unsupported(f"the input must have at least 2 axes, but is {list(x.shape)}.")
    return 1 if data_format.startswith("NC") else x.ndim - 1
