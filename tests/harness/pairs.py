"""Models for ops on two operands. One model holds many variants, since compiling is the cost."""

import numpy as np

from tests.harness.case import Case
from tests.harness.flatbuffer import Graph
from tests.harness.tensors import SPECIAL, B, any_shape, const, every_code, f32, given, pick

ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH"]
SHAPES = [
    ((2, 3), (2, 3)),
    ((), ()),
    ((), (5,)),
    ((4, 1, 3), (2, 1)),
    ((0, 3), (3,)),
    ((2, 1, 2, 1, 2, 3), (2, 1, 2, 1, 1)),
]


def together(id, *variants, **settings):
    """A row with an output for each (op, operands, attributes). Operands are shared."""
    graph, handles = Graph(), {}

    def shared(tensor):
        if tensor not in handles:
            handles[tensor] = (graph.input if tensor.role == "input" else graph.tensor)(tensor)
        return handles[tensor]

    results = [
        graph.op(f"tfl.{op}", *map(shared, operands), **attributes)
        for op, operands, attributes in variants
    ]
    return Case(graph.returns(*results), id=id, **settings)


def broadcasts(ops, x, y=None, grad=True, **attributes):
    """Each op on every kind of pair of shapes, on a constant, and with a dynamic batch."""
    y = y or x
    pairs = [(x[a], y[b]) for a, b in SHAPES] + [(x[B, 3], const(y[3])), (const(x[1]), y[B, 1])]
    variants = ((op, pair, attributes) for op in ops for pair in pairs)
    return together(f"{'-'.join(ops)}-{x}-broadcasts", *variants, grad=grad)


def activations(ops, x, y, **attributes):
    variants = (
        (op, (x, y), {"fused_activation_function": name, **attributes})
        for op in ops
        for name in ACTIVATIONS
    )
    return together(f"{'-'.join(ops)}-{x}-activations", *variants)


def crossed(xs, ys=None, type=f32):
    """Operands of one shape that hold every pair of these values."""
    grids = np.meshgrid(np.array(xs), np.array(xs if ys is None else ys), indexing="ij")
    return tuple(given(grid, type) for grid in grids)


def specials(type=f32):
    return crossed(SPECIAL, type=type)


def extremes(type):
    info = np.iinfo(type.dtype)
    near = {info.min, info.min + 1, -7, -3, -1, 0, 1, 2, 3, 31, 64, info.max - 1, info.max}
    return np.array(sorted(value for value in near if value >= info.min), type.dtype)


def any_operands(rng, x, y):
    """Many pairs of codes, in a random layout: for 8 bits, often all of them."""
    if rng.random() < 0.3:
        shape = any_shape(rng, most=12)
        return x[shape], pick(rng, const, lambda t: t)(y[[pick(rng, 1, d) for d in shape]])
    if x.dtype.itemsize == 1:
        return given(every_code(x).values[:, None], x), every_code(y)
    return x[200, 200], y[pick(rng, (200, 200), (200,))]
