"""Activation functions, and the ops that are their gradients."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.elementwise import differentiated, widened
from lowerings.errors import Unsupported
from lowerings.registry import RULES, rule
from lowerings.types import Array

_SELU_SCALE = 1.0507009873554805
_SELU_DEPTH = 1.7580993408473768
_COMPOSABLE = (
    *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Elu"),
    *("Exp", "Expm1", "Floor", "Inv", "Log", "Log1p", "Neg", "Reciprocal", "Relu", "Relu6", "Rint"),
    *("Round", "Rsqrt", "Selu", "Sigmoid", "Sin", "Sinh", "Sqrt", "Square", "Tan", "Tanh"),
)


def _gated(dy: Array, passes: Array) -> Array:
    """dy times 1 or 0. XLA would make a selection of that product, and lose its NaNs."""
    return jnp.where(passes, dy, jnp.multiply(dy, 0))


@rule("tf.ReluGrad")
def relu_grad(dy: Array, x: Array) -> Array:
    return _gated(dy, x > 0)


@rule("tf.Relu")
@differentiated(lambda t, y, _: jnp.where(y > 0, t, 0))
def relu(x: Array) -> Array:
    return jnp.maximum(x, 0)


@rule("tf.Relu6Grad")
def relu6_grad(dy: Array, x: Array) -> Array:
    return _gated(dy, (x > 0) & (x < 6))


@rule("tf.Relu6")
@differentiated(lambda t, y, _: jnp.where((y > 0) & (y < 6), t, 0))
def relu6(x: Array) -> Array:
    return jnp.minimum(jnp.maximum(x, 0), 6)


@rule("tf.LeakyReluGrad")
def leaky_relu_grad(dy: Array, x: Array, *, alpha: float = 0.2) -> Array:
    return jnp.where(x > 0, dy, dy * np.float32(alpha).astype(x.dtype))


@rule("tf.LeakyRelu")
def leaky_relu(x: Array, *, alpha: float = 0.2) -> Array:
    return leaky_relu_grad(x, x, alpha=alpha)


@rule("tf.EluGrad")
def elu_grad(dy: Array, y: Array) -> Array:
    return dy * jnp.where(y < 0, jnp.add(y, 1), 1)


@rule("tf.Elu")
@differentiated(lambda t, y, _: elu_grad(t, y))
def elu(x: Array) -> Array:
    return jnp.where(x < 0, jnp.exp(x) - 1, x)


@rule("tf.SeluGrad")
def selu_grad(dy: Array, y: Array) -> Array:
    return dy * jnp.where(y >= 0, _SELU_SCALE, jnp.add(y, _SELU_DEPTH))


@rule("tf.Selu")
@differentiated(lambda t, y, _: selu_grad(t, y))
def selu(x: Array) -> Array:
    return jnp.where(x < 0, _SELU_DEPTH * (jnp.exp(x) - 1), jnp.multiply(_SELU_SCALE, x))


@rule("tf.SigmoidGrad")
def sigmoid_grad(y: Array, dy: Array) -> Array:
    return dy * (y * jnp.subtract(1, y))


@rule("tf.Sigmoid")
@widened
def sigmoid(x: Array) -> Array:
    return lax.logistic(x)


@rule("tf.SoftplusGrad")
def softplus_grad(dy: Array, x: Array) -> Array:
    return dy * sigmoid(x)


@rule("tf.Softplus")
@differentiated(lambda t, _, x: t * sigmoid(x))
def softplus(x: Array) -> Array:
    """Far from 0 it is x or exp(x)."""
    far = np.asarray(-2 - np.log(float(jnp.finfo(x.dtype).eps)), x.dtype)
    e = jnp.exp(x)
    return jnp.where(x > far, x, jnp.where(x < -far, e, widened(jnp.log1p)(e)))


@rule("tf.SoftsignGrad")
def softsign_grad(dy: Array, x: Array) -> Array:
    return dy / jnp.square(jnp.abs(x) + 1)


@rule("tf.Softsign")
@differentiated(lambda t, _, x: softsign_grad(t, x))
def softsign(x: Array) -> Array:
    return x / (jnp.abs(x) + 1)


@rule("tf.TanhGrad")
def tanh_grad(y: Array, dy: Array) -> Array:
    return dy * (1 - jnp.square(y))


@rule("tf._UnaryOpsComposition")
def composition(x: Array, *, op_names: Sequence[str]) -> Array:
    """Grappler makes this of a chain of ops."""
    if others := [name for name in op_names if name not in _COMPOSABLE]:
        raise Unsupported(f"it cannot hold the op {others[0]!r}.")
    return functools.reduce(lambda y, name: RULES[f"tf.{name}"][-1].function(y), op_names, x)
