"""Every row also checks that consecutive calls go on as TensorFlow's do."""

import numpy as np
import pytest
from scipy import stats

from tests.harness import B, f16, f32, f64, given, i32, i64, u64, verify
from tests.harness.stateful import after, assert_runs_alike, variable
from tests.harness.tensorflow import TfCase, raw, tf
from tests.harness.tensors import any_shape, pick

SEEDS = {"seed": -(2**40) - 3, "seed2": 2**33 + 5}
FLOATS = (tf.float16, tf.bfloat16, tf.float32, tf.float64)
SEED, WIDE_SEED = i32[2], i64[2].within(-(2**62), 2**62)
KEY, COUNTER = u64[1].within(0, 2**64 - 1), given(np.array([2**64 - 2, 7], np.uint64))
"""Its low half wraps round within the first few blocks."""
ALPHAS = given([0.05, 0.7, 1.0, 1.01, 30.0])
LOGITS = given([[0, 1, -np.inf, 2], [np.nan, 1e4, 1e4, np.inf], [-np.inf] * 4])


def floats(op, *operands, **attributes):
    return [raw(op, *operands, dtype=dtype, **attributes) for dtype in FLOATS]


def seeded_uniform():
    return floats("RandomUniform", [3, 3], **SEEDS)


def seeded_normals():
    return [
        *floats("RandomStandardNormal", [7], **SEEDS),
        *(raw("TruncatedNormal", [101], dtype=dtype, **SEEDS) for dtype in FLOATS[::3]),
    ]


def like_the_batch(x):
    shape = tf.shape(x)
    return [
        raw("RandomUniform", shape, dtype=tf.float64, **SEEDS),
        raw("RandomStandardNormal", shape, dtype=tf.float32, **SEEDS),
        raw("TruncatedNormal", shape, dtype=tf.float32, **SEEDS),
        raw("RandomUniformInt", shape, np.int64(-(2**63)), np.int64(2**62), **SEEDS),
    ]


def in_a_loop(x):
    def body(i, y):
        return i + 1, y + raw("RandomUniform", [3], dtype=tf.float32, **SEEDS)

    return tf.while_loop(lambda i, y: i < 3, body, (0, x), parallel_iterations=1)[1]


def nothing():
    return [
        raw("TruncatedNormal", [0, 3], dtype=tf.float32, **SEEDS),
        raw("RandomUniformInt", [0], 3, 3, **SEEDS),
        raw("Multinomial", [[1.0, 2]], 0, **SEEDS),
        raw("RandomShuffle", 4.0, **SEEDS),
        raw("RandomShuffle", np.zeros((0, 2)), **SEEDS),
    ]


def from_seed(seed):
    return [
        raw("StatelessRandomUniform", [5], seed),
        raw("StatelessRandomNormal", [5], seed),
        raw("StatelessTruncatedNormal", [5], seed),
        raw("StatelessRandomUniformFullInt", [5], seed),
        raw("StatelessRandomUniformInt", [5], seed, -(2**31), 2**31 - 1),
    ]


def from_key(key, counter):
    source = key, counter, raw("StatelessRandomGetAlg")
    return [
        raw("StatelessRandomUniformV2", [13], *source),
        raw("StatelessRandomNormalV2", np.int64([3, 3]), *source, dtype=tf.float64),
        raw("StatelessTruncatedNormalV2", [9], *source, dtype=tf.bfloat16),
        raw("StatelessRandomUniformFullIntV2", [9], *source, dtype=tf.int32),
        raw("StatelessRandomUniformIntV2", [], *source, np.int64(-5), np.int64(2**40)),
    ]


def keys(seed, wide):
    narrow = raw("StatelessRandomGetKeyCounter", seed)
    return narrow, raw("StatelessRandomGetKeyCounterAlg", wide), raw("StatelessRandomGetAlg")


def gammas(seed, key, counter, alpha):
    return [
        raw("StatelessRandomGammaV2", [20, 5], seed, alpha),
        raw("StatelessRandomGammaV3", [5], key, counter, 3, alpha),
    ]


def generator(delta):
    state = variable(np.int64([-600, 5, -77])).handle
    philox = np.int64(1)
    steps = [
        lambda: raw("StatefulUniform", state, philox, [5]),
        lambda: raw("StatefulStandardNormalV2", state, philox, [3]),
        lambda: raw("StatefulTruncatedNormal", state, philox, [3]),
        lambda: raw("RngSkip", state, philox, np.int64(3)),
        lambda: raw("StatefulUniformFullInt", state, philox, [3]),
        lambda: raw("StatefulUniformInt", state, philox, [3], -4, 9),
        lambda: raw("RngReadAndSkip", state, 3, delta),
    ]
    results = []
    for step in steps:
        results.append(after(results[-1:], step))
    return [y for y in results if isinstance(y, tf.Tensor)]


