import numpy as np
import pytest
from flatbuffers import flexbuffers

import bridge
from tests.harness import (
    B,
    Case,
    Tensor,
    any_quantized,
    const,
    f16,
    f32,
    given,
    i4,
    pick,
    qi2,
    qi8,
    qi16,
    qi32,
    qi64,
    qu8,
    quantized,
    u8,
    verify,
    verify_run,
)
from tests.harness.storage import blockwise, sparse
from tests.lowerings.tfl.products import (
    HYBRID,
    HYBRID4,
    INT8,
    INT8X4,
    INT16X4,
    INT16X8,
    INT16X8_NARROW,
    UINT8,
    Scheme,
    any_activation,
)

OP = "tfl.fully_connected"
EXACT = {"exact": True, "grad": False}
ASYMMETRIC = {"asymmetric_quantize_inputs": True}
TIES = np.reshape([1, 2, 5, 6, 10, -1, -2, -6], (8, 1))
INT16X16 = Scheme("int16", "int16", "int64")
SCHEMES = [
    *(INT8, UINT8, INT8X4, INT16X8, INT16X8_NARROW, INT16X4, INT16X16, HYBRID, HYBRID4),
    Scheme("int8", "int2", "int32"),
    Scheme("int16", "int2", "int32"),
    Scheme("float32", "int2", "float32"),
]


def in_scheme(scheme, shape, filter, rng=None, biased=True, **options):
    x, w, bias, out = scheme.operands(rng or np.random.default_rng(0), filter, 0)
    return Case(
        OP, x[shape], w, bias if biased else None, out=out, id=scheme.bias, **EXACT, **options
    )


def halves(reach, **options):
    """A step of 1 makes ties, in whole vectors and in the elements left over."""
    ties = [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.49999997, -0.49999997]
    x = given([[*reach, *ties * 2], [0] * 18, [1] * 18, [-1] * 18], f32)
    return Case(OP, x, const(np.eye(18), qi8(1)), None, id=f"ties{reach[1]}", **EXACT, **options)


def shuffled(batch, outputs, depth, result=None, **options):
    operands = (
        qu8(0.5, 128)[batch, depth],
        const(qu8(0.25, 128)[outputs, depth]),
        const(qi32(0.125)[outputs]),
    )
    out = [result or qi16(0.9), u8[batch, depth]]
    return Case(OP, *operands, out=out, weights_format="SHUFFLED4x16INT8", **options)


def quant_spec(name, dilation):
    return bytes(
        flexbuffers.Dumps({"spec": f"{name}_fp32_int4_e8m0_drq", "act_dilation": dilation})
    )


def four_bit(x, name, dilation, id="", **options):
    w = const(qi2([0.1, 0.2, 0.3])[3, x.shape[-1]])
    return Case(
        OP,
        x,
        w,
        const(f32[3]),
        quant_spec=quant_spec(name, dilation),
        grad=False,
        id=name + id,
        **options,
    )


NEAR_POWERS = np.float32(7 * 2.0 ** np.arange(-9, 9))[:, None] * np.linspace(0, 1, 32, dtype="f")

