import numpy as np
import pytest

from tests.harness import B, const, f32, f64, given, pick, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, v1

LOW, HIGH = f32.within(-1.5, -0.1), f32.within(0.1, 1.5)
EDGES = given([np.nan, np.inf, -np.inf, 0, -6, 6, 0.5, 1.5, 2.5, -0.5, -1.5, -128, 127])


def near_ties(low, high, steps):
    """Each place halfway between two levels, and the floats beside it."""
    ties = np.float32((np.arange(-steps, steps) + 0.5) * (high - low) / steps)
    return given(np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)], 1))


def every_kernel(x, low, high, ends=(-0.7, 1.9), **options):
    return [
        raw("FakeQuantWithMinMaxArgs", x, min=ends[0], max=ends[1], **options),
        raw("FakeQuantWithMinMaxVars", x, low, high, **options),
        raw("FakeQuantWithMinMaxVars", x, *ends, **options),
        raw("FakeQuantWithMinMaxVarsPerChannel", x, *([end] * 3 for end in ends), **options),
    ]


def edges(x):
    ranges = (-6.0, 6.0), (-128.0, 127.0), (0.0, 0.0), (1.0, 3.0), (-3.0, -1.0), (2.0, 2.0)
    return [raw("FakeQuantWithMinMaxVars", x, *ends) for ends in ranges]


def gradients(g, x, low, high):
    return [
        raw("FakeQuantWithMinMaxArgsGradient", g, x, min=-1, max=0.5, num_bits=3),
        raw("FakeQuantWithMinMaxVarsGradient", g, x, -0.3, 1.0, narrow_range=True),
        raw("FakeQuantWithMinMaxVarsGradient", g, x, 0.0, 0.0),
        raw("FakeQuantWithMinMaxVarsPerChannelGradient", g, x, low, high, num_bits=4),
        raw("QuantizeAndDequantizeV4Grad", g, x, low, high, axis=2),
        raw("QuantizeAndDequantizeV4Grad", g, x, -1.0, 0.5),
    ]


def symmetric(x, low, high):
    one = np.ones((), x.dtype.as_numpy_dtype)
    return [
        raw("QuantizeAndDequantizeV3", x, low, high, 8, axis=1, narrow_range=True),
        raw("QuantizeAndDequantizeV2", x, low, high, axis=1, num_bits=4),
        raw("QuantizeAndDequantizeV3", x, 0 * one, one, 5, signed_input=False),
        raw("QuantizeAndDequantizeV4", x, -one, one, range_given=True, num_bits=3),
        raw("QuantizeAndDequantizeV4", x, -one, one),
    ]


def first_version(x):
    """It can be added only to a graph of a version that still had it."""
    old = v1.GraphDef(versions={"producer": 21})
    old.node.add(name="x", op="Placeholder").attr["dtype"].type = x.dtype.as_datatype_enum
    attr = old.node.add(name="y", op="QuantizeAndDequantize", input=["x"]).attr
    attr["T"].type, attr["range_given"].b = x.dtype.as_datatype_enum, True
    attr["input_min"].f, attr["input_max"].f = -1, 1.5
    return v1.import_graph_def(old, {"x": x}, ["y:0"])


def symmetric_ties(x):
    return [
        raw("QuantizeAndDequantizeV2", x, *ends, range_given=True, round_mode=mode)
        for mode in ("HALF_UP", "HALF_TO_EVEN")
        for ends in ((-128.0, 127.0), (0.0, 0.0), (1.0, 5.0))
    ]


CASES = [
    TfCase(every_kernel, near_ties(-0.7, 1.9, 255), given(-0.7), given(1.9), exact=True),
    TfCase(every_kernel, f32[B, 3], LOW[()], HIGH[()], num_bits=3, narrow_range=True, exact=True),
    TfCase(every_kernel, const(f32[40, 3]), const(LOW[()]), const(HIGH[()]), exact=True),
    TfCase(edges, EDGES, exact=True, grad=False),
    TfCase("tf.FakeQuantWithMinMaxVars", given([-7.0, -0.0, 0, 3, 6, 7]), given(0.0), given(6.0)),
    TfCase(
        "tf.FakeQuantWithMinMaxVarsPerChannel",
        f32[B, 5, 3],
        given([-1.0, 0, 0.2]),
        given([0.7, 0, 1]),
        exact=True,
    ),
    TfCase("tf.FakeQuantWithMinMaxArgs", f32[3], min=1, max=1, fails="below max"),
    TfCase("tf.FakeQuantWithMinMaxArgs", f32[4], num_bits=17, fails="from 2 to 16"),
    TfCase(gradients, f32[B, 4, 3], f32[B, 4, 3], LOW[3], HIGH[3], grad=False),
    TfCase(symmetric, f32[B, 3, 20], LOW[3], HIGH[3], exact=True),
    TfCase(symmetric, f64[4, 3], const([-1, -2, 0], f64), const([1, 0.3, 1], f64), exact=True),
    TfCase(symmetric_ties, EDGES, exact=True, grad=False),
    TfCase(first_version, f32[9], exact=True),
    TfCase("tf.QuantizeAndDequantizeV3", f32[3], given(1.0), given(0.0), 8, fails="above"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_ties_in_any_range(draw):
    ends = -float(np.float32(draw.uniform(0, 9))), float(np.float32(draw.uniform(0.1, 9)))
    bits, narrow = pick(draw, 2, 4, 7, 8, 10), pick(draw, False, True)
    x, options = near_ties(*ends, 2**bits - 1 - narrow), {"num_bits": bits, "narrow_range": narrow}
    verify_run(TfCase(every_kernel, x, *map(given, ends), ends=ends, exact=True, **options))
