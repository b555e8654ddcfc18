import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    Dynamic,
    Graph,
    any_quantized,
    any_shape,
    boolean,
    build,
    c64,
    const,
    f16,
    f32,
    f64,
    given,
    i32,
    i64,
    pick,
    u32,
    verify,
    verify_run,
)
from tests.lowerings.tfl.movement import QUANTIZED, several, size, traced, vector

TYPES = [f32, i32, i64, *QUANTIZED]
MORE_TYPES = [*TYPES, f16, f64, c64, u32, boolean]
T = Dynamic(7)
X = f32[4, 5, 6]
EMPTY = np.zeros(0, np.int32)


def subscript(x, *items, feed=const):
    """The operands and masks for `x[items]`."""
    bounds, masks = [], {}
    for k, item in enumerate(items):
        if isinstance(item, slice):
            bounds.append((item.start or 0, item.stop or 0, item.step or 1))
            flags = {"begin_mask": item.start is None, "end_mask": item.stop is None}
        elif isinstance(item, int):
            bounds.append((item, item + 1, 1))
            flags = {"shrink_axis_mask": True}
        else:
            bounds.append((0, 0, 1))
            flags = {"new_axis_mask" if item is None else "ellipsis_mask": True}
        masks |= {name: masks.get(name, 0) | on << k for name, on in flags.items()}
    begin, end, strides = np.array(bounds, np.int32).T
    return x, feed(begin), feed(end), strides, masks


class Subscripts:
    def __init__(self, x, feed=const):
        self.x, self.feed = x, feed

    def __getitem__(self, items):
        return subscript(self.x, *(items if isinstance(items, tuple) else [items]), feed=self.feed)


x, fed, dynamic = Subscripts(X), Subscripts(X, given), Subscripts(f32[B, T, 3])


def row_of_a_batch(g, x, i):
    following = g.op("tfl.add", i, 1)
    begin, end = vector(g, 0, i, 0), vector(g, 0, following, 0)
    masks = {"begin_mask": 5, "end_mask": 5, "shrink_axis_mask": 2}
    return [
        g.op("tfl.strided_slice", x, begin, end, [1, 1, 1], **masks),
        g.op("tfl.slice", x, begin, vector(g, size(g, x, 0), 2, 3)),
    ]


def rows_in_a_loop(g, x, steps):
    """Only the data says how many trips there are, so the loop cannot be unrolled."""
    types = [i32[()], i32[()], f32[6, 3]]
    cond, body = Graph("cond"), Graph("body")
    i, n, _ = map(cond.input, types)
    cond.returns(cond.op("tfl.less", i, n, out=boolean))
    i, n, rows = map(body.input, types)
    following = body.op("tfl.add", i, 1)
    here, below = vector(body, i, 0), vector(body, following, 0)
    masks = {"begin_mask": 2, "end_mask": 2, "shrink_axis_mask": 1}
    row = body.op("tfl.strided_slice", rows, here, below, [1, 1], **masks)
    total = body.op("tfl.add", row, body.op("tfl.slice", rows, below, [1, -1], out=f32[1, 3]))
    body.returns(following, n, body.op("tfl.dynamic_update_slice", rows, total, below))
    regions = {"cond_subgraph_index": cond, "body_subgraph_index": body}
    return g.op("tfl.while", 0, steps, x, out=types, **regions)


def bounds_from_dimensions(g, x):
    steps, table = size(g, x, 1), const(f32[12, 3])
    last = g.op("tfl.add", steps, -1)
    return [
        g.op("tfl.add", x, g.op("tfl.slice", table, [0, 0], vector(g, steps, -1))),
        g.op("tfl.slice", x, vector(g, 0, last, 0), [-1, 1, -1]),
        g.op("tfl.slice", table, vector(g, steps, 0), [2, 3]),
        g.op("tfl.strided_slice", table, [0], vector(g, steps), [1]),
        g.op("tfl.strided_slice", table, vector(g, steps), [0], [-2]),
        *g.op("tfl.split_v", x, vector(g, last, 1), 1, out=[f32] * 2, num_splits=2),
    ]


def shapes_fold_through(g, x):
    shape = g.op("tfl.shape", x, out=i32, out_type="INT32")
    batch, steps, depth = g.op("tfl.unpack", shape, out=[i32] * 3, num=3)
    first, _, _ = g.op("tfl.split", 0, shape, out=[i32] * 3, num_splits=3)
    _, rest = g.op("tfl.split_v", shape, [1, -1], 0, out=[i32] * 2, num_splits=2)
    shapes = [
        vector(g, depth, steps, batch),
        g.op("tfl.concatenation", rest, first),
        g.op("tfl.concatenation", g.op("tfl.slice", shape, [0], [2]), [1, -1]),
        g.op("tfl.strided_slice", shape, [0], [0], [-1], begin_mask=1, end_mask=1),
        g.op("tfl.dynamic_update_slice", shape, [-1], [1]),
    ]
    return [g.op("tfl.reshape", x, shape) for shape in shapes]


