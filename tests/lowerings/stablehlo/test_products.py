import pytest

from tests.harness import B, c64, f32, i8, i32, verify
from tests.harness.stablehlo import specified


def dot(x, y, out, contracting, batching=([], []), **options):
    return specified(
        "stablehlo.dot_general",
        x,
        y,
        out=out,
        lhs_contracting_dimensions=contracting[0],
        rhs_contracting_dimensions=contracting[1],
        lhs_batching_dimensions=batching[0],
        rhs_batching_dimensions=batching[1],
        **options,
    )


def conv(x, kernel, out, layouts="b01f 01io b01f", **options):
    """Each layout names the axes: batch, feature, input, output, and spatial ones by number."""
    letters = {"b": "batch", "f": "feature", "i": "input_feature", "o": "output_feature"}
    for role, layout in zip(["input", "kernel", "output"], layouts.split(), strict=True):
        options[f"{role}_spatial_dimensions"] = [
            layout.index(str(k)) for k in range(len(layout) - 2)
        ]
        options |= {
            f"{role}_{letters[c]}_dimension": k for k, c in enumerate(layout) if c in letters
        }
    groups = {"feature_group_count": 1, "batch_group_count": 1}
    return specified("stablehlo.convolution", x, kernel, out=out, **groups | options)


CASES = [
    dot(f32[B, 4], f32[4, 3], f32[B, 3], ([1], [0]), precision_config=[0, 2]),
    dot(f32[3, 2, 4, 5], f32[5, 4, 6, 2], f32[2, 3, 6], ([2, 3], [1, 0]), ([1], [3])),
    dot(f32[2], f32[3], f32[2, 3], ([], [])),
    dot(i8[3, 40], i8[40], i32[3], ([1], [0])),
    dot(c64[2, 3], c64[3, 2], c64[2, 2], ([1], [0])),
    conv(f32[B, 5, 5, 2], f32[3, 3, 2, 4], f32[B, 3, 3, 4]),
    conv(
        f32[1, 4, 6, 5],
        f32[6, 2, 2, 3],
        f32[2, 6, 1, 3],
        "bf01 oi01 1fb0",
        window_strides=[2, 1],
        padding=[1, 0, -1, 0],
        feature_group_count=2,
    ),
    conv(
        f32[1, 4, 2],
        f32[3, 2, 2],
        f32[1, 6, 2],
        "b0f 0io b0f",
        lhs_dilation=[2],
        rhs_dilation=[2],
        padding=[2, 1],
        window_reversal=[True],
    ),
    conv(f32[4, 3, 3, 2], f32[2, 2, 2, 4], f32[2, 2, 2, 4], batch_group_count=2),
    conv(i8[1, 4, 4, 3], i8[2, 2, 3, 2], i32[1, 3, 3, 2], window_reversal=[False, True]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_specification(case):
    verify(case)
