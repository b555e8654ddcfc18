import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Case,
    any_quantized,
    any_shape,
    const,
    f32,
    given,
    i8,
    i32,
    pick,
    qi8,
    qi16,
    qi32,
    verify,
    verify_run,
)

OP = "tfl.batch_matmul"
HYBRID = {"exact": True, "grad": False}

CASES = [
    Case(OP, f32[3, 4], f32[4, 5]),
    Case(OP, f32[B, 3, 4], const(f32[5, 4]), adj_y=True),
    Case(OP, f32[2, 1, 3, 4, 2], f32[3, 1, 4, 5], adj_x=True),
    Case(OP, f32[4, 2], f32[3, 5, 4], adj_x=True, adj_y=True),
    Case(OP, f32[2, 0, 4], f32[2, 4, 3], id="empty"),
    Case(
        OP,
        given(np.full((128, 128), 1 + 2**-12), f32),
        const(np.eye(128), f32),
        exact=True,
        id="default-precision",
    ),
    Case(OP, qi8(0.1, 3)[B, 2, 3, 8], qi8(0.2, -9)[B, 2, 5, 8], out=qi8(4, 1), adj_y=True),
    Case(OP, qi8(0.1, 3)[1, B, 3], qi8(0.2, -9)[1, B, 3], out=qi8(4, 1), adj_x=True),
    Case(OP, qi16(0.1)[B, 3, 8], qi16(0.001)[B, 8, 5], out=qi16(9)),
    Case(OP, qi16(0.1)[2, 3, 8], const(qi8(0.01)[8, 5]), out=qi16(0.3)),
    Case(OP, qi8(0.1, 3)[2, 3, 8], qi8(0.2, -9)[8, 5], out=qi32(0.02), id="int32-result"),
    Case(OP, i8[2, 3, 8], i8[2, 8, 5], out=i32),
    Case(OP, f32[B, 3, 9], const(qi8(0.02)[9, 5]), **HYBRID),
    Case(
        OP,
        f32[2, 9, 3],
        const(qi8([0.1, 0.2, 0.3], axis=1)[2, 3, 9]),
        adj_x=True,
        adj_y=True,
        asymmetric_quantize_inputs=True,
        **HYBRID,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def any_shapes(draw, batch):
    """Both operands' shapes, the options that orient them, and the depth."""
    rows, depth, columns = pick(draw, 1, 7, 40), pick(draw, 1, 5, 32, 70), pick(draw, 1, 6, 33)
    options = {"adj_x": pick(draw, False, True), "adj_y": pick(draw, False, True)}
    shapes = []
    for matrix, adjoint in zip([(rows, depth), (depth, columns)], options.values(), strict=True):
        leading = [pick(draw, n, n, 1) for n in batch[draw.integers(len(batch) + 1) :]]
        shapes.append((*leading, *matrix[:: -1 if adjoint else 1]))
    return *shapes, options, depth


@pytest.mark.parametrize("elements", ["int8 int8", "int16 int8", "int16 int16"])
def test_any_quantized_product(draw, elements):
    left, right = elements.split()
    x_shape, y_shape, options, depth = any_shapes(draw, any_shape(draw, pick(draw, 1, 2, 3), 3))
    x, y = any_quantized(draw, left, (2, 8)), any_quantized(draw, right, (2, 8))
    y = qi8(y.scales) if left != right else y
    out = any_quantized(draw, left, (4 * depth**0.5, 60 * depth**0.5))
    y = pick(draw, y[y_shape], const(y[y_shape]))
    verify_run(Case(OP, x[x_shape], y, out=out, **options))


@pytest.mark.parametrize("asymmetric", [False, True])
def test_any_hybrid_product(draw, asymmetric):
    x_shape, y_shape, options, _ = any_shapes(draw, any_shape(draw, 1, 3))
    axis = len(y_shape) - 1 - options["adj_y"]
    y = qi8(draw.uniform(0.01, 0.02, pick(draw, 1, y_shape[axis])), axis=axis)
    options["asymmetric_quantize_inputs"] = asymmetric
    verify_run(Case(OP, f32[x_shape], const(y[y_shape]), exact=True, **options))


def test_hybrid_rows_keep_their_scales_under_two_leading_axes(rng):
    """LiteRT mixes the scales up here, so the answer is its result for the merged axes."""
    x, y = rng.normal(size=(2, 3, 4, 8)), const(rng.integers(-127, 128, (8, 5)), qi8(0.1))
    (expected,) = Case(OP, given(x.reshape(6, 4, 8), f32), y).record().outputs[0]
    case = Case(OP, given(x, f32), y, oracle=lambda _: [expected.reshape(2, 3, 4, 5)], exact=True)
    verify_run(case)


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        (f32[2, 3], f32[4, 2], "rows of 3 elements"),
        (f32[2, 2, 3], f32[3, 3, 2], "do not broadcast"),
        (f32[3], f32[3, 2], "at least two axes"),
        (i8[2, 3], i8[3, 2], "need a scale"),
    ],
)
def test_refuses(x, y, reason):
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(Case(OP, x, y).draft).lower()
