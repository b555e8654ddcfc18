import numpy as np
import pytest

from tests.harness import (
    SPECIAL,
    B,
    Case,
    Dynamic,
    any_quantized,
    any_shape,
    boolean,
    const,
    f16,
    f32,
    given,
    i32,
    i64,
    verify,
    verify_run,
)
from tests.lowerings.tfl.movement import QUANTIZED, several, size, traced, vector

TYPES = [f32, i32, i64, *QUANTIZED]
T = Dynamic(5)
EMPTY = np.zeros(0, np.int32)
SHAPED = [f32[2, 3], QUANTIZED[0][4, 1, 2], boolean[()], i64[0, 2], f32[B, T, 3]]


def sizes_from_dimensions(g, x):
    batch, steps = size(g, x, 0), size(g, x, 1)
    shape = g.op("tfl.shape", x, out=i32, out_type="INT32")
    joint = g.op("tfl.broadcast_args", shape, vector(g, 4, 1, steps))
    return [
        g.op("tfl.fill", vector(g, batch, 3), 0.5, out=f32),
        g.op("tfl.fill", [2], steps, out=i32),
        g.op("tfl.range", 0, steps, 1),
        g.op("tfl.range", steps, -1, -2),
        g.op("tfl.range", batch, steps, 2),
        g.op("tfl.one_hot", [0, 4, 5], steps, 1.0, 0.0, out=f32, axis=-1),
        g.op("tfl.broadcast_to", x, joint),
        g.op("tfl.reshape", x, g.op("tfl.broadcast_args", shape, g.op("tfl.fill", [2], 1))),
        g.op("tfl.range", 0, g.op("tfl.rank", shape, out=i32), 1),
    ]


CASES = [
    several("int32", "tfl.shape", [(x, {"out": i32, "out_type": "INT32"}) for x in SHAPED]),
    several("int64", "tfl.shape", [(x, {"out": i64, "out_type": "INT64"}) for x in SHAPED]),
    several("ranks", "tfl.rank", [(x, {"out": i32}) for x in SHAPED]),
    several(
        "shapes",
        "tfl.broadcast_args",
        [
            (given([2, 1, 3]), given([4, 1])),
            (given([1], i64), const([5, 0], i64)),
            (EMPTY, [2, 3]),
        ],
    ),
    Case("tfl.broadcast_args", given([2, 3]), given([2]), fails="do not broadcast"),
    several(
        "types-and-shapes",
        "tfl.fill",
        [
            *(([2, 3], t[()], {"out": t}) for t in (*TYPES, f16, boolean)),
            *((dims, f32[()], {"out": f32}) for dims in (EMPTY, [2, 0], const([3], i64))),
        ],
    ),
    Case("tfl.fill", given([2, 3]), f32[()], out=f32, run_only=True),
    several(
        "types", "tfl.zeros_like", [(x,) for x in (given(SPECIAL), i32[B, 2], i64[()], f32[0])]
    ),
    several(
        "steps",
        "tfl.range",
        [
            (0, 7, 2),
            (5, -4, -3),
            (3, 3, 1),
            (-(2**30), 2**29, 2**29),
            [const(n, i64) for n in (2**40, 2**40 + 7, 3)],
            (0.0, 100.0, 0.1),
            (1.0, -0.3, -0.13),
            (2.0, 2.0, 1.0),
        ],
    ),
    Case("tfl.range", given(2), given(9), given(3), run_only=True),
    Case("tfl.range", 0.5, given(3.0), 0.7, run_only=True, exact=True),
    Case("tfl.range", 0, given(-3), 1, fails="do not lead", id="wrong-way"),
    Case("tfl.range", 0, 3, given(0), fails="do not lead", id="no-step"),
    several(
        "types",
        "tfl.one_hot",
        [
            (i32[5].within(-1, 4), 4, t[()], t[()], {"out": t, "axis": -1})
            for t in (*TYPES[:-1], boolean)
        ],
    ),
    several(
        "axes",
        "tfl.one_hot",
        [
            (indices, depth, [np.inf], -1.0, {"out": f32, "axis": axis})
            for indices, depth, axis in [
                (i32[B, 3].within(0, 3), 4, 0),
                (i64[2, 3].within(0, 3), [4], 1),
                (given(2), 3, -1),
                (given([2**32 + 1, 1], i64), 2, 1),
                (i32[2], 0, -1),
            ]
        ],
    ),
    Case("tfl.one_hot", [1, 2], given(3), 1, 0, axis=-1, run_only=True),
    several(
        "types-and-shapes",
        "tfl.matrix_diag",
        [*((t[2, 3],) for t in TYPES), (given(SPECIAL),), (f32[B, T],), (f32[2, 1, 0],)],
    ),
    several(
        "types-and-shapes",
        "tfl.matrix_set_diag",
        [
            *((t[2, 3, 3], t[2, 3]) for t in TYPES),
            (f32[2, 4], f32[2]),
            (f32[B, 4, 2], f32[B, 2]),
        ],
    ),
    traced(sizes_from_dimensions, f32[B, T]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_creation(draw, element):
    def created(g, x):
        axis, indices = int(draw.integers(-1, len(shape) + 1)), i32[shape].within(-1, 4)
        results = [
            g.op("tfl.fill", shape, t[()], out=t),
            g.op("tfl.matrix_diag", x),
            g.op("tfl.matrix_set_diag", t[(*shape, shape[-1] + 2)], x),
        ]
        if element != "int16":
            results += [g.op("tfl.one_hot", indices, 4, t[()], t[()], out=t, axis=axis)]
        return results

    t, shape = any_quantized(draw, element), any_shape(draw)
    verify_run(traced(created, t[shape]))


def test_any_float_range(draw):
    starts, steps, counts = draw.uniform([-50, -3, 0], [50, 3, 300], (8, 3)).T
    bounds = np.stack([starts, starts + steps * counts.round(), steps], 1).tolist()
    verify_run(several("drawn", "tfl.range", bounds))
