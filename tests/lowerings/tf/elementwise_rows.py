"""Rows that hold several ops, each on several types."""

import numpy as np

from tests.harness import (
    B,
    bf16,
    c64,
    c128,
    f16,
    f32,
    f64,
    given,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
)
from tests.harness.tensorflow import TfCase, raw, tf
from tests.harness.tensors import SPECIAL

FLOATS, HALVES, COMPLEX = (f32, f64), (f16, bf16), (c64, c128)
SIGNED, UNSIGNED = (i8, i16, i32, i64), (u8, u16, u32, u64)
EDGES = given(SPECIAL, f32)
EDGE_PAIRS = [given(grid.ravel(), f32) for grid in np.meshgrid(SPECIAL, SPECIAL)]


def each(ops, *groups, id="", attributes=None, **options):
    """Every op on every group of operands. The outputs go group by group."""

    def several(*groups):
        return [raw(op, *group, **attributes or {}) for group in groups for op in ops.split()]

    several.__name__ = ops.split()[0]
    return TfCase(several, *map(list, groups), id=id, **options)


def singles(*types, within=None):
    return [[(type.within(*within) if within else type)[B, 9]] for type in types]


def pairs(*types, within=None):
    types = [type.within(*within) if within else type for type in types]
    return [[type[B, 1, 5], type[3, 1]] for type in types]


def extremes(type):
    """Every pair of the type's ends and some small numbers. The second is never 0."""
    info = np.iinfo(type.dtype)
    values = np.array([info.min, info.max, 0, 1, 3, 7, *[-1, -3, -7] * (info.min < 0)], type.dtype)
    return [given(values[:, None]), given(values[values != 0])]


def sized(compute):
    """`compute` takes a dynamic size and a 6. Its results become shapes, so they must fold."""

    def filled(x):
        shapes = tf.nest.flatten(compute(raw("Shape", x)))
        return [raw("Fill", shape, 1.0) for shape in shapes]

    return TfCase(filled, f32[B, 6], id=compute.__name__)
