import numpy as np
import pytest

from tests.harness import B, Case, c64, f32, given, verify, verify_run

CASES = [
    Case("tfl.rfft2d", f32[4, 8], [4, 8], out=c64),
    Case("tfl.rfft2d", f32[B, 3, 1, 400], [1, 512], out=c64),
    Case("tfl.rfft2d", f32[2, 9, 3], [4, 16], out=c64),
    Case("tfl.rfft2d", f32[B, 20], [8, 2], out=c64),
    Case("tfl.rfft2d", f32[0, 2, 4], [2, 4], out=c64),
    Case("tfl.rfft2d", f32[3, 4], given([2, 4]), out=c64, run_only=True),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("lengths", [(3, 6), (2, 1)])
def test_lengths_that_litert_lacks(lengths):
    def oracle(x):
        return [np.fft.rfft2(x, lengths).astype(np.complex64)]

    verify_run(Case("tfl.rfft2d", f32[2, 5], list(lengths), out=c64, oracle=oracle))
