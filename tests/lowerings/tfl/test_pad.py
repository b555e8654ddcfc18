import numpy as np
import pytest

from tests.harness import (
    B,
    Case,
    Dynamic,
    any_quantized,
    any_shape,
    boolean,
    const,
    f16,
    f32,
    f64,
    given,
    i8,
    i16,
    i32,
    i64,
    pick,
    u8,
    verify,
    verify_run,
)
from tests.lowerings.tfl.movement import QUANTIZED, several, size, traced, vector

TYPES = [f32, f16, i8, u8, i16, i32, i64, boolean, *QUANTIZED]
T = Dynamic(5)
X = f32[3, 4]
PAIRS = [[1, 2], [2, 0]]


def paddings_from_dimensions(g, x):
    extra = g.op("tfl.add", size(g, x, 1), -1)
    paddings = g.op("tfl.reshape", vector(g, 0, 0, 1, extra), [2, 2])
    shape = g.op("tfl.shape", x, out=i32, out_type="INT32")
    return [
        g.op("tfl.pad", x, paddings),
        g.op("tfl.padv2", const(X), paddings, 2.5),
        g.op("tfl.mirror_pad", x, paddings, mode="REFLECT"),
        g.op("tfl.reshape", x, g.op("tfl.padv2", shape, [[1, 2]], 1)),
    ]


CASES = [
    several("types", "tfl.pad", [(t[3, 4], PAIRS) for t in TYPES]),
    several("types", "tfl.padv2", [(t[3, 4], PAIRS, t[()]) for t in TYPES]),
    several(
        "shapes",
        "tfl.pad",
        [
            *((X, const(PAIRS, t)) for t in (i8, i16, i64, boolean)),
            (f32[0, 2], PAIRS),
            (f32[B, T], PAIRS),
            (f32[2, 1, 2, 3, 2], [[0, 1], *PAIRS, *PAIRS]),
            (f32[()], np.zeros((0, 2), np.int32)),
        ],
    ),
    several("values", "tfl.padv2", [(X, PAIRS, v) for v in (-np.inf, np.nan, [2.5], None)]),
    Case("tfl.pad", X, given(PAIRS), run_only=True),
    *(
        several(
            mode.lower(),
            "tfl.mirror_pad",
            [
                (x, paddings, {"mode": mode})
                for x, paddings in [
                    *((t[3, 4], PAIRS) for t in (f32, f16, i32, i64, *QUANTIZED)),
                    (f32[3], const([[widest, widest]], i64)),
                    (f32[B, T, 3], [[0, 0], [2, 3], [0, 1]]),
                    (f32[2, 2, 1, 3, 3], [[1, 1], [0, 1], [0, 0], *PAIRS]),
                ]
            ],
        )
        for mode, widest in [("REFLECT", 2), ("SYMMETRIC", 3)]
    ),
    Case("tfl.mirror_pad", X, given(PAIRS), mode="SYMMETRIC", run_only=True),
    traced(paddings_from_dimensions, f32[B, T]),
    several(
        "types-and-shapes",
        "tfl.dilate",
        [
            *((t[2, 3], [3, 2], t[()]) for t in (*TYPES, f64)),
            (f32[2, 1, 3], [1, 4, 1], 0.0),
            (f32[B, T], [2, 3], [1.5]),
        ],
    ),
    Case("tfl.dilate", X, given([2, 1]), 0.0, run_only=True),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_padding(draw, element):
    def padded(g, x):
        paddings = draw.integers(shape, size=(2, len(shape))).T.tolist()
        return [
            g.op("tfl.pad", x, paddings),
            g.op("tfl.padv2", x, paddings, t[()]),
            g.op("tfl.mirror_pad", x, paddings, mode=pick(draw, "REFLECT", "SYMMETRIC")),
            g.op("tfl.dilate", x, any_shape(draw, len(shape), 3), t[()]),
        ]

    t, shape = any_quantized(draw, element), any_shape(draw)
    verify_run(traced(padded, t[shape]))
