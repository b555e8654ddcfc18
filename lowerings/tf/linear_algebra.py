"""Solvers and decompositions, on the last two axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import factorization, spectrum
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.reduction import delayed, widened
from lowerings.registry import rule
from lowerings.types import Array, TensorType


@rule("tf.Cholesky")
def cholesky(a: Array, *, ctx: Context) -> Array:
    """Only the lower triangle is read, but both triangles share the gradient."""
    mirrored = jax.custom_jvp(_hermitian)
    mirrored.defjvps(lambda tangent, *_: (tangent + tangent.conj().mT) / 2)
    return factorization.cholesky(mirrored(_square(a)), ctx.target)


@rule("tf.Lu")
def lu(a: Array, *, ctx: Context, outs: Sequence[TensorType]) -> list[Array]:
    factors, order = _invertible_lu(a, ctx)
    return [factors, order.astype(outs[1].dtype)]


@rule("tf.Qr")
def qr(a: Array, *, ctx: Context, full_matrices: bool = False) -> list[Array]:
    return [y.astype(a.dtype) for y in factorization.qr(widened(a), ctx.target, full_matrices)]


@rule("tf.MatrixSolve")
def solve(a: Array, b: Array, *, ctx: Context, adjoint: bool = False) -> Array:
    if a.shape[:-1] != b.shape[:-1]:
        raise Unsupported(f"the right-hand sides {b.shape} do not fit the matrices {a.shape}.")
    factors, order = _invertible_lu(a.conj().mT if adjoint else a, ctx)
    b = jnp.take_along_axis(b, order[..., None], -2, mode="promise_in_bounds")
    y = factorization.solve_triangular(factors, b, ctx.target, lower=True, unit=True)
    return factorization.solve_triangular(factors, y, ctx.target, lower=False)


@rule("tf.MatrixInverse")
def inverse(a: Array, *, ctx: Context, adjoint: bool = False) -> Array:
    wide = widened(_square(a))
    identity = jnp.broadcast_to(jnp.eye(a.shape[-1], dtype=wide.dtype), a.shape)
    return solve(wide, identity, ctx=ctx, adjoint=adjoint).astype(a.dtype)


@rule("tf.MatrixTriangularSolve")
def triangular_solve(
    a: Array, b: Array, *, ctx: Context, lower: bool = True, adjoint: bool = False
) -> Array:
    stack = jnp.broadcast_shapes(_square(a).shape[:-2], b.shape[:-2])
    a, b = (jnp.broadcast_to(x, (*stack, *x.shape[-2:])) for x in (a, b))
    a = a.conj().mT if adjoint else a
    return factorization.solve_triangular(a, b, ctx.target, lower != adjoint)


@rule("tf.MatrixDeterminant")
def determinant(a: Array, *, ctx: Context) -> Array:
    def product_of_pivots(a: Array) -> Array:
        pivots, sign = _pivots(a, ctx)
        return sign * pivots.prod(-1)

    if a.size == 0:
        return jnp.ones(_square(a).shape[:-2], a.dtype)
    # JAX's derivative holds for singular matrices too.
    function = jax.custom_jvp(product_of_pivots)
    function.defjvps(lambda tangent, _, a: jax.jvp(jnp.linalg.det, (a,), (tangent,))[1])
    return function(a)


@rule("tf.LogMatrixDeterminant")
def log_determinant(a: Array, *, ctx: Context) -> list[Array]:
    pivots, sign = _pivots(a, ctx)
    return [sign * jnp.sign(pivots).prod(-1), jnp.log(jnp.abs(pivots)).sum(-1).astype(a.dtype)]


@rule("tf.Svd")
def svd(
    a: Array, *, ctx: Context, compute_uv: bool = True, full_matrices: bool = False
) -> list[Array]:
    """The signs of the vectors need not be TensorFlow's, which follow no convention."""
    if not (compute_uv or factorization.is_plain(a, ctx.target)):
        return [jnp.linalg.svd(a, compute_uv=False).astype(a.dtype), _unset(a), _unset(a)]
    s, u, v = spectrum.svd(a, ctx.target, full_matrices and compute_uv)
    return [s.astype(a.dtype), *(x if compute_uv else _unset(a) for x in (u, v))]


@rule("tf.SelfAdjointEigV2")
def self_adjoint_eig(a: Array, *, ctx: Context, compute_v: bool = True) -> list[Array]:
    """Only the lower triangle is read. The signs of the vectors need not be TensorFlow's."""
    values, vectors = spectrum.eigh(_hermitian(_square(a)), ctx.target)
    return [values.astype(a.dtype), vectors if compute_v else _unset(a)]


@rule("tf.Eig")
def eig(a: Array, *, out: TensorType, compute_v: bool = True) -> list[Array]:
    """Complex matrices' eigenvalues rise in modulus. Real ones' have no set order.

    This calls LAPACK in every form.
    """
    values, *vectors = lax.linalg.eig(
        _square(a), compute_left_eigenvectors=False, compute_right_eigenvectors=compute_v
    )
    if a.dtype.kind == "c":
        order = jnp.argsort(abs(values))
        values = jnp.take_along_axis(values, order, -1)
        vectors = [jnp.take_along_axis(v, order[..., None, :], -1) for v in vectors]
    return [y.astype(out.dtype) for y in (values, vectors[0] if compute_v else _unset(a))]


@rule("tf.TridiagonalSolve")
def tridiagonal_solve(
    diagonals: Array, b: Array, *, partial_pivoting: bool = True, perturb_singular: bool = False
) -> Array:
    if perturb_singular:
        raise Unsupported("perturb_singular is not supported. Export the model without it.")
    if diagonals.shape != (*b.shape[:-2], 3, *b.shape[-2:-1]):
        raise Unsupported(f"the diagonals {diagonals.shape} do not fit the sides {b.shape}.")
    one = functools.partial(factorization.solve_tridiagonal, pivoting=partial_pivoting)
    return b if b.size == 0 else factorization.each(one, diagonals, b)


@rule("tf.TridiagonalMatMul")
def tridiagonal_matmul(upper: Array, main: Array, lower: Array, b: Array) -> Array:
    """The last of `upper` and the first of `lower` are not read."""
    rows = b.ndim - 2
    above = delayed(delayed(upper.mT, rows, 0, False) * b, rows, 0, True)
    below = delayed(delayed(lower.mT, rows, 0, True) * b, rows, 0, False)
    return main.mT * b + above + below


def _square(a: Array) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise Unsupported(f"it needs square matrices, but has {list(a.shape)}.")
    return a


def _hermitian(a: Array) -> Array:
    below = jnp.tril(a, -1)
    return jnp.where(jnp.eye(a.shape[-1], dtype=bool), a.real, below + below.conj().mT)


def _pivots(a: Array, ctx: Context) -> tuple[Array, Array]:
    factors, _, sign = factorization.lu(_square(a), ctx.target)
    return jnp.diagonal(factors, 0, -2, -1), sign


def _invertible_lu(a: Array, ctx: Context) -> tuple[Array, Array]:
    factors, order, _ = factorization.lu(_square(a), ctx.target)
    ctx.require(jnp.diagonal(factors, 0, -2, -1) != 0, "a matrix is not invertible")
    return factors, order


def _unset(a: Array) -> Array:
    """What stands for a result that was not asked for."""
    return np.zeros((), a.dtype)
