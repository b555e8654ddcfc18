import pytest

from tests.harness import (
    SPECIAL,
    B,
    Case,
    any_quantized,
    any_shape,
    const,
    every_code,
    f32,
    given,
    pick,
    qi8,
    qi16,
    qu8,
    verify,
    verify_run,
)
from tests.lowerings.tfl.unary_rows import any_near, assert_refused, each, together

RELUS = "relu relu6 relu_0_to_1 relu_n1_to_1"


def quantized_ops(id, x, out, alpha):
    """Every op on one operand that takes this type."""
    ops = ["relu", "relu6"] if x.element == "int16" else [*RELUS.split(), "hard_swish"]
    leaky = ("leaky_relu", [x], {"out": out, "alpha": alpha})
    return together(f"{x.element}-{id}", *((op, [x], {"out": out}) for op in ops), leaky)


CASES = [
    each("float", f"{RELUS} hard_swish", f32[B, 50].within(-8, 8)),
    each("special", f"{RELUS} hard_swish", given(SPECIAL * 3)),
    each("scalar", f"{RELUS} hard_swish", f32[()]),
    each("empty", f"{RELUS} hard_swish", f32[0, 3]),
    together(
        "leaky",
        *(("leaky_relu", [f32[B, 9]], {"alpha": alpha}) for alpha in (0.2, 0, -0.5, 3)),
        ("leaky_relu", [f32[9]], {"no_options": True}),
    ),
    Case("tfl.leaky_relu", given(SPECIAL), alpha=0.1, exact=True),
    Case("tfl.prelu", given(SPECIAL), given(SPECIAL[::-1]), exact=True),
    Case("tfl.prelu", f32[B, 4, 4, 3], const(f32[1, 1, 3])),
    Case("tfl.prelu", f32[2, 3, 2, 4, 3], f32[3, 1, 4, 1]),
    Case("tfl.prelu", f32[5], const(f32[()])),
    Case("tfl.prelu", qi8(0.1, 5)[B, 9, 8], const(qi8(0.01, -3)[8]), out=qi8(0.07, -30)),
    Case("tfl.prelu", qu8(0.1, 99)[4, 9], qu8(0.01, 120)[4, 9], out=qu8(0.12, 30)),
    Case("tfl.prelu", qi16(0.1)[4, 9, 8], const(qi8(0.01)[9, 1]), out=qi16(0.07)),
    *(
        case
        for x, out in [
            (qi8(0.06, 5), qi8(0.035, -70)),
            (qu8(0.06, 120), qu8(0.11, 40)),
            (qi16(3e-4), qi16(2.3e-4)),
        ]
        for case in (
            quantized_ops("same-type", every_code(x), x, 0.2),
            quantized_ops("rescaled", every_code(x), out, -0.3),
        )
    ),
    quantized_ops("constant", const(qi8(0.1, 3)[9]), qi8(0.2), 2),
    quantized_ops("constant", const(qi16(0.1)[9]), qi16(0.2), 2),
    *(each(f"bound-overflows-{zero}", RELUS, every_code(qi8(1e-10, zero))) for zero in (-3, 0, 3)),
    Case("tfl.hard_swish", every_code(qi8(1e-7, 3)), out=qi8(1e-7), id="tiny-input"),
    Case("tfl.hard_swish", every_code(qi8(1e-3, 3)), out=qi8(1), id="coarse-output"),
    Case("tfl.hard_swish", every_code(qu8(9, 0)), out=qu8(0.071, 255), id="fine-output"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_rectifier(draw, element):
    x = any_quantized(draw, element)
    alpha = pick(draw, 0.1, 0.25, draw.uniform(-2, 2))
    verify_run(quantized_ops("any", every_code(x), any_near(draw, x), alpha))


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_any_quantized_prelu(draw, element):
    x, shape = any_quantized(draw, element), (*any_shape(draw), 40)
    alpha = any_quantized(draw, element.replace("16", "8"), (0.1, 4))
    alpha = alpha[[pick(draw, 1, size) for size in shape[draw.integers(len(shape)) :]]]
    verify_run(Case("tfl.prelu", x[shape], pick(draw, alpha, const(alpha)), out=any_near(draw, x)))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("tfl.prelu", f32[3], f32[2, 3]), "would enlarge"),
        (Case("tfl.hard_swish", qi8(1)[3], out=qi8(0.001)), "128 times"),
    ],
    ids=str,
)
def test_refuses_what_litert_refuses(case, reason):
    assert_refused(case, reason)
