"""Roots, exponentials, trigonometry, rounding, and the parts of complex numbers."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.elementwise import differentiated, finite, namespace, widened
from lowerings.registry import rule
from lowerings.tf.division import multiply_no_nan
from lowerings.types import Array

_NUMPY_NAMES = {
    "tf.Acos": "arccos",
    "tf.Acosh": "arccosh",
    "tf.Asin": "arcsin",
    "tf.Asinh": "arcsinh",
    "tf.Atan": "arctan",
    "tf.Atanh": "arctanh",
    "tf.Ceil": "ceil",
    "tf.Cos": "cos",
    "tf.Cosh": "cosh",
    "tf.Exp": "exp",
    "tf.Expm1": "expm1",
    "tf.Floor": "floor",
    "tf.Log": "log",
    "tf.Log1p": "log1p",
    "tf.Sin": "sin",
    "tf.Sinh": "sinh",
    "tf.Tan": "tan",
    "tf.Tanh": "tanh",
}


def _as_in_numpy(op: str, name: str) -> None:
    @rule(op)
    @widened
    def as_in_numpy(x: Array) -> Array:
        return getattr(namespace(x), name)(x)


for _op, _name in _NUMPY_NAMES.items():
    _as_in_numpy(_op, _name)


@rule("tf.Rint", "tf.Round", symbolic=lambda x: x)
def round_even(x: Array) -> Array:
    return x if x.dtype.kind == "i" else namespace(x).rint(x)


@rule("tf.Atan2")
@widened
def atan2(y: Array, x: Array) -> Array:
    return jnp.arctan2(y, x)


@rule("tf.Inv", "tf.Reciprocal")
@differentiated(lambda t, y, _: t * finite(-y * y))
@widened
def reciprocal(x: Array) -> Array:
    return 1 / x


@rule("tf.Sqrt")
@differentiated(lambda t, y, _: t * finite(0.5 / y))
@widened
def sqrt(x: Array) -> Array:
    return namespace(x).sqrt(x)


@rule("tf.Rsqrt")
@differentiated(lambda t, y, _: t * finite(y) * finite(-0.5 * y * y))
@widened
def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x) if namespace(x) is np else lax.rsqrt(x)


@rule("tf.InvGrad", "tf.ReciprocalGrad")
def reciprocal_grad(y: Array, dy: Array) -> Array:
    return multiply_no_nan(-jnp.square(y.conj()), dy)


@rule("tf.SqrtGrad")
def sqrt_grad(y: Array, dy: Array) -> Array:
    return multiply_no_nan(0.5 / jnp.conj(y), dy)


@rule("tf.RsqrtGrad")
def rsqrt_grad(y: Array, dy: Array) -> Array:
    return multiply_no_nan(-0.5 * jnp.square(y.conj()), multiply_no_nan(y.conj(), dy))


@rule("tf.Complex")
def complex_from_parts(real: Array, imaginary: Array) -> Array:
    return lax.complex(*jnp.broadcast_arrays(real, imaginary))


@rule("tf.Real")
def real(x: Array) -> Array:
    return x.real


@rule("tf.Imag")
def imag(x: Array) -> Array:
    return x.imag


@rule("tf.Conj")
def conj(x: Array) -> Array:
    return x.conj()


@rule("tf.ComplexAbs")
def complex_abs(x: Array) -> Array:
    return jnp.abs(x)


@rule("tf.Angle")
def angle(x: Array) -> Array:
    return jnp.arctan2(x.imag, x.real)
