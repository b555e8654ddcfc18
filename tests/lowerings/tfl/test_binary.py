import pytest

from tests.harness import (
    SPECIAL,
    B,
    Case,
    any_quantized,
    bf16,
    const,
    f16,
    f32,
    f64,
    given,
    i8,
    i16,
    i32,
    i64,
    qi8,
    u8,
    u16,
    u32,
    verify,
    verify_run,
)
from tests.harness.pairs import any_operands, broadcasts, crossed, extremes, specials, together

EXTREMA, BITS = ["maximum", "minimum"], ["bitwise_xor", "right_shift"]
BASES = [-(2**31), -46341, -1291, -1290, -7, -3, -2, -1, 0, 1, 2, 3, 215, 216, 46340, 2**31 - 1]
EXPONENTS = [0, 1, 2, 3, 4, 11, 12, 19, 20, 30, 31, 32, 33, 64, 2**31 - 1]


def each(ops, pairs, id, **settings):
    variants = ((op, pair, {}) for pair in pairs for op in ops)
    return together(f"{'-'.join(ops)}-{id}", *variants, **settings)


def extreme_pairs(*types):
    return [crossed(extremes(type), type=type) for type in types]


def single_exponents(x, exponents):
    pairs = [(x, kind([y])) for y in exponents for kind in (const, given)]
    return each(["pow"], pairs, f"{x}-single-exponents")


CASES = [
    broadcasts(EXTREMA, f32),
    broadcasts(EXTREMA, qi8(0.5, 3)),
    each(EXTREMA, map(specials, (f32, f16, bf16)), "specials", exact=True),
    each(EXTREMA, extreme_pairs(i8, u8, i16, i32, i64), "extremes"),
    broadcasts(BITS, i32, i32.within(-3, 12)),
    each(BITS, extreme_pairs(i8, u8, i16, u16, i32, u32), "extremes"),
    each(["atan2"], map(specials, (f32, f64, f16, bf16)), "specials"),
    Case("tfl.atan2", f32[B, 9], f32[B, 9]),
    broadcasts(["pow"], f32.within(0.2, 2), f32),
    broadcasts(["pow"], i32.within(-9, 9), i32.within(0, 12)),
    Case("tfl.pow", *specials()),
    Case("tfl.pow", *crossed(BASES, EXPONENTS, i32), id="overflow"),
    single_exponents(given(SPECIAL), [0.0, 1.0, 2.0, 3.000002, 3.0001, 7.0, 0.5, -0.5, -1.0, -2.0]),
    single_exponents(given(BASES), [0, 1, 2, 13, 64, 1001]),
    Case("tfl.pow", f32[B, 9].within(-50, 50), 3.0, exact=True, id="cube"),
    Case("tfl.pow", f32[1], [[2.0]], id="gains-an-axis"),
    Case("tfl.pow", i32[2], given([1, -1]), fails="negative"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_extremum(draw, element):
    pair = any_operands(draw, any_quantized(draw, element), any_quantized(draw, element))
    verify_run(each(EXTREMA, [pair], "any"))
