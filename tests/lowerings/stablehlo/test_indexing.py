import numpy as np
import pytest

from tests.harness import (
    B,
    Case,
    Graph,
    any_shape,
    boolean,
    f16,
    f32,
    given,
    i8,
    i32,
    i64,
    pick,
    qi8,
    u8,
    verify,
    verify_run,
)
from tests.harness.stablehlo import region, specified


def gather(x, indices, out, offsets, collapsed, mapped, vector, sizes, make=Case):
    return make(
        "stablehlo.gather",
        x,
        indices,
        out=out,
        offset_dims=offsets,
        collapsed_slice_dims=collapsed,
        start_index_map=mapped,
        index_vector_dim=vector,
        slice_sizes=sizes,
    )


def replacing(*types):
    graph = Graph("replace")
    arguments = [graph.input(type[()]) for type in types * 2]
    return graph.returns(*arguments[len(types) :])


def numbers(windows, inserted, mapped, vector):
    return {
        "update_window_dims": windows,
        "inserted_window_dims": inserted,
        "scatter_dims_to_operand_dims": mapped,
        "index_vector_dim": vector,
    }


def scatter(op, x, indices, updates, dimensions, make=Case, **options):
    body = replacing(x.type) if op == "replace" else region(f"stablehlo.{op}", x.type)
    return make(
        "stablehlo.scatter",
        x,
        indices,
        updates,
        update_computation_subgraph_index=body,
        id=op,
        **dimensions,
        **options,
    )


ROWS = numbers([1], [0], [0], 1)
PATCHES = numbers([0, 2], [], [1, 0], 0)
SOME_ROWS = given([[1], [3], [1], [-1], [9]])
CORNERS = given([[-1, 0, 3, 1, 2**31 - 1], [0, -1, 3, 0, 0]])
CASES = [
    gather(f32[5, 3], i32[B, 1].within(-2, 7), f32[B, 3], [1], [0], [0], 1, [1, 3]),
    gather(
        qi8(0.1, 3)[5, 3],
        i64[2, 4, 1].within(-2, 7),
        qi8(0.1, 3)[2, 4, 3],
        [2],
        [0],
        [0],
        2,
        [1, 3],
    ),
    gather(f16[4, 5, 6], i32[2, 3].within(-2, 7), f16[2, 3, 3], [0, 2], [1], [2, 1], 0, [2, 1, 3]),
    # LiteRT can hang on indices that leave out the axis of their vectors.
    scatter("add", i32[5, 3], given([4, 0, 4]), i32[3, 3], ROWS, specified),
    gather(boolean[300], u8[4], boolean[4], [], [0], [0], 1, [1], specified),
    scatter("add", f32[5, 3], SOME_ROWS, f32[5, 3], ROWS),
    scatter("add", f32[5, 3], i32[B, 1].within(0, 4), f32[B, 3], ROWS),
    scatter("replace", f32[5, 3], SOME_ROWS, f32[5, 3], ROWS),
    scatter("replace", i8[5, 3], given([[4], [0]], i64), i8[2, 3], ROWS, unique_indices=True),
    scatter("multiply", i32[5, 3], SOME_ROWS, i32[5, 3], ROWS),
    scatter(
        "maximum",
        given([1, np.nan, 3]),
        given([[0], [1], [2], [2]]),
        given([np.nan, 1, 5, np.nan]),
        numbers([], [0], [0], 1),
    ),
    scatter("minimum", qi8(0.1, 3)[5, 3], SOME_ROWS, qi8(0.1, 3)[5, 3], ROWS),
    scatter("add", boolean[5, 3], SOME_ROWS, boolean[5, 3], ROWS),
    scatter("add", f32[4, 5], CORNERS, f32[2, 5, 3], PATCHES),
    scatter("replace", i64[4, 5], CORNERS, i64[2, 5, 3], PATCHES),
    scatter("replace", f32[4, 3], i32[0, 1], f32[0, 3], ROWS),
    scatter("subtract", f32[5, 3], SOME_ROWS, f32[5, 3], ROWS, specified),
    specified(
        "stablehlo.scatter",
        f32[5, 3],
        i32[5, 3],
        SOME_ROWS,
        f32[5, 3],
        i32[5, 3],
        out=[f32, i32],
        update_computation_subgraph_index=replacing(f32, i32),
        **ROWS,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_oracle(case):
    verify(case)


def layout(rng):
    """An input's shape, and indices with the windows that they place in it."""
    shape, batch = any_shape(rng), list(any_shape(rng, pick(rng, 1, 2), most=4))
    axes = range(len(shape))
    dropped = [k for k in axes if rng.random() < 0.4]
    sizes = [1 if k in dropped else int(rng.integers(1, shape[k] + 1)) for k in axes]
    mapped = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
    vector = int(rng.integers(len(batch) + 1))
    indices = pick(rng, i32, i64)[(*batch[:vector], len(mapped), *batch[vector:])].within(-1, 4)
    kept = [sizes[k] for k in axes if k not in dropped]
    rank = len(kept) + len(batch)
    windows = sorted(rng.permutation(rank)[: len(kept)].tolist())
    pieces = [(kept if k in windows else batch).pop(0) for k in range(rank)]
    return shape, indices, pieces, sizes, (windows, dropped, mapped, vector)


def test_any_gather_matches_litert(draw):
    shape, indices, pieces, sizes, dimensions = layout(draw)
    type = pick(draw, f32, qi8(0.1, 3))
    verify_run(gather(type[shape], indices, type[pieces], *dimensions, sizes))


def test_any_scatter_matches_litert(draw):
    shape, indices, pieces, _, dimensions = layout(draw)
    type, op = pick(draw, i32, qi8(0.1, 3)), pick(draw, "replace", "replace", "add", "maximum")
    verify_run(scatter(op, type[shape], indices, type[pieces], numbers(*dimensions)))
