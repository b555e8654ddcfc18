"""Singular values and eigenvalues. The canonical forms are Jacobi's method, without LAPACK.

Each vector's first large entry is real and positive, so that all forms agree.
"""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Target
from lowerings.factorization import each, householder_qr, is_plain, known_sizes
from lowerings.types import Array

MAX_SWEEPS = 40


def svd(a: Array, target: Target, full: bool) -> tuple[Array, Array, Array]:
    """Falling singular values s, and u and v such that a = u diag(s) v*."""
    m, n = known_sizes(a)
    if m < n:
        s, v, u = svd(a.conj().mT, target, full)
        return s, u, v
    if is_plain(a, target):
        s, u, v = each(functools.partial(_jacobi_svd, full=full), a)
    else:
        u, s, vh = jnp.linalg.svd(a, full_matrices=full and m > n)
        v = vh.conj().mT
    turns = phases(u)
    return s, u * turns, v * turns[..., :n]


def eigh(a: Array, target: Target) -> tuple[Array, Array]:
    """The rising eigenvalues of Hermitian matrices, and their eigenvectors as columns."""
    if is_plain(a, target):
        known_sizes(a)
        values, vectors = each(_jacobi_eigh, a)
    else:
        vectors, values = lax.linalg.eigh(jnp.asarray(a), symmetrize_input=False)
    return values, vectors * phases(vectors)


def phases(vectors: Array) -> Array:
    """For each column, the factor that makes its first large entry positive."""
    if vectors.size == 0:
        return vectors[..., :1, :]
    sizes = jnp.abs(vectors)
    first = lax.argmax(sizes >= 0.9 * sizes.max(-2, keepdims=True), sizes.ndim - 2, np.int32)
    entries = jnp.take_along_axis(vectors, first[..., None, :], -2)
    return jnp.sign(lax.stop_gradient(entries)).conj()


def _jacobi_svd(a: Array, full: bool) -> tuple[Array, Array, Array]:
    scale = _scale(a)
    columns, v = _orthogonalized(a / scale)
    s = jnp.linalg.norm(columns, axis=0)
    order = jnp.argsort(-s)
    # QR also finds the directions that the columns do not span.
    q, r = householder_qr(columns[:, order], full)
    signs = jnp.pad(jnp.sign(jnp.diagonal(r)), (0, q.shape[1] - a.shape[1]))
    return s[order] * scale, q * jnp.where(signs == 0, 1, signs), v[:, order]


def _jacobi_eigh(a: Array) -> tuple[Array, Array]:
    """Shifted until it is positive definite, a matrix has its eigenvectors as singular vectors."""
    scaled = a / _scale(a)
    shift = 1.5 * jnp.abs(scaled).sum(0).max()
    _, v = _orthogonalized(scaled + shift * jnp.eye(a.shape[0], dtype=a.dtype))
    values = jnp.sum(v.conj() * jnp.matmul(a, v, precision=lax.Precision.HIGHEST), 0).real
    order = jnp.argsort(values)
    return values[order], v[:, order]


def _scale(a: Array) -> Array:
    largest = jnp.abs(a).max()
    return jnp.where(largest == 0, 1, largest)


def _orthogonalized(a: Array) -> tuple[Array, Array]:
    """a v, whose columns are orthogonal, and the unitary v.

    Each round rotates every column of the left half with its partner in the right half. Then all
    but the first move on round a ring, so that each pair meets once in a sweep.
    """
    (m, n), half = a.shape, (a.shape[1] + 1) // 2
    ring = np.r_[1:half, 2 * half - 1 : half - 1 : -1]
    seats = np.arange(2 * half)
    seats[ring] = np.roll(ring, 1)
    tolerance = float(jnp.finfo(a.dtype).eps)

    def rotate(both: Array, _: None) -> tuple[Array, Array]:
        x, y = both[:, :half], both[:, half:]
        xx, yy, xy = (jnp.sum(p[:m].conj() * q[:m], 0) for p, q in ((x, x), (y, y), (x, y)))
        skew = abs(xy) > tolerance * jnp.sqrt(xx.real) * jnp.sqrt(yy.real)
        cotangent = (yy - xx).real / (2 * abs(xy))
        tangent = jnp.copysign(1 / (abs(cotangent) + jnp.hypot(1, cotangent)), cotangent)
        tangent = jnp.where(skew, tangent * jnp.sign(xy), 0)
        rotated = jnp.concatenate([x - tangent.conj() * y, y + tangent * x], 1)
        return (rotated / jnp.tile(jnp.hypot(1, abs(tangent)), 2))[:, seats], skew.any()

    def sweep(state: Any) -> Any:
        both, skew = lax.scan(rotate, state[0], length=2 * half - 1)
        return both, jnp.where(skew.any(), state[1] - 1, 0)

    both = jnp.pad(jnp.concatenate([a, jnp.eye(n, dtype=a.dtype)]), [(0, 0), (0, n % 2)])
    both, _ = lax.while_loop(lambda state: state[1] > 0, sweep, (both, np.int32(MAX_SWEEPS)))
    # Rounding lets the lengths drift, alike in both parts.
    both = both[:, :n] / jnp.linalg.norm(both[m:, :n], axis=0)
    return both[:m], both[m:]
