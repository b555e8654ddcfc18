import pytest

from tests.harness import Case, given, i32, i64, u32, u64, verify


def generate(algorithm, state, out):
    outs = [u64[state.shape], out]
    return Case(
        "stablehlo.rng_bit_generator", state, out=outs, algorithm=algorithm, id=f"{algorithm}-{out}"
    )


def state(length):
    return u64[length].within(0, 2**64 - 1)


CASES = [
    generate("THREEFRY", state(2), u32[3, 3]),
    generate("THREEFRY", given([5, 2**32 - 2], u64), i64[5]),
    generate("PHILOX", state(3), u64[3]),
    generate("PHILOX", given([5, 2**64 - 1, 7], u64), i32[2, 5]),
    generate("DEFAULT", state(2), u32[()]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)
