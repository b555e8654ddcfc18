import numpy as np
import pytest

from tests.harness import (
    B,
    any_shape,
    boolean,
    const,
    f32,
    f64,
    given,
    i32,
    i64,
    pick,
    verify,
    verify_run,
)
from tests.harness.tensorflow import TfCase, raw, tf


def pieces(x):
    return [
        raw("Split", -1, x, num_split=3),
        raw("SplitV", x, np.int64([1, -1, 0]), 1, num_split=3),
        raw("Unpack", x, num=4, axis=-2),
        raw("Slice", x, [0, 1, 2], [-1, 2, -1]),
        raw("Slice", x, np.int64([0, 4, 0]), np.int64([1, 0, 6])),
    ]


def subscripts(x):
    return [
        x[0],
        x[-1, 1:],
        x[:, -1],
        x[..., ::2],
        x[None, ..., None, 5:0:-2],
        x[::-1, -100:100, 4:2],
        x[:, None, 3:-100:-1, ..., -6],
        x[1:],
        x[: tf.shape(x)[0]],
    ]


def odd_masks(x):
    """An ellipsis overrules a new axis, which overrules a shrink, which ignores `begin_mask`."""
    bounds = [1, 1], [2, 3], [1, 2]
    return [
        raw("StridedSlice", x, *bounds, ellipsis_mask=1, new_axis_mask=3, shrink_axis_mask=2),
        raw("StridedSlice", x, *bounds, shrink_axis_mask=1, begin_mask=1, end_mask=1),
        raw("StridedSlice", x, *bounds, begin_mask=12, shrink_axis_mask=4),
        raw("StridedSlice", x, *map(np.int16, bounds)),
    ]


def written_back(x, *bounds, **masks):
    part = raw("StridedSlice", x, *bounds, **masks)
    return [
        part,
        raw("TensorStridedSliceUpdate", x, *bounds, part * 3, **masks),
        raw("StridedSliceGrad", tf.shape(x), *bounds, part, **masks),
    ]


def broadcast_update(x, value):
    """TensorFlow's gradient does not undo the broadcast."""
    return raw("TensorStridedSliceUpdate", x, [1, 0], [3, 4], [1, 2], value)


CASES = [
    TfCase(pieces, f32[B, 4, 6]),
    TfCase(pieces, const(i64[2, 4, 6])),
    TfCase(subscripts, f32[B, 4, 6]),
    TfCase(subscripts, const(boolean[2, 4, 6])),
    TfCase(odd_masks, i32[3, 4]),
    TfCase(
        written_back, f32[B, 5, 4], [0, 4, 1], [0, 0, 2], [1, -2, 1], end_mask=1, shrink_axis_mask=4
    ),
    TfCase(written_back, f64[4, 3], i32[1].within(-4, 3), i32[1], [1], shrink_axis_mask=1),
    TfCase(broadcast_update, f32[3, 4], f32[1, 1, 2], grad=False),
    TfCase("tf.Slice", f32[4, 5], i32[2].within(0, 2), [2, 3]),
    TfCase("tf.Slice", f32[4, 5], given([1, 2]), [2, -1], id="open", run_only=True),
    TfCase("tf.Slice", f32[4], given([3]), [2], fails="out of range"),
    TfCase(lambda x, i: x[i], f32[4], given(4), id="past", fails="out of range"),
    TfCase(lambda x, i: x[i], f32[4], given(-5), id="before", fails="out of range"),
    TfCase(lambda x, i: x[i:], f32[4], given(1), id="open", run_only=True),
    TfCase("tf.Split", 0, f32[B], num_split=3, fails="cannot be cut"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_any_strided_slice(draw):
    def options():
        count = int(draw.integers(1, 4))
        begin, end = draw.integers(-7, 8, (2, count)).tolist()
        strides = draw.choice([1, 1, 2, 3, -1, -2], count).tolist()
        masks = {f"{name}_mask": int(draw.integers(8)) for name in ("begin", "end", "new_axis")}
        masks["ellipsis_mask"] = pick(draw, 0, 1 << int(draw.integers(count)))
        if draw.random() < 0.5:
            k = int(draw.integers(count))
            masks["shrink_axis_mask"], begin[k], strides[k] = 1 << k, pick(draw, 0, -1), 1
        return (begin, end, strides), masks

    drawn = [options() for _ in range(4)]

    def slices(x):
        return [written_back(x, *bounds, **masks) for bounds, masks in drawn]

    verify_run(TfCase(slices, i32[any_shape(draw, 3)]))
