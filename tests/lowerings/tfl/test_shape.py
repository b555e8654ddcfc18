import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    Dynamic,
    any_quantized,
    any_shape,
    boolean,
    build,
    c64,
    const,
    every_code,
    f16,
    f32,
    f64,
    given,
    i32,
    i64,
    pick,
    qi8,
    qi16,
    qu8,
    u8,
    u32,
    verify,
    verify_run,
)
from tests.lowerings.tfl.movement import QUANTIZED, several, size, traced, vector

TYPES = [f32, i32, i64, *QUANTIZED]
MORE_TYPES = [*TYPES, f16, boolean]
ALL_TYPES = [*MORE_TYPES, f64, c64, u32]
T = Dynamic(5)
X = f32[2, 3, 4]
EMPTY = np.zeros(0, np.int32)


def sizes_from_dimensions(g, x):
    batch, steps = size(g, x, 0), size(g, x, 1)
    rows = g.op("tfl.mul", batch, steps)
    return [
        g.op("tfl.reshape", x, vector(g, rows, 3)),
        g.op("tfl.reshape", x, vector(g, steps, -1)),
        g.op("tfl.tile", const(f32[1, 2, 3]), vector(g, batch, steps, 2)),
        g.op("tfl.tile", x, vector(g, 2, batch, 1)),
        g.op("tfl.broadcast_to", const(f32[3]), vector(g, batch, steps, 3)),
    ]


def shapes_fold_through(g, x):
    shape = g.op("tfl.shape", x, out=i32, out_type="INT32")
    column = g.op("tfl.transpose", g.op("tfl.expand_dims", shape, 0), [1, 0])
    pair = g.op("tfl.tile", g.op("tfl.reshape", size(g, x, 0), [1]), [2])
    return [
        g.op("tfl.reshape", x, g.op("tfl.reverse_v2", g.op("tfl.squeeze", column), [0])),
        g.op("tfl.fill", pair, 1.5, out=f32),
        g.op("tfl.fill", g.op("tfl.broadcast_to", size(g, x, 1), [2]), 1.5, out=f32),
        g.op("tfl.concatenation", shape, given([7, 8])),
    ]


