import numpy as np
import pytest

from tests.harness import (
    B,
    bf16,
    boolean,
    c64,
    c128,
    const,
    f16,
    f32,
    f64,
    given,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u64,
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw, tf
from tests.lowerings.tf.elementwise_rows import (
    COMPLEX,
    EDGES,
    FLOATS,
    HALVES,
    SIGNED,
    UNSIGNED,
    sized,
)

TYPES = (boolean, *SIGNED, *UNSIGNED, *HALVES, *FLOATS, *COMPLEX)
INEXACT = (*HALVES, *FLOATS, *COMPLEX)
TOO_LARGE = [-1, 256, 300.7, -200, 70000, 3e9, -3e9, 1e19, 3e19, np.inf, -np.inf, np.nan]


def casts(sources, targets, id="", **attributes):
    def cast(*xs):
        return [raw("Cast", x, DstT=t.element, **attributes) for x in xs for t in targets]

    return TfCase(cast, *sources, id=id, exact=True)


def round_trips(x):
    narrow = (tf.float16, tf.bfloat16, "float8_e5m2", "float8_e4m3fn")
    return [raw("Cast", raw("Cast", x, DstT=type), DstT=tf.float32) for type in narrow]


def bitcasts(x, y):
    types = (tf.int32, tf.uint8, tf.bfloat16, tf.int64, tf.complex64)
    return [*(raw("Bitcast", x, type=type) for type in types), raw("Bitcast", y, type=tf.float32)]


def through_other_types(n):
    wide, truths = raw("Cast", n, DstT=tf.int64), raw("Cast", n, DstT=tf.bool)
    return [wide, raw("Cast", wide * 2, DstT=tf.int32) + raw("Cast", truths, DstT=tf.int32)]


def sizes_as_numbers(x):
    return [raw("Cast", raw("Shape", x) - 2, DstT=type) for type in (tf.float32, tf.bool, tf.uint8)]


CASES = [
    casts([f32.within(0, 100)[B, 3], i64[B, 3]], (boolean, i32, u64, f16, f64, c64)),
    casts([given([-1.0, 256])], [u8], "wraps"),
    casts([const(TOO_LARGE * 5, f32), f32.within(-500, 500)[B, 25]], (u8, i8, i32), "batch"),
    casts([f64[9]], (bf16, f32), "truncate", Truncate=True),
    TfCase(round_trips, given(np.geomspace(1e-9, 1e6, 50), f32), exact=True, grad=False),
    TfCase(bitcasts, given(np.float32([[1, 2], [-3, 0.5]])), u8.within(0, 99)[B, 4], exact=True),
    TfCase(sizes_as_numbers, f32[B, 6]),
    sized(through_other_types),
]
TYPES_AND_EDGES = [
    casts([boolean[3], i8[3], *(t.within(0, 100)[3] for t in (bf16, c64))], TYPES),
    casts([given([2**31, 2**40 + 5, -(2**63)], i64), given([2**64 - 1], u64)], (i32, u8, f32, f64)),
    casts([given(TOO_LARGE, t) for t in FLOATS], (boolean, i8, u16, i32, i64, u64), "too large"),
    casts([given(TOO_LARGE * 5, f32)], (u8, i8, u16, i16), "vectors"),
    casts([t.within(-999, 999)[63] for t in (f64, *HALVES)], (u8, i8), "vectors"),
    casts(
        [given([1 + 2**-11 + 2**-30, 1e-6, 65520], f64), given([1j, 1], c64)], (*HALVES, boolean)
    ),
    casts([f64[9], c128[9], EDGES], INEXACT, "truncate", Truncate=True),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", TYPES_AND_EDGES, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
