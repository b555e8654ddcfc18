import pytest

import bridge
from tests.harness import (
    B,
    Case,
    any_shape,
    boolean,
    const,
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
from tests.harness.stablehlo import specified


def pad(x, low, high, interior, **options):
    widths = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    return Case("stablehlo.pad", x, x.type[()], **widths, **options)


def starts(*values, type=i32):
    return [given(value, type) for value in values]


CASES = [
    specified("stablehlo.reshape", f32[2, 6], out=f32[3, 4]),
    specified("stablehlo.reshape", i64[1, 1], out=i64[()]),
    specified("stablehlo.reshape", f32[B, 6], out=f32[B, 2, 3]),
    specified("stablehlo.broadcast_in_dim", f32[()], out=f32[2, 3], broadcast_dimensions=[]),
    specified(
        "stablehlo.broadcast_in_dim", f32[B, 1], out=f32[B, 4, 3], broadcast_dimensions=[0, 2]
    ),
    specified("stablehlo.broadcast_in_dim", i8[2, 3], out=i8[3, 4, 2], broadcast_dimensions=[2, 0]),
    specified("stablehlo.iota", out=i32[2, 3], iota_dimension=1),
    specified("stablehlo.iota", out=f32[4, 2], iota_dimension=0, id="float"),
    specified("stablehlo.transpose", f32[B, 3, 4], out=f32[4, B, 3], permutation=[2, 0, 1]),
    specified("stablehlo.concatenate", f32[2, 3], f32[2, 0], f32[2, 1], out=f32[2, 4], dimension=1),
    specified("stablehlo.concatenate", boolean[2], boolean[3], out=boolean[5], dimension=0),
    specified(
        "stablehlo.slice",
        f32[5, 7],
        out=f32[2, 3],
        start_indices=[1, 0],
        limit_indices=[3, 7],
        strides=[1, 3],
    ),
    specified(
        "stablehlo.dynamic_slice", f32[5, 7], *starts(1, 2), out=f32[2, 3], slice_sizes=[2, 3]
    ),
    specified(
        "stablehlo.dynamic_slice",
        i8[5, 7],
        *starts(-2, 2**40, type=i64),
        out=i8[2, 3],
        slice_sizes=[2, 3],
        id="clamped",
    ),
    specified(
        "stablehlo.dynamic_slice", i32[300], *starts(200, type=u8), out=i32[2], slice_sizes=[2]
    ),
    specified("stablehlo.dynamic_update_slice", f32[5, 7], f32[2, 3], *starts(1, 2)),
    specified("stablehlo.dynamic_update_slice", i8[5, 7], i8[2, 3], *starts(-1, 9), id="clamped"),
    pad(f32[B, 4], [0, 2], [0, 1], [0, 2]),
    pad(f16[3, 4], [-1, -3], [2, -1], [1, 2], id="cropped"),
    pad(qi8(0.1, 3)[3], [1], [2], [0]),
    pad(boolean[0, 2], [1, 0], [2, 0], [3, 0]),
    pad(i64[3, 4], [-2, 0], [-2, 0], [0, 0], id="nothing-left"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_oracle(case):
    verify(case)


def test_any_padding_matches_litert(draw):
    shape = any_shape(draw)
    low, high = draw.integers(-2, 4, (2, len(shape))).tolist()
    interior = draw.integers(0, 3, len(shape)).tolist()
    verify_run(pad(pick(draw, f32, qi8(0.1, 3), i64)[shape], low, high, interior))


def test_a_shape_that_nothing_gives_is_refused():
    case = Case("stablehlo.broadcast_in_dim", const(1.0), out=f32[B, 3], broadcast_dimensions=[])
    with pytest.raises(bridge.UnsupportedModel, match="that is dynamic"):
        bridge.load(case.draft).lower()
