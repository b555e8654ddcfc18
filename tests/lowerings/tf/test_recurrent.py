import pytest

from tests.harness import B, Dynamic, const, f32, given, i64, verify
from tests.harness.tensorflow import TfCase

STATE = f32[2, 2], f32[2, 2]
WEIGHTS = f32[5, 8], *[const(f32[2].within(low, 1)) for low in (-1, 0, 0.5)], f32[8]

CASES = [
    TfCase(
        "tf.LSTMBlockCell",
        f32[B, 3],
        f32[B, 2],
        f32[B, 2],
        *WEIGHTS,
        use_peephole=True,
        cell_clip=0.5,
    ),
    TfCase("tf.BlockLSTM", given(2, i64), f32[3, 2, 3], *STATE, *WEIGHTS, results=[1, 6]),
    TfCase("tf.BlockLSTMV2", 3, f32[Dynamic(3), 2, 3], *STATE, *WEIGHTS, grad=False),
    TfCase("tf.GRUBlockCell", f32[B, 3], f32[B, 2], f32[5, 4], f32[5, 2], f32[4], f32[2]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
