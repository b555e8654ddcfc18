import pytest

from tests.harness import Case, f32, verify

CASES = [
    Case(
        "tfl.custom.aeq.hadamard_rotation",
        x,
        out=x,
        hadamard_size=size,
        random_binary_vector=[1, -1] * (size // 2),
        oracle="optimized",
        exact=True,
    )
    for x, size in [(f32[3, 16], 8), (f32[2, 3, 128], 128), (f32[1, 64], 32)]
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)