CASES = [
    several("types", "tfl.slice", [(t[3, 4], [1, 1], [2, -1]) for t in MORE_TYPES]),
    several(
        "shapes",
        "tfl.slice",
        [
            (X, [0, 0, 0], [-1, -1, -1]),
            (X, const([3, 1, 2], i64), const([1, 4, -1], i64)),
            (X, [4, 0, 6], [0, 2, -1]),
            (f32[()], EMPTY, EMPTY),
            (f32[2, 3, 2, 3, 2, 3], [1, 0, 0, 1, 0, 1], [1, 2, -1, 2, 1, -1]),
            (const(X), [1, 2, 3], [2, 2, 2]),
        ],
    ),
    several("dynamic", "tfl.slice", [(f32[B, T], [0, 2], [-1, n]) for n in (3, -1)]),
    several(
        "run-time-begin",
        "tfl.slice",
        [
            (X, i32[3].within(0, 2), [2, 3, 1]),
            (const(X), i64[3].within(0, 2), const([1, 3, 4], i64)),
            (X, given([2, 0, 1]), [1, -1, -1]),
            (X, [2, 0, 1], given([1, -1, 3])),
        ],
    ),
    Case("tfl.slice", X, given([1, 2, 3]), given([2, -1, 1]), run_only=True),
    Case(
        "tfl.slice", X, given([3, 0, 0]), [2, 1, 1], fails="out of range", id="index-out-of-range"
    ),
    several("types", "tfl.strided_slice", [Subscripts(t[4, 5])[1:, ::-2] for t in MORE_TYPES]),
    several(
        "ranges",
        "tfl.strided_slice",
        [x[1:3], x[-3:-1, :2, 4:], x[::2, 1::3, ::-1], x[-99:99, 99:-99:-2], x[3:1], x[1:3:-1]],
    ),
    several(
        "masks",
        "tfl.strided_slice",
        [x[1], x[-1, :, 2], x[1, 2, 3], x[-9], x[..., 1], x[None, 1, ..., None, ::2], x[:, None]],
    ),
    several(
        "ellipsis-with-no-axis-left",
        "tfl.strided_slice",
        [x[1, 2, 3, ...], x[1, ..., 2, 3], x[..., 1:, 2:, 3:]],
    ),
    several(
        "ranks",
        "tfl.strided_slice",
        [
            Subscripts(f32[()])[None],
            Subscripts(f32[0, 3])[:, 1:],
            Subscripts(f32[2, 3, 2, 3, 2, 3])[1, ::2, ..., ::-1],
            Subscripts(const(X))[1, ::-2],
        ],
    ),
    several(
        "dynamic",
        "tfl.strided_slice",
        [
            dynamic[:, -1],
            dynamic[1, 4],
            dynamic[:, 1:-1],
            dynamic[:5, -3:],
            dynamic[::-1, ::2],
            dynamic[:, 5:1:-3],
            dynamic[0 : 2**31 - 1, ..., 1],
        ],
    ),
    several(
        "run-time-index", "tfl.strided_slice", [fed[2], fed[:, -2, ::-1], fed[-9, None, ..., 5]]
    ),
    several(
        "offset",
        "tfl.strided_slice",
        [
            (X, begin, lengths, strides, {"offset": True})
            for begin, lengths, strides in [
                ([1, 0, -4], [2, 5, 3], [1, 1, 1]),
                (i32[3].within(0, 1), [3, 4, 5], [1, 2, 3]),
                (given([3, -1, 5]), [-2, -4, -5], [-1, -2, -3]),
                (given([1, 1, 1]), [1, 0, 1], [1, 1, 1]),
            ]
        ],
    ),
    several("run-time-range", "tfl.strided_slice", [fed[1:3, :-1]], run_only=True),
    Case("tfl.strided_slice", X, [0], [4], given([2]), run_only=True, id="run-time-stride"),
    traced(row_of_a_batch, f32[B, 6, 3], i32[()].within(0, 4)),
    traced(rows_in_a_loop, f32[6, 3], i32[()].within(2, 5), grad=False),
    traced(bounds_from_dimensions, f32[B, T, 3]),
    traced(shapes_fold_through, f32[B, T, 3]),
    several(
        "types-and-axes",
        "tfl.split",
        [
            (axis, t[shape], {"out": [t] * n, "num_splits": n})
            for t, shape, axis, n in [
                *((t, (2, 6), -1, 3) for t in TYPES),
                (f32, (4,), 0, 1),
                (f32, (2, 0), 1, 2),
                (f32, (2, 2, 4, 1, 3), [2], 2),
            ]
        ],
    ),
    Case("tfl.split", 1, f32[B, Dynamic(6)], out=[f32] * 3, num_splits=3),
    Case("tfl.split", given(1), f32[2, 6], out=[f32] * 2, num_splits=2, run_only=True),
    several(
        "types-and-sizes",
        "tfl.split_v",
        [
            (t[2, 6], sizes, axis, {"out": [t] * 3, "num_splits": 3})
            for t, sizes, axis in [
                *((t, [1, -1, 2], -1) for t in TYPES),
                (f32, const([1, 0, 1], i64), 0),
                (f32, [-1, 4, 2], 1),
            ]
        ],
    ),
    Case("tfl.split_v", f32[B, T], [2, -1, 1], 1, out=[f32] * 3, num_splits=3),
    several(
        "types-and-axes",
        "tfl.unpack",
        [
            (t[shape], {"out": [t] * shape[axis], "num": shape[axis], "axis": axis})
            for t, shape, axis in [
                *((t, (3, 2), -1) for t in (f32, f16, i32, boolean, *QUANTIZED)),
                (f32, (3,), 0),
                (f32, (2, 3, 4), 1),
            ]
        ],
    ),
    Case("tfl.unpack", f32[B, Dynamic(3)], out=[f32] * 3, num=3, axis=1),
    several(
        "types",
        "tfl.dynamic_update_slice",
        [(t[4, 5], t[2, 3], i32[2].within(-3, 6)) for t in (*TYPES, f16, boolean)],
    ),
    several(
        "starts",
        "tfl.dynamic_update_slice",
        [
            (X, f32[1, 2, 3], given([2**32 + 1, -(2**32) + 1, 1], i64)),
            (X, f32[1, 2, 3], [-1, 9, 2]),
            (X, X, [1, 1, 1]),
            (X, f32[0, 2, 3], [1, 1, 1]),
            (f32[()], f32[()], EMPTY),
        ],
    ),
    Case("tfl.dynamic_update_slice", f32[B, 5, 2], f32[B, 1, 2], i32[3].within(0, 4)),
    Case("tfl.dynamic_update_slice", f32[B, T], f32[B, 2], i32[2].within(0, 4)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_piece(draw, element):
    def pieces(g, x):
        begin = [int(draw.integers(n)) for n in shape]
        sizes = [pick(draw, -1, int(draw.integers(n + 1))) for n in np.subtract(shape, begin)]
        axis = int(draw.integers(len(shape)))
        n, update = shape[axis], t[[int(draw.integers(1, n + 1)) for n in shape]]
        return [
            g.op("tfl.slice", x, begin, sizes),
            g.op("tfl.dynamic_update_slice", x, update, i32[len(shape)].within(-2, 6)),
            *g.op("tfl.split", axis, x, out=[t] * n, num_splits=n),
            *g.op("tfl.split_v", x, [begin[axis], -1], axis, out=[t] * 2, num_splits=2),
            *g.op("tfl.unpack", x, out=[t] * n, num=n, axis=axis),
        ]

    t, shape = any_quantized(draw, element), any_shape(draw)
    verify_run(traced(pieces, t[shape]))


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_subscript(draw, element):
    def item(n):
        ends = [pick(draw, None, int(draw.integers(-n - 2, n + 3))) for _ in range(2)]
        index = int(draw.integers(-n, n))
        return index if draw.random() < 0.3 else slice(*ends, pick(draw, 1, 1, 2, 3, -1, -2))

    variants = []
    for _ in range(8):
        shape = any_shape(draw)
        items = [item(n) for n in shape]
        low, high = np.sort(draw.integers(len(shape), size=2))
        items = pick(draw, items[: high + 1], [*items[:low], ..., *items[high + 1 :]])
        for _ in range(draw.integers(3)):
            items.insert(draw.integers(len(items) + 1), None)
        variants.append(subscript(any_quantized(draw, element)[shape], *items))
    verify_run(several("drawn", "tfl.strided_slice", variants))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("tfl.slice", f32[4], given([-1]), [2]), "out of range"),
        (Case("tfl.slice", f32[4], given([1]), [-1], out=f32[2]), "declared shape"),
        (several("index", "tfl.strided_slice", [fed[4]]), "out of range"),
        (Case("tfl.strided_slice", f32[4], given([3]), [2], [1], offset=True), "out of range"),
    ],
    ids=str,
)
def test_fails_where_litert_gives_stray_memory(case, reason):
    model = bridge.load(build(case.graph))
    inputs = dict(zip((spec.name for spec in model.inputs), case.samples()[0], strict=True))
    with pytest.raises(bridge.RunFailed, match=reason):
        model.run(inputs)
