"""Softmax over the last axis, and losses. 16-bit floats are worked on in float32."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.reduction import widened
from lowerings.registry import rule
from lowerings.tf.image_layout import require_shape
from lowerings.types import Array


@rule("tf.Softmax")
def softmax(x: Array) -> Array:
    return jax.nn.softmax(widened(x)).astype(x.dtype)


@rule("tf.LogSoftmax")
def log_softmax(x: Array) -> Array:
    return jax.nn.log_softmax(widened(x)).astype(x.dtype)


@rule("tf.SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Array, labels: Array) -> list[Array]:
    """The loss and its gradient. The operands broadcast."""
    x, labels = jnp.broadcast_arrays(widened(logits), widened(labels))
    _require_matrix(x)
    backprop = jax.nn.softmax(x) - lax.stop_gradient(labels)
    return [_loss(x, labels).astype(logits.dtype), backprop.astype(logits.dtype)]


@rule("tf.SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Array, labels: Array, *, ctx: Context) -> list[Array]:
    """Where it cannot raise, a label out of range gives NaN, as on TensorFlow's GPU."""
    _require_matrix(logits)
    require_shape(labels, logits.shape[:1], "labels")
    x = widened(logits)
    chosen = labels[:, None] == jnp.arange(x.shape[1], dtype=labels.dtype)
    valid = chosen.any(-1, keepdims=True)
    ctx.require(valid, "a label is out of range.")
    loss = jnp.where(chosen, -jax.nn.log_softmax(x), 0).sum(-1, keepdims=True)
    backprop = jax.nn.softmax(x) - chosen.astype(x.dtype)
    loss, backprop = (jnp.where(valid, y, np.nan).astype(logits.dtype) for y in (loss, backprop))
    return [loss[:, 0], backprop]


@rule("tf.L2Loss")
def l2_loss(x: Array) -> Array:
    return jnp.sum(jnp.square(widened(x)) * 0.5).astype(x.dtype)


@jax.custom_jvp
def _loss(logits: Array, labels: Array) -> Array:
    return jnp.sum(labels * -jax.nn.log_softmax(logits), -1)


@_loss.defjvp
def _loss_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """TensorFlow takes it for granted that each row of labels sums to 1."""
    (logits, labels), (d_logits, d_labels) = primals, tangents
    logs = jax.nn.log_softmax(logits)
    return _loss(*primals), jnp.sum((jnp.exp(logs) - labels) * d_logits - logs * d_labels, -1)


def _require_matrix(logits: Array) -> None:
    if logits.ndim != 2:
        raise Unsupported(f"the logits must be a matrix, but are {list(logits.shape)}.")