CASES = [
    several("types", "tfl.reshape", [(t[2, 6], [3, -1, 2]) for t in ALL_TYPES]),
    several(
        "shapes",
        "tfl.reshape",
        [
            (f32[1, 1], EMPTY),
            (f32[()], [1, -1]),
            (X, {"new_shape": [4, -1]}),
            (X, [6, 4], {"new_shape": [24]}),
            (X, [[6, 4]], {"new_shape": [24]}),
            (X, const([6, 4], i64), {"new_shape": [24]}),
            (f32[1], {"new_shape": [0]}),
            (f32[0, 6], [-1, 2]),
            (f32[0, 6], [2, 0, -1]),
            (const(X), [-1]),
        ],
    ),
    Case("tfl.reshape", f32[1, 2, 2], [1, 4], id="batch-1-baked-in"),
    Case("tfl.reshape", f32[B, 3, 4], [-1, 6]),
    Case("tfl.reshape", X, given([4, -1]), run_only=True),
    several("types", "tfl.squeeze", [(t[1, 2, 1],) for t in ALL_TYPES]),
    several(
        "axes",
        "tfl.squeeze",
        [
            (f32[1, 2, 1, 1], {"squeeze_dims": [0, -1, 3]}),
            (f32[1, 1], {"squeeze_dims": []}),
            (f32[0, 1], {"no_options": True}),
        ],
    ),
    Case("tfl.squeeze", f32[B, 1, Dynamic(1)], squeeze_dims=[1, 2]),
    Case("tfl.squeeze", f32[Dynamic(1), 1, 3], run_only=True),
    several(
        "types-and-axes",
        "tfl.expand_dims",
        [
            *((t[2, 3], 1) for t in ALL_TYPES),
            *((f32[B, 3], axis) for axis in (0, [2], -1, const(-3, i64))),
            (f32[()], 0),
        ],
    ),
    several("types", "tfl.transpose", [(t[2, 3], [1, 0]) for t in ALL_TYPES]),
    several(
        "ranks",
        "tfl.transpose",
        [
            (f32[3], [0]),
            (X, [-1, 0, -2]),
            (f32[B, T, 3], [1, 2, 0]),
            (f32[0, 2], [1, 0]),
            (f32[2, 3, 2, 1, 3, 2, 2], [6, 0, 4, 2, 5, 1, 3]),
            (const(X), [2, 1, 0]),
        ],
    ),
    Case("tfl.transpose", X, given([1, 2, 0]), run_only=True),
    several(
        "types-and-axes",
        "tfl.reverse_v2",
        [*((t[2, 3], [-1]) for t in MORE_TYPES), (X, [2, 1]), (X, [0, 1, 2]), (f32[B, T], [0])],
    ),
    several(
        "types-and-shapes",
        "tfl.broadcast_to",
        [
            *((t[3, 1], [2, 3, 2]) for t in ALL_TYPES),
            (f32[()], const([2, 3], i64)),
            (f32[1, 2], [0, 2]),
            (f32[2, 1, 2, 1, 1, 2], [2, 2, 2, 2, 1, 3, 2]),
        ],
    ),
    several(
        "types-and-shapes",
        "tfl.tile",
        [
            *((t[2, 3], [3, 2]) for t in (f32, i32, i64, boolean, *QUANTIZED)),
            (X, const([1, 2, 1], i64)),
            (X, [2, 0, 1]),
            (f32[B, 2], [2, 3]),
        ],
    ),
    Case("tfl.tile", X, given([2, 1, 2]), run_only=True),
    several(
        "types-and-axes",
        "tfl.pack",
        [
            *((t[2, 3], const(t[2, 3]), {"values_count": 2, "axis": 1}) for t in (*TYPES, u32)),
            (f32[()], f32[()], 1.5, {"values_count": 3}),
            (X, {"values_count": 1, "axis": -1}),
            (f32[B, 2], f32[B, 2], {"values_count": 2, "axis": -3}),
        ],
    ),
    several(
        "types",
        "tfl.concatenation",
        [(t[2, 3], const(t[2, 1]), {"axis": -1}) for t in (*MORE_TYPES, u8, u32)],
    ),
    several(
        "shapes",
        "tfl.concatenation",
        [
            (X,),
            (X, f32[2, 0, 4], X, {"axis": 1}),
            (1.0, 2.0),
            (f32[B, 2], f32[3, 2], f32[B, 2]),
        ],
    ),
    several(
        "scales",
        "tfl.concatenation",
        [
            (every_code(qu8(0.3, 9)), every_code(qu8(0.05, 200)), {"out": qu8(0.1, 100)}),
            (qi16(0.5)[3], qi16(0.25)[3]),
            (
                const(qi8([1, 2], axis=1)[3, 2]),
                const(qi8([3, 4], axis=1)[1, 2]),
                {"out": qi8([1, 2], axis=1)[4, 2]},
            ),
        ],
    ),
    traced(sizes_from_dimensions, f32[B, T, 3]),
    traced(shapes_fold_through, f32[B, T, 3]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_rearrangement(draw, element):
    def rearranged(g, x):
        axis = int(draw.integers(-len(shape), len(shape)))
        order = draw.permutation(len(shape)).tolist()
        return [
            g.op("tfl.reshape", x, [shape[k] for k in order]),
            g.op("tfl.squeeze", g.op("tfl.expand_dims", x, axis)),
            g.op("tfl.transpose", x, order),
            g.op("tfl.reverse_v2", x, [axis]),
            g.op("tfl.tile", x, any_shape(draw, len(shape), 3)),
            g.op("tfl.broadcast_to", x, [2, *(3 if n == 1 else n for n in shape)]),
            g.op("tfl.pack", x, t[shape], values_count=2, axis=axis),
            g.op("tfl.concatenation", x, t[shape], axis=axis),
        ]

    t, shape = any_quantized(draw, element), any_shape(draw)
    verify_run(traced(rearranged, t[shape]))


def test_any_rescaling_concatenation(draw):
    *types, out = (any_quantized(draw, "uint8") for _ in range(pick(draw, 4, 9)))
    verify_run(Case("tfl.concatenation", *map(every_code, types), out=out))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("tfl.reshape", X, [-2, 12]), "must not be negative"),
        (Case("tfl.tile", X, [2, 2]), "needs 3 multiples"),
        (Case("tfl.concatenation", qi8(1)[2], qi8(2)[2]), "must be equal"),
        (Case("tfl.split", 1, X, out=[f32] * 2, num_splits=2), "cannot be cut"),
        (Case("tfl.strided_slice", X, [0], [1], [0]), "stride of 0"),
        (Case("tfl.dynamic_update_slice", f32[2], f32[3], [0]), "does not fit"),
        (Case("tfl.gather", X, [0, 1, 1], axis=1, batch_dims=1), "batch_dims"),
        (Case("tfl.pad", f32[3], [[-1, 0]]), "must not be negative"),
        (Case("tfl.mirror_pad", f32[3], [[3, 0]], mode="REFLECT"), "at most 2"),
        (Case("tfl.space_to_depth", f32[1, 3, 2, 1], block_size=2), "not a multiple of 2"),
    ],
    ids=str,
)
def test_refuses_the_sizes_that_litert_refuses(case, reason):
    with pytest.raises(bridge.OracleFailed):
        case.record()
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(build(case.graph)).lower()
