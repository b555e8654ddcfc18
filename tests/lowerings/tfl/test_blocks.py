import numpy as np
import pytest

from tests.harness import (
    B,
    Case,
    Dynamic,
    any_quantized,
    any_shape,
    f32,
    given,
    i32,
    i64,
    pick,
    verify,
    verify_run,
)
from tests.lowerings.tfl.movement import QUANTIZED, several, traced

TYPES = [f32, i32, i64, *QUANTIZED]
H, W = Dynamic(4), Dynamic(6)
MARGINS = [[1, 1], [0, 3]]

CASES = [
    several(
        "types-and-shapes",
        "tfl.space_to_depth",
        [
            *((t[2, 4, 6, 3], {"block_size": 2}) for t in TYPES[:-1]),
            (f32[1, 3, 6, 1], {"block_size": 3}),
            (f32[1, 2, 2, 2], {"block_size": 1}),
            (f32[B, H, W, 2], {"block_size": 2}),
        ],
    ),
    several(
        "types-and-shapes",
        "tfl.depth_to_space",
        [
            *((t[2, 2, 3, 8], {"block_size": 2}) for t in TYPES[:-1]),
            (f32[1, 1, 2, 9], {"block_size": 3}),
            (f32[B, H, W, 8], {"block_size": 2}),
        ],
    ),
    several(
        "types-and-shapes",
        "tfl.space_to_batch_nd",
        [
            *((t[2, 4, 6, 2], [2, 3], MARGINS) for t in TYPES),
            (f32[2, 5, 3], [3], [[1, 0]]),
            (f32[1, 7, 2], [2], [[-1, -2]]),
            (f32[B, H, W, 2], [2, 3], MARGINS),
        ],
    ),
    several(
        "types-and-shapes",
        "tfl.batch_to_space_nd",
        [
            *((t[12, 2, 3, 2], [2, 3], MARGINS) for t in TYPES),
            (f32[6, 2, 3], [3], [[1, 0]]),
            (f32[2, 1, 3], [2], [[1, 1]]),
            (f32[Dynamic(12), H, W, 2], [2, 3], MARGINS),
        ],
    ),
    Case("tfl.space_to_batch_nd", f32[1, 4, 6, 1], given([2, 3]), given(MARGINS), run_only=True),
    Case("tfl.batch_to_space_nd", f32[6, 2, 2, 1], given([2, 3]), given(MARGINS), run_only=True),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_blocks(draw, element):
    def blocks(g, x):
        block = np.array(any_shape(draw, len(shape) - 2, 4))
        low = draw.integers(3, size=block.size)
        paddings = np.stack([low, -(low + shape[1:-1]) % block], 1).tolist()
        batches = g.op("tfl.space_to_batch_nd", x, block.tolist(), paddings)
        crops = [pair[::-1] for pair in paddings]
        results = [batches, g.op("tfl.batch_to_space_nd", batches, block.tolist(), crops)]
        if element != "int16":
            n = pick(draw, 1, 2, 3)
            image = g.input(t[[n * n * size for size in any_shape(draw, 4, 2)]])
            results += [
                g.op("tfl.space_to_depth", image, block_size=n),
                g.op("tfl.depth_to_space", image, block_size=n),
            ]
        return results

    t, shape = any_quantized(draw, element), any_shape(draw, pick(draw, 3, 4))
    verify_run(traced(blocks, t[shape]))
