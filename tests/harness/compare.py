"""Integers match exactly. Floats match within a bound that comes from their type."""

import jax.numpy as jnp
import numpy as np

BOUNDS = {
    "bfloat16": 2**-7,
    "float16": 2**-10,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-12,
    "complex128": 1e-12,
}


def assert_matches(got, want, bound=None, what="the result"):
    """A float may be off by `bound` times the sum of its own size and its tensor's median size."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{what} has the wrong type"
    if not jnp.issubdtype(want.dtype, jnp.inexact):
        np.testing.assert_array_equal(got, want, what)
        return
    bound = BOUNDS.get(want.dtype.name, 0) if bound is None else bound
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    got, want = got.astype(wide), want.astype(wide)
    sizes = np.sort(np.abs(want[np.isfinite(want) & (want != 0)]))
    median = sizes[(sizes.size - 1) // 2] if sizes.size else 0
    np.testing.assert_allclose(got, want, bound, bound * median, err_msg=what)