CASES = [
    Case(OP, f32[B, 8], const(f32[5, 8]), const(f32[5]), fused_activation_function="RELU"),
    Case(OP, f32[B, 3, 4], const(f32[5, 6]), None, id="rows-cross-axes"),
    Case(OP, f32[2, 3, 4], f32[5, 4], f32[1, 5], keep_num_dims=True, id="weights-as-inputs"),
    Case(OP, f32[4], const(f32[5, 4]), keep_num_dims=True, fused_activation_function="RELU6"),
    Case(OP, f32[()], const(f32[5, 1]), None),
    Case(OP, f32[0, 4], const(f32[5, 4]), None),
    Case(OP, f32[2, 0], f32[3, 0], f32[3], id="no-inputs"),
    Case(OP, given([[np.inf, 1], [np.nan, 1]]), const([[1.0, 2], [-1, 2]]), None, id="not-finite"),
    Case(
        OP,
        given(np.full((128, 128), 1 + 2**-12), f32),
        const(np.eye(128), f32),
        None,
        exact=True,
        id="default-precision",
    ),
    Case(OP, given([[-3, 2]], f16), const([[1, -2.5]], f16), const([5], f16), oracle="xnnpack"),
    Case(OP, f32[2, 16], sparse(f32[6, 16], (1, 4)), const(f32[6]), id="sparse"),
    Case(
        OP,
        f32[5, 64],
        sparse(qi8(0.01)[6, 64].within(-127, 127), (1, 16)),
        const(f32[6]),
        grad=False,
        id="sparse",
        **ASYMMETRIC,
    ),
    Case(
        OP,
        given(TIES, qi8(1)),
        const([[1]], qi8(1)),
        const([0], qi32(1)),
        out=qi8(4),
        id="rounds-once",
    ),
    Case(
        OP,
        given(TIES, qi16(1)),
        const([[1]], qi16(1)),
        const([0], qi32(1)),
        out=qi16(4),
        id="ties-go-up",
    ),
    Case(
        OP,
        qi8(0.5, 3)[B, 8],
        qi8(0.25, -7)[5, 8],
        qi32(0.125)[5],
        out=qi8(30, 2),
        id="weights-as-inputs",
    ),
    Case(OP, qi16(0.5)[2, 8], qi8(0.25, -7)[5, 8], None, out=qi16(30), id="weights-zero-point"),
    Case(
        OP,
        qu8(0.5, 99)[2, 8],
        const(qu8(0.25, 140)[5, 8]),
        const(qi32(0.125)[5]),
        out=qi16(0.3),
        id="int16-result",
    ),
    *(
        Case(
            OP,
            given([[32767] * 600], qi16(1)),
            const([[127] * 600], qi8(1)),
            const([0], bias),
            out=qi16(2**20),
            id=id,
        )
        for bias, id in [(qi32(1), "sums-wrap"), (qi64(1), "sums-past-32-bits")]
    ),
    *(
        in_scheme(s, (B, 3, 20), (7, 20), keep_num_dims=True)
        for s in (INT8X4, UINT8, INT16X8, INT16X16, HYBRID, HYBRID4)
    ),
    halves([127, 0]),
    halves([127, -128], **ASYMMETRIC),
    Case(
        OP, f32[2, 40], const(qi8(0.1)[3, 40].within(-128, -126)), None, **EXACT, id="lowest-weight"
    ),
    Case(OP, f32[2, 20], qi8(0.1)[3, 20], f32[3], **EXACT, id="weights-as-inputs"),
    Case(OP, f32[2, 20], const(qu8(0.1)[3, 20]), None, **EXACT, id="signed-bytes"),
    *(
        Case(
            OP,
            f32[2, 8],
            const(qi8(0.005)[9, 8]),
            None,
            fused_activation_function=name,
            grad=False,
            id=name,
        )
        for name in ("TANH", "SIGN_BIT")
    ),
    *(
        in_scheme(scheme, (2, 256), (260, 256), **ASYMMETRIC)
        for scheme in (INT8X4, HYBRID4, Scheme("float32", "int2", "float32"))
    ),
    Case(OP, f32[1, 256], blockwise(i4[260, 256], 32), oracle="optimized", grad=False, id="packed"),
    shuffled(1, 8, 32),
    shuffled(4, 4, 48, fused_activation_function="RELU"),
    Case(
        OP,
        f32[B, 96],
        blockwise(i4[6, 96], 32),
        const(f32[6]),
        oracle="optimized",
        grad=False,
        id="blocks",
    ),
    Case(
        OP,
        f32[1, 20, 64],
        blockwise(i4[4, 64], 32),
        None,
        keep_num_dims=True,
        fused_activation_function="RELU",
        oracle="optimized",
        grad=False,
        id="blocks",
    ),
    Case(
        OP,
        f32[3, 40],
        blockwise(u8[6, 40], (2, 16), zero_points=np.int32(np.arange(9).reshape(3, 3) + 120)),
        None,
        grad=False,
        id="block-shape",
        **ASYMMETRIC,
    ),
    Case(
        OP,
        qi8(0.1, 5)[B, 32],
        blockwise(i4[6, 32], (1, 8)),
        const(qi32(0.01)[6]),
        out=qi8(0.5, -3),
        id="block-shape",
    ),
    four_bit(f32[B, 64], "int2", 0.0, fused_activation_function="RELU"),
    four_bit(f32[2, 3, 32], "cint2", 1.5, keep_num_dims=True),
    four_bit(
        given(np.r_[NEAR_POWERS, np.nextafter(NEAR_POWERS, np.float32(1e9))]),
        "int2",
        0,
        "-near-powers",
    ),
    four_bit(given([np.arange(-16, 16) / 2, np.zeros(32)], f32), "int2", 1, "-ties"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_any_quantized_layer(draw, scheme):
    rows, depth, outputs = pick(draw, 1, 3, 200), pick(draw, 1, 7, 32, 100), pick(draw, 1, 4, 35)
    options = {"asymmetric_quantize_inputs": pick(draw, False, True), **any_activation(draw)}
    biased = pick(draw, True, True, False)
    verify_run(in_scheme(scheme, (rows, depth), (outputs, depth), draw, biased, **options))


def test_any_layer_from_uint8_to_int16(draw):
    x, w, bias, _ = UINT8.operands(draw, (pick(draw, 1, 9), 20), 0)
    out = qi16(x.scales[0] * w.scales[0] * draw.uniform(0.5, 9))
    verify_run(Case(OP, x[30, 20], w, bias, out=out, **any_activation(draw)))


def test_any_shuffled_layer(draw):
    sizes = pick(draw, 1, 4), pick(draw, 4, 40), pick(draw, 16, 80)
    verify_run(shuffled(*sizes, qi16(draw.uniform(0.1, 9)), **any_activation(draw)))


def test_any_quantized_layer_in_blocks(draw):
    element, block = pick(draw, "int2", "int4", "uint4", "int8", "uint8"), pick(draw, 4, 16, 20)
    grid = (9, -(-48 // block))
    scales = np.float32(draw.uniform(0.1, 1, grid) / 2 ** int(element[-1]))
    w = blockwise(Tensor(element)[9, 48], (1, block), scales, np.int32(draw.integers(0, 2, grid)))
    x, out = any_quantized(draw, span=(2, 8)), any_quantized(draw, span=(10, 90))
    bias = const(quantized("int32", draw.uniform(0.001, 0.01, pick(draw, 1, 9)))[9])
    verify_run(Case(OP, x[50, 48], w, bias, out=out, **any_activation(draw)))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case(OP, f32[2, 5], f32[3, 4], None), "rows of 4"),
        (Case(OP, f32[2, 4], f32[3, 4], f32[2]), "2 elements for 3 outputs"),
        (Case(OP, f32[2, 4], f32[1, 3, 4], None), "must be a matrix"),
        (Case(OP, qi8(1)[2, 4], qi8(1)[3, 4], None, out=qi16(1)), "quantized as int16"),
        (four_bit(f32[1, 32], "int3", 0), "not one of"),
        (four_bit(f32[1, 32], "int2", -1), "act_dilation"),
        (Case(OP, f32[1, 32], const(qi2(1)[1, 32]), None, quant_spec=b"\7"), "FlexBuffers"),
    ],
    ids=str,
)
def test_refuses(case, reason):
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(case.draft).lower()
