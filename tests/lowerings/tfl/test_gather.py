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
    i8,
    i16,
    i32,
    i64,
    pick,
    qi8,
    u8,
    verify,
    verify_run,
)
from tests.lowerings.tfl.movement import QUANTIZED, several, size, traced, vector

TYPES = [f32, f16, i32, i64, boolean, *QUANTIZED]
T = Dynamic(5)
X = f32[3, 4, 5]
RANGE = {"fails": "out of range", "id": "index-out-of-range"}


def below(n, *shape, type=i32):
    return type[shape].within(0, n - 1)


def shapes_fold_through(g, x):
    shape = g.op("tfl.shape", x, out=i32, out_type="INT32")
    shapes = g.op("tfl.gather", shape, [2, 0, 1]), g.op("tfl.gather_nd", shape, [[1], [2], [0]])
    return [g.op("tfl.reshape", x, shape) for shape in shapes]


def sizes_from_dimensions(g, indices, updates):
    shape = vector(g, g.op("tfl.add", size(g, updates, 0), 3))
    return [
        g.op("tfl.scatter_nd", indices, updates, shape, out=f32),
        g.op("tfl.sparse_to_dense", indices, shape, updates, 0.5, out=f32),
        g.op("tfl.gather", const(f32[9, 2]), size(g, updates, 0)),
    ]