def bounded_normals(seed, low):
    """Only what holds for any draw: TensorFlow's numbers depend on its threads."""
    parameters = 1.0, 2.0, low, low + 1
    drawn = [
        raw("ParameterizedTruncatedNormal", [3], *parameters, **SEEDS),
        raw("StatelessParameterizedTruncatedNormal", [2, 3], seed, *parameters),
    ]
    return [bound for x in drawn for bound in (x < low, low + 1 < x)]


THOROUGH = [
    TfCase(seeded_uniform, exact=True),
    TfCase(like_the_batch, f32[B, 3]),
    TfCase(in_a_loop, f32[3], grad=False),
    TfCase("tf.RandomUniformInt", [9], i32[()].within(-9, 0), i32[()].within(1, 9), **SEEDS),
    TfCase("tf.RandomUniformInt", [2], given(3), 3, fails="less than", id="empty range", **SEEDS),
    TfCase("tf.Multinomial", f32[B, 9], 7, **SEEDS),
    TfCase("tf.RandomShuffle", f32[B, 2], **SEEDS),
    TfCase("tf.RandomGamma", [8], ALPHAS, **SEEDS),
    TfCase("tf.StatelessRandomNormal", [2, 3], WIDE_SEED),
    TfCase(keys, SEED, WIDE_SEED),
    TfCase("tf.StatelessRandomUniformV2", [2], KEY, COUNTER, 2, fails="Philox", id="threefry"),
    TfCase("tf.StatelessRandomUniformV2", [2], KEY, COUNTER, given(9), fails="Philox"),
]
RUN_ONLY = [
    TfCase(gammas, SEED, KEY, COUNTER, ALPHAS),
    TfCase(from_seed, SEED),
    TfCase(from_key, KEY, COUNTER),
    TfCase(bounded_normals, SEED, f32[3]),
    TfCase("tf.StatelessMultinomial", LOGITS, 9, SEED, output_dtype=tf.int32),
    TfCase(generator, u64[()].within(0, 2**64 - 1)),
    TfCase("tf.StatelessShuffle", i64[30], KEY, COUNTER, 3),
    TfCase(seeded_normals),
    TfCase(nothing),
    TfCase("tf.Multinomial", f16[2, 300], 50, **SEEDS),
    TfCase("tf.RandomShuffle", i32[5], **SEEDS),
    TfCase("tf.RandomGamma", [300], f64[2, 2].within(0.1, 3), **SEEDS),
]
"""A generator is slow to compile, and these share their samplers with the rows above."""
CASES = THOROUGH + RUN_ONLY


@pytest.mark.parametrize("case", THOROUGH, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", RUN_ONLY, ids=str)
def test_runs_match_tensorflow(case):
    assert_runs_alike(case)


def test_any_shape_type_and_seeds(draw):
    op = pick(draw, "tf.RandomUniform", "tf.RandomStandardNormal", "tf.TruncatedNormal")
    seed, seed2 = draw.integers(-(2**63), 2**63, 2).tolist()
    shape, dtype = list(any_shape(draw)), pick(draw, *FLOATS)
    assert_runs_alike(TfCase(op, shape, dtype=dtype, seed=seed, seed2=seed2))


def test_without_seeds_nodes_and_calls_differ_until_a_reset():
    model = TfCase(lambda: [raw("RandomUniform", [4], dtype=tf.float32) for _ in "ab"]).load()
    first, second = ([*model.run({}).values()] for _ in range(2))
    assert np.unique([first, second]).size == 16
    model.reset()
    np.testing.assert_array_equal([*model.run({}).values()], first)


def test_a_parameterized_truncated_normal_has_its_distribution():
    bounds = [(-1, 2), (0.5, np.inf), (-np.inf, -7), (9, 9.1), (50, np.inf), (-60.01, -60)]
    low, high = 1 + 2 * np.array(bounds).T
    mean, deviation = np.float64(1), np.float64(2)
    operands = [len(bounds), 4000], mean, deviation, low, high
    model = TfCase("tf.ParameterizedTruncatedNormal", *operands, **SEEDS).load()
    (rows,) = model.run({}).values()
    for row, (a, b) in zip(rows, bounds, strict=True):
        assert stats.kstest(row, stats.truncnorm(a, b, 1, 2).cdf).pvalue > 1e-3
