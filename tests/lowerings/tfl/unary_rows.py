"""Helpers for the rows of ops that have one operand."""

import numpy as np
import pytest

import bridge
from tests.harness import Case, Graph, any_quantized, bf16, f32


def together(id, *variants, **options):
    """One row with an output for each (op, operands, attributes)."""
    graph = Graph()
    results = [graph.op(f"tfl.{op}", *operands, **more) for op, operands, more in variants]
    return Case(graph.returns(*results), id=id, **options)


def each(id, ops, x, **options):
    """One row that applies every op named in `ops` to an input like x."""
    return together(id, *((op, [x], {}) for op in ops.split()), **options)


def in_bfloat16(ops, x):
    """LiteRT cannot feed or fetch bfloat16, so casts surround the ops."""
    graph = Graph()
    narrow = graph.op("tfl.cast", x, out=bf16)
    results = [graph.op("tfl.cast", graph.op(f"tfl.{op}", narrow), out=f32) for op in ops.split()]
    return Case(graph.returns(*results), id="bfloat16", grad=False)


def any_near(rng, type):
    """A type that spans between a quarter of `type` and twice it."""
    span = type.scales[0] * 2 ** np.iinfo(type.dtype).bits
    return any_quantized(rng, type.element, (span / 4, span * 2))


def assert_refused(case, reason):
    """Neither LiteRT nor bridge takes the model."""
    with pytest.raises(bridge.OracleFailed):
        case.answer(case.samples())
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(case.draft).lower()