CASES = [
    several("types", "tfl.gather", [(t[4, 3], below(4, 5)) for t in TYPES]),
    several(
        "axes",
        "tfl.gather",
        [
            (X, below(3)),
            (X, below(4, 2, 3, type=i64), {"axis": 1}),
            (X, below(5, 7, type=i16), {"axis": -1}),
            (X, [2, 0, 2]),
            (const(X), below(3, 2)),
            (const(X), [1]),
            (X, i32[0]),
            (f32[0, 2], i32[0]),
            (f32[3, 0], below(3, 2)),
            (i8[40000], given([32767, 1], i16)),
        ],
    ),
    several(
        "batch-dims",
        "tfl.gather",
        [
            (X, below(4, 3), {"axis": 1, "batch_dims": 1}),
            (X, below(5, 3, 2, 2), {"axis": 2, "batch_dims": 1}),
            (X, below(5, 3, 4, 2), {"axis": -1, "batch_dims": -1}),
        ],
    ),
    several(
        "dynamic",
        "tfl.gather",
        [
            (const(X), below(3, B, 4)),
            (f32[B, T], [4, 0], {"axis": 1}),
            (f32[B, T, 2], below(5, B, 3), {"axis": 1, "batch_dims": 1}),
        ],
    ),
    Case("tfl.gather", const(qi8([0.1, 0.2, 0.3], axis=1)[4, 3]), below(4, 2), out=i8),
    Case("tfl.gather", given([10, 20, 30]), given([0, 7]), **RANGE),
    Case("tfl.gather", given([10.0, 20, 30]), given([-1]), **RANGE),
    Case("tfl.gather", f32[2, 3], given([2**32], i64), **RANGE),
    Case("tfl.gather", f32[2, 3], given([3, 0]), axis=1, batch_dims=1, **RANGE),
    several("types", "tfl.gather_nd", [(t[4, 3, 2], below(3, 5, 2)) for t in TYPES]),
    several(
        "depths",
        "tfl.gather_nd",
        [
            (X, below(3, 3)),
            (X, below(3, 2, 2, 1, type=i64)),
            (X, below(3, 4, 3, type=i16)),
            (X, [[2, 3], [0, 1]]),
            (X, i32[0, 2]),
            (f32[0, 2], i32[0, 1]),
        ],
    ),
    Case("tfl.gather_nd", f32[B, T, 3], below(2, B, 2)),
    Case("tfl.gather_nd", X, given([[0, 4]]), **RANGE),
    traced(shapes_fold_through, f32[B, T, 3]),
    several(
        "types",
        "tfl.scatter_nd",
        [
            (below(3, 9, 1), t[9, 2], [4, 2], {"out": t})
            for t in (f32, i32, i64, u8, boolean, *QUANTIZED[:2])
        ],
    ),
    several(
        "depths",
        "tfl.scatter_nd",
        [
            (indices, updates, shape, {"out": f32})
            for indices, updates, shape in [
                (below(3, 2, 4, 2), f32[2, 4], [3, 4]),
                (below(2, 2), f32[3], [2, 2, 3]),
                (i32[0, 1], f32[0, 2], [3, 2]),
                (np.arange(14, dtype=np.int32)[:, None], given(SPECIAL), [15]),
            ]
        ],
    ),
    Case("tfl.scatter_nd", below(3, 4, 1), f32[4], given([5]), out=f32, run_only=True),
    Case("tfl.scatter_nd", given([[1], [3]]), f32[2], [3], out=f32, **RANGE),
    several(
        "types",
        "tfl.sparse_to_dense",
        [
            (below(3, 12, 2), [3, 4], t[12], t[()], {"out": t})
            for t in (f32, i32, i64, *QUANTIZED[:2])
        ],
    ),
    several(
        "ranks",
        "tfl.sparse_to_dense",
        [
            (indices, shape, values, f32[()], {"out": f32, "validate_indices": True})
            for indices, shape, values in [
                (below(4), [4], f32[()]),
                (below(4, 3, type=i64), const([5], i64), f32[3]),
                (below(2, 3, 4), [2, 3, 2, 2], f32[()]),
                (i32[0, 2], [2, 2], f32[0]),
            ]
        ],
    ),
    Case("tfl.sparse_to_dense", [1], given([3]), f32[1], 0.0, out=f32, run_only=True),
    Case("tfl.sparse_to_dense", given([1, 3]), [3], f32[2], 0.0, out=f32, **RANGE),
    traced(sizes_from_dimensions, below(4, B, 1), f32[B]),
    several(
        "types-and-axes",
        "tfl.reverse_sequence",
        [
            *((t[3, 5], below(6, 3), {"seq_dim": 1}) for t in (f32, i32, i64, *QUANTIZED[1:])),
            (X, below(4, 5, type=i64), {"seq_dim": 0, "batch_dim": 2}),
            (f32[2, 3, 2, 4, 2], [4, -1, 0], {"seq_dim": 3, "batch_dim": 1}),
            (f32[2, 0], [0, 0], {"seq_dim": 1}),
        ],
    ),
    Case("tfl.reverse_sequence", f32[B, T, 2], below(6, B), seq_dim=1),
    Case("tfl.reverse_sequence", f32[2, 3], given([4, 1]), seq_dim=1, **RANGE),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_indexing(draw, element):
    def indexed(g, x):
        axis, depth = int(draw.integers(len(shape))), int(draw.integers(len(shape))) + 1
        batch, outer = int(draw.integers(axis + 1)), any_shape(draw, pick(draw, 1, 2))
        places = given(draw.integers(shape[:depth], size=(*outer, depth)), i32)
        indices = below(shape[axis], *shape[:batch], *outer)
        results = [
            g.op("tfl.gather", x, indices, axis=axis, batch_dims=batch),
            g.op("tfl.gather_nd", x, places),
        ]
        if element != "int16":
            points = given(draw.integers(shape, size=(6, len(shape))), i32)
            results += [
                g.op("tfl.scatter_nd", places, t[(*outer, *shape[depth:])], shape, out=t),
                g.op("tfl.sparse_to_dense", points, shape, t[6], t[()], out=t),
            ]
        if element != "int8":
            seq_dim, batch_dim = draw.permutation(len(shape))[:2].tolist()
            lengths = below(shape[seq_dim] + 1, shape[batch_dim])
            results += [
                g.op("tfl.reverse_sequence", x, lengths, seq_dim=seq_dim, batch_dim=batch_dim)
            ]
        return results

    t, shape = any_quantized(draw, element), any_shape(draw, pick(draw, 2, 3, 4))
    verify_run(traced(indexed, t[shape]))
