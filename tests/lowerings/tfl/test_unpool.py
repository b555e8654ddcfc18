import struct

import numpy as np
import pytest

import bridge
from tests.harness import B, Case, Graph, f32, given, verify

SAME, VALID, RELU = 1, 2, 1


def parameters(padding, size, strides=None, activation=0):
    return struct.pack("<10i", padding, *(strides or size)[::-1], *size[::-1], activation, *[0] * 4)


def there_and_back(x, size, padding, **options):
    """XNNPACK's indices are not floats, so only unpooling can show them."""
    graph, raw = Graph(f"unpool-{x}"), parameters(padding, size)
    pooled = f32[x.shape[0], -(-x.shape[1] // size[0]), -(-x.shape[2] // size[1]), x.shape[3]]
    y, index = graph.op(
        "tfl.custom.MaxPoolingWithArgmax2D", x, out=[pooled, pooled], custom_option=raw
    )
    out = f32[x.shape[0], *np.multiply(pooled.shape[1:3], size).tolist(), x.shape[3]]
    back = graph.op(
        "tfl.custom.MaxUnpooling2D", pooled, index, out=out, custom_option=parameters(VALID, size)
    )
    return Case(graph.returns(y, back), oracle="xnnpack", **options)


TIES = np.float32([[0, 1, 2, 2], [1, 0, 2, 2]]).reshape(1, 2, 4, 1)
CASES = [
    there_and_back(f32[B, 4, 6, 3], (2, 2), VALID),
    there_and_back(f32[1, 6, 4, 2], (3, 2), SAME),
    there_and_back(given(TIES), (2, 2), VALID, kernels="xnnpack", grad=False),
    # By MediaPipe's kernel: SAME pads the end, a tie goes to the first by rows, RELU comes last.
    Case(
        "tfl.custom.MaxPoolingWithArgmax2D",
        given(TIES - 1.5),
        out=[f32, f32],
        grad=False,
        custom_option=parameters(SAME, (2, 2), (2, 1), RELU),
        oracle=lambda _: np.float32([[0, 0.5, 0.5, 0.5], [1.1, 1.1, 0.1, 0.1]]).reshape(
            2, 1, 1, 4, 1
        ),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_oracle(case):
    verify(case)


@pytest.mark.parametrize(
    ("raw", "message"),
    [(b"\1", "not pooling parameters"), (parameters(SAME, (2, 2), (1, 1)), "strides")],
)
def test_bad_options_are_refused(raw, message):
    case = Case("tfl.custom.MaxUnpooling2D", f32[1, 2, 2, 1], f32[1, 2, 2, 1], custom_option=raw)
    with pytest.raises(bridge.UnsupportedModel, match=message):
        bridge.load(case.draft).lower()
