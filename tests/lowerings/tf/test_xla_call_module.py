"""What jax2tf writes: each row is a JAX function, which TensorFlow runs as a module."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.harness.drivers import verify
from tests.harness.modules import exported
from tests.harness.tensorflow import TfCase, tf
from tests.harness.tensors import B, Dynamic, f32, given, i32, u32, u64


def row(function, *operands, platforms=("cpu",), version=9, **options):
    return TfCase(exported(function, platforms, version), *operands, grad=False, **options)


def network(x, kernel, w):
    y = jax.nn.relu(
        lax.conv_general_dilated(x, kernel, (2, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
    )
    y = lax.reduce_window(y, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    y = jax.nn.gelu(y.reshape(x.shape[0], -1) @ w, approximate=False)
    best = lax.approx_max_k(y, jax.core.min_dim(x.shape[0], 2))
    return jax.nn.softmax(y - y.mean(0)), jnp.argmax(y, 1), *lax.top_k(y, 2), *best


def elementwise(x, y, n):
    z = lax.complex(x, y) * np.array([1j, 2, -0.5 + 1j], np.complex64)
    return (
        jnp.stack(
            [f(x) for f in (jnp.ceil, jnp.expm1, jnp.round, lax.round, jnp.sign, jnp.sin, jnp.tan)]
        ),
        jnp.stack([jnp.log1p(y), jnp.sqrt(y), jnp.arctan2(x, y), z.real, z.imag, -x / 3]),
        jnp.stack(
            [lax.clz(n), lax.population_count(n), ~n, n ^ 5, n >> 2, lax.shift_right_logical(n, 2)]
        ),
        lax.bitcast_convert_type(x, np.uint8),
        lax.reduce_precision(lax.optimization_barrier(x), 4, 3),
        jnp.isfinite(x / jnp.floor(y)),
        jnp.fft.irfft(jnp.fft.rfft(x[::-1])),
    )


def not_a_number(x, y):
    """Where LiteRT has other answers."""
    return (
        jnp.maximum(x, y),
        jnp.minimum(x, y),
        x.at[np.array([0, 1])].max(y[:2]),
        lax.pad(x[None], 0.0, [(0, -1, 0), (0, 0, 0)]),
    )


def as_specified(x, y):
    """TensorFlow's compiler for the CPU is free to drop a NaN, and its kernels are not."""
    scattered = tf.concat([tf.maximum(x[:2], y[:2]), x[2:]], 0)
    return tf.maximum(x, y), tf.minimum(x, y), scattered, x[None][:0]


def constants(x):
    long = np.linspace(-3, 3, 120)
    return (
        x[0].astype(jnp.bfloat16) + np.array([1.5, -np.inf, np.nan, 0.1], jnp.bfloat16),
        x[0].astype(jnp.bfloat16) * long.astype(jnp.bfloat16),
        x[0] * (long * (1 + 2j)).astype(np.complex64),
        x[0] * jnp.asarray(np.array([-8, 7, 1], jnp.int4)).astype(np.float32),
        x[0] * jnp.asarray(long.astype(jnp.int4)).astype(np.float32),
        jnp.where(long % 1 > 0.5, x[0], 0),
    )


def sizes(x, kernel, start):
    b, n = x.shape
    return (
        jnp.pad(x, ((0, b), (n % 3, 1)))[1:, ::2],
        lax.conv(x[:, None], kernel, (2,), "SAME") + jnp.arange(-(-n // 2), dtype=np.float32),
        lax.conv(x[:, None], kernel, (3,), "VALID") * jnp.ones((n - 3) // 3 + 1),
        lax.slice(x, (0, 1), (b, n), (1, 2)),
        lax.dynamic_slice(x, (0, start), (b, jax.core.min_dim(n, 2))),
        x[:, jnp.stack([start, start // 2, start % 3])],
        jnp.cumsum(x, 1),
        *lax.top_k(x, n),
        jnp.sort(x),
    )


def control_flow(x, w, k):
    def step(h, item):
        h = jnp.tanh(h @ w + item) + jnp.ones(h.shape)
        return h, h.sum(1)

    h, sums = lax.scan(step, x[:, 0], x.swapaxes(0, 1))
    grown = lax.while_loop(lambda y: jnp.abs(y).sum() < 50, lambda y: y * 2 + w[0], h)
    return sums, grown, lax.switch(k, [lambda: h + w[1], lambda: jnp.zeros(h.shape), lambda: -h])


def indexing(x, indices):
    pooled = jax.grad(
        lambda x: (lax.reduce_window(x, -np.inf, lax.max, (1, 2), (1, 1), "SAME") ** 2).sum()
    )
    return (
        jnp.take_along_axis(x, indices, 1, mode="clip"),
        jax.vmap(lambda x, k: x.at[k].add(1.0))(x, indices),
        pooled(x),
        *lax.sort((indices, x[:, :3]), num_keys=2),
        jnp.argsort(indices, descending=True),
        lax.approx_max_k(x, 2)[1],
    )


def random_bits(key, state, x):
    return (
        jax.random.uniform(key, x.shape),
        *lax.rng_bit_generator(state, (3,), np.uint32, lax.RandomAlgorithm.RNG_THREE_FRY),
        *lax.rng_bit_generator(state, x.shape, np.uint32),
    )


def on_each_platform(x):
    """The form for CUDA holds calls that only it has."""
    return lax.platform_dependent(
        x, cpu=jnp.sin, default=lambda x: jnp.linalg.eigh(x)[1]
    ), jnp.cumsum(x)


CASES = [
    row(network, f32[B, 7, 4, 2], f32[3, 3, 2, 3], f32[12, 5].within(-0.3, 0.3)),
    row(elementwise, f32[2, 3].within(-1.4, 1.4), f32[2, 3].within(0.1, 2), i32[4], version=5),
    row(not_a_number, given([np.nan, 1, 2]), given([0, np.nan, 3]), oracle=as_specified),
    row(constants, f32[1], version=7),
    row(sizes, f32[B, Dynamic(7)], f32[2, 1, 3], i32[()].within(0, 4)),
    row(control_flow, f32[B, 3, 4], f32[4, 4], i32[()].within(0, 2), version=10),
    row(indexing, f32[2, 5], i32[2, 3].within(0, 3)),
    row(random_bits, u32[2], u64[2], f32[B]),
    row(on_each_platform, f32[3, 3], platforms=("cuda", "cpu", "tpu")),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
