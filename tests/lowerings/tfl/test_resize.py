import numpy as np
import pytest

import bridge
from tests.harness import (
    SPECIAL,
    B,
    Case,
    Dynamic,
    Graph,
    any_quantized,
    any_shape,
    boolean,
    const,
    f16,
    f32,
    given,
    i8,
    i32,
    pick,
    qi8,
    qi16,
    qu8,
    u32,
    verify,
    verify_run,
)
from tests.lowerings.tfl.unary_rows import assert_refused, together

MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
BOTH = {"align_corners": True, "half_pixel_centers": True}
TYPES = (f32, qi8(0.1, 9), qu8(0.1, 100), qi16(0.1))


def resizes(id, x, *sizes, bilinear=True, **options):
    """Each op in each of its modes, to each size."""
    ways = [("resize_nearest_neighbor", mode) for mode in (*MODES, BOTH)]
    ways += [("resize_bilinear", mode) for mode in MODES] * bilinear
    variants = ((op, [x, size], mode | options) for op, mode in ways for size in sizes)
    return together(f"{x!r}-{id}", *variants)


def doubled(x):
    """The size comes from the input's shape, as in a U-Net."""
    graph = Graph()
    image = graph.input(x)
    sides = graph.op(
        "tfl.strided_slice", graph.op("tfl.shape", image, out=i32, out_type="INT32"), [1], [3], [1]
    )
    size = graph.op("tfl.mul", sides, [2, 3])
    ops = ("tfl.resize_bilinear", "tfl.resize_nearest_neighbor")
    results = [graph.op(op, image, size, **mode) for op in ops for mode in MODES]
    return Case(graph.returns(*results), id=f"{x!r}-size-from-shape")


CASES = [
    *(resizes("static", t[B, 4, 6, 3], [8, 12], [3, 17]) for t in TYPES),
    *(resizes("dynamic", t[1, Dynamic(5), Dynamic(9), 2], [14, 6]) for t in TYPES),
    *(doubled(t[1, Dynamic(3), Dynamic(5), 2]) for t in TYPES[:3]),
    resizes("one-pixel", f32[1, 1, 5, 2], [4, 1]),
    resizes("special", given(np.reshape(SPECIAL, (1, 2, 7, 1)), f32), [2, 7], [3, 13]),
    resizes("empty", f32[0, 2, 2, 3], [3, 4]),
    resizes("constant", const(qu8(0.1)[1, 2, 3, 2]), [5, 4]),
    resizes("no-scale", i8[1, 2, 3, 2], [5, 4]),
    resizes("scale-ignored", qi8(0.1, 3)[1, 2, 3, 2], [5, 4], out=qi8(0.5, -9)),
    *(resizes("moved", t[1, 2, 3, 2], [5, 6], bilinear=False) for t in (f16, i32, u32, boolean)),
    Case("tfl.resize_nearest_neighbor", f32[1, 2, 2, 1], [0, 3], id="to-nothing"),
    Case("tfl.resize_nearest_neighbor", f32[1, 2, 2, 1], given([5, 3]), run_only=True),
    Case("tfl.resize_bilinear", f32[1, 2, 2, 1], given([5, 3]), run_only=True),
    Case("tfl.resize_bilinear", f32[1, 2, 2, 1], [5, 3], no_options=True),
    Case(
        "tfl.resize_bilinear",
        given([[[[0.0], [10], [20], [70]]]]),
        [1, 2],
        half_pixel_centers=True,
        exact=True,
        id="resize",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_resize(draw, element):
    sides = any_shape(draw, 2, 24)
    size = [pick(draw, 2 * side, 2 * side - 1, int(draw.integers(1, 41))) for side in sides]
    x = any_quantized(draw, element)[pick(draw, 1, 2), *sides, pick(draw, 1, 3, 16, 21)]
    verify_run(resizes("any", x, size))


def test_a_step_that_runs_past_the_image_repeats_its_last_pixel():
    x = np.arange(33, dtype=np.int8).reshape(1, 1, 33, 1)
    case = Case("tfl.resize_bilinear", given(x, qi8(1)), [1, 513])
    (y,) = bridge.load(case.draft).run({"x0": x}).values()
    np.testing.assert_array_equal(y[:, :, :-1], case.answer([[x]])[0][0][:, :, :-1])
    assert y[0, 0, -1, 0] == 32


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("tfl.resize_bilinear", f32[1, 2, 2, 1], [3, 3], **BOTH), "both"),
        (Case("tfl.resize_bilinear", f32[1, 2, 2, 1], [0, 3]), "from 2 to 0"),
        (Case("tfl.resize_bilinear", i32[1, 2, 2, 1], [3, 3]), "int32"),
        (Case("tfl.resize_nearest_neighbor", f32[2, 2, 1], [3, 3]), "4-D"),
    ],
    ids=str,
)
def test_refuses_what_litert_refuses(case, reason):
    assert_refused(case, reason)
