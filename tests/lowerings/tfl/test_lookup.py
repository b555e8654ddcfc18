import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    Graph,
    any_shape,
    boolean,
    const,
    f16,
    f32,
    given,
    i4,
    i8,
    i16,
    i32,
    i64,
    pick,
    qi8,
    quantized,
    u8,
    verify,
    verify_run,
)
from tests.harness.storage import blockwise, i2, u4


def embedding(table, out=f32, ids=None, **options):
    ids = ids or i32[B].within(0, table.shape[0] - 1)
    return Case("tfl.embedding_lookup", ids, table, out=out, exact=True, **options)


def bags(combiner, indices, shape, table, ids=None, **options):
    ids, weights = ids or i32[len(indices)].within(0, 4), f32[len(indices)].within(0.5, 2)
    return Case(
        "tfl.embedding_lookup_sparse",
        ids,
        given(indices),
        shape,
        weights,
        table,
        out=f32,
        combiner=combiner,
        id=combiner,
        **options,
    )


def hashtable(wanted, keys, values):
    return Case("tfl.hashtable_lookup", wanted, keys, values, out=[values.type, u8])


def projections(*items):
    graph = Graph(f"lsh-{items[0]}")
    seeds = graph.input(f32[3, 8])
    return Case(
        graph.returns(
            *(graph.op("tfl.lsh_projection", seeds, x, out=i32, type="DENSE") for x in items)
        )
    )


ROWS = [0.1, 0.02, 0.3, 0.4, 0.05]
ENTRIES = [[0, 0], [0, 1], [2, 0], [3, 0], [3, 2]]
CASES = [
    embedding(f32[5, 3]),
    embedding(const(i64[5, 2, 2]), i64),
    embedding(const(qi8(0.1, 3)[5, 3]), qi8(0.1, 3), id="codes"),
    embedding(const(qi8(0.1)[5, 3])),
    embedding(const(qi8(ROWS, [0, 1, 2, 3, 4])[5, 3, 2]), f16),
    embedding(const(quantized("uint8", 0.1)[5, 3])),
    embedding(const(quantized("int4", ROWS)[5, 4])),
    embedding(const(quantized("int4", 0.1)[5, 3]), ids=given([0, 1, 2, 3, 4])),
    embedding(const(quantized("int2", 0.1)[5, 7]), ids=given([0, 1, 2, 3, 4])),
    embedding(const(quantized("int4", 0.1)[600, 128]), id="packed"),
    embedding(blockwise(i4[600, 128], 32), id="packed"),
    embedding(blockwise(i2[5, 16], 8), f16),
    embedding(blockwise(u4[4, 4], (2, 2), zero_points=np.float32([[0.3, 1], [7.5, 8]]))),
    embedding(f32[5, 3], ids=given([0, 5]), fails="out of range"),
    embedding(const(qi8(0.1)[5, 3]), ids=given([-1]), fails="out of range"),
    bags("SUM", ENTRIES[::-1], [5, 3], f32[5, 2]),
    bags("MEAN", ENTRIES, [5, 3], f32[5, 2, 3]),
    bags("SQRTN", [[0, 1, 0], [0, 1, 1], [1, 2, 0]], [2, 3, 2], const(f32[5, 2])),
    bags("SUM", ENTRIES, given([5, 3]), f32[5, 2], run_only=True),
    bags("SUM", [[0, 0]], [1, 1], f32[5, 2], given([5]), fails="out of range"),
    hashtable(i32[B].within(-1, 4), given([0, 1, 3]), f32[3, 2]),
    hashtable(given(range(-3, 9)), const([-2, 0, 0, 0, 0, 3, 3, 7]), const(qi8(0.1, 3)[8])),
    hashtable(given([2**31 - 1, -(2**31), 5]), given([-(2**31), -9, 5, 2**31 - 1]), i64[4, 1]),
    Case("tfl.lsh_projection", const(f32[3, 5]), i32[B, 2], f32[B], out=i32, type="SPARSE"),
    Case("tfl.lsh_projection", f32[3, 32], f32[4], out=i32, type="SPARSE", grad=False),
    projections(u8[3], boolean[2, 3], i16[2, 6], u8[1, 13], i32[2, 7]),
    projections(u8[2, 29], i32[1, 15], u8[1, 61], i64[2, 5, 5]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def test_any_hybrid_table_matches_litert(draw):
    shape = any_shape(draw, pick(draw, 2, 3), most=9)
    scales = draw.uniform(0.001, 1, pick(draw, 1, shape[0]))
    table = quantized(pick(draw, "int8", "uint8", "int4", "int2"), scales)[shape]
    verify_run(embedding(const(table), pick(draw, f32, f16), i32[9].within(0, shape[0] - 1)))


def test_any_table_in_blocks_matches_litert(draw):
    grid, block = any_shape(draw, 2), any_shape(draw, 2, most=4)
    table = pick(draw, i2, i4, u4, i8, u8, i16)[np.multiply(grid, block).tolist()]
    scales = pick(draw, f16, f32)[grid].within(0.001, 1).sample(draw)
    zero_points = pick(draw, None, i8[grid].sample(draw), f32[grid].sample(draw))
    ids = i32[9].within(0, table.shape[0] - 1)
    verify_run(embedding(blockwise(table, block, scales, zero_points), pick(draw, f32, f16), ids))


def test_a_mean_over_unsorted_indices_fails():
    case = bags("MEAN", [[0, 0], [1, 0], [0, 1]], [2, 2], f32[5, 2])
    with pytest.raises(bridge.RunFailed, match="not sorted"):
        bridge.load(case.draft).run({f"x{k}": x for k, x in enumerate(case.samples()[0])})
