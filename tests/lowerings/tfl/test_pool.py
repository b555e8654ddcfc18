import numpy as np
import pytest

from tests.harness import (
    SPECIAL,
    B,
    Case,
    Graph,
    any_quantized,
    f32,
    given,
    pick,
    qi8,
    qi16,
    qu8,
    verify,
    verify_run,
)

WINDOWS = [
    ("SAME", 3, 3, 1, 1, "NONE"),
    ("SAME", 2, 4, 3, 2, "RELU"),
    ("VALID", 2, 2, 2, 2, "RELU6"),
    ("VALID", 8, 9, 1, 1, "NONE"),
    ("VALID", 6, 5, 1, 2, "RELU_N1_TO_1"),
    ("SAME", 9, 3, 1, 1, "NONE"),
    ("VALID", 1, 1, 3, 3, "TANH"),
]
OPTIONS = [
    "padding",
    "filter_height",
    "filter_width",
    "stride_h",
    "stride_w",
    "fused_activation_function",
]


def pools(kind, x, windows=WINDOWS, id="", **row):
    """One model with a result for each window."""
    graph = Graph()
    operand = graph.input(x)
    options = (dict(zip(OPTIONS, window, strict=True)) for window in windows)
    results = [graph.op(f"tfl.{kind}_pool_2d", operand, **each) for each in options]
    return Case(graph.returns(*results), id=f"{kind}-{x}-{id}".rstrip("-"), **row)


CASES = [
    *(
        pools(kind, t[B, 8, 9, 3])
        for kind in ("average", "max")
        for t in (qi8(0.05, -20), qu8(0.05, 100), qi16(3e-4))
    ),
    *(
        row
        for kind in ("average", "max", "l2")
        for row in (
            pools(kind, f32[B, 8, 9, 3]),
            pools(kind, f32[1, B, B, 2], WINDOWS[:2]),
            pools(kind, f32[0, 8, 9, 2], WINDOWS[2:5], grad=False),
            pools(kind, f32[1, 1, 1, 2], WINDOWS[:3], grad=False),
            pools(
                kind,
                given(np.reshape(SPECIAL, (1, 7, 2, 1)), f32),
                [("VALID", 1, 2, 1, 1, "NONE")],
                "nan",
            ),
        )
    ),
    pools("average", qi8(0.05, 3)[1, B, B, 2], WINDOWS[:2]),
    pools("average", qi16(1)[1, 40, 40, 2].within(32000, 32767), [("SAME", 40, 40, 3, 3, "NONE")]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("kind", ["average", "max"])
def test_any_quantized_pool(draw, element, kind):
    height, width = draw.integers(1, 15, 2).tolist()
    windows = [
        (
            pick(draw, "SAME", "VALID"),
            *draw.integers(1, [height + 1, width + 1, 4, 4]).tolist(),
            pick(draw, "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"),
        )
        for _ in range(2)
    ]
    x = any_quantized(draw, element)[pick(draw, 1, 2), height, width, pick(draw, 1, 3, 32)]
    verify_run(pools(kind, x, windows))
