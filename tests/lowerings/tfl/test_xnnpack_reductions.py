import numpy as np
import pytest

import bridge
from tests.harness import (
    B,
    Dynamic,
    any_quantized,
    any_shape,
    given,
    pick,
    qi8,
    qi16,
    qu8,
    quantized,
    verify,
    verify_run,
)
from tests.lowerings.tfl.default_interpreter import Default, any_activation, graph

BYTES = ["int8", "uint8"]
INFINITIES = given(np.reshape([-np.inf, np.inf, 1] * 2, (1, 1, 2, 3)).tolist())
ROW_SUMS = given(np.pad([[2], [7], [-2], [12]], [(0, 0), (0, 4)]), qi8(1))


def computed(g, values):
    return g.op("tfl.add", values, [0] * len(values))


def pool(size, stride, **options):
    sizes = {"filter_height": size, "filter_width": size, "stride_h": stride, "stride_w": stride}
    return {"padding": "SAME", **sizes, **options}


CASES = [
    Default("tfl.mean", ROW_SUMS, [1], id="rounding-differs"),
    Default("tfl.mean", qi8(0.05, -7)[B, 7, 7, 40], [1, 2], out=qi8(0.004, 3), keep_dims=True),
    Default("tfl.mean", qu8(0.05, 127)[B, Dynamic(6), 99], [-2], out=qu8(0.025, 121)),
    Default("tfl.sum", qi8(1, 3)[B, 4, 50], [1, 1], out=qi8(4, -1)),
    Default("tfl.sum", qi16(0.003)[B, 9, 999], [1], out=qi16(0.007)),
    graph(
        "computed-axes",
        lambda g, x: [
            g.op(op, x, computed(g, [1]), out=qi8(4, 1)) for op in ("tfl.sum", "tfl.mean")
        ],
        qi8(1, 3)[2, 4, 50],
    ),
    graph(
        "empty",
        lambda g, x: [g.op(op, x, [1], out=qi8(4, 9)) for op in ("tfl.sum", "tfl.mean")],
        qi8(1, 3)[2, 0, 3],
    ),
    Default("tfl.reduce_prod", qi8(0.1, 3)[B, 1, 9], [1], out=qi8(0.3), id="one-factor"),
    Default("tfl.reduce_max", INFINITIES, [2]),
    Default("tfl.reduce_min", INFINITIES, [2]),
    Default("tfl.max_pool_2d", INFINITIES, **pool(2, 2)),
    Default("tfl.softmax", qi8(0.1, 3)[B, 10], out=qi8(1 / 256, -128), beta=1.0),
    Default("tfl.softmax", qu8(0.1, 3)[B, 1001], out=qu8(1 / 256), beta=0.7),
    Default("tfl.softmax", qi8(0.01)[3, Dynamic(37)], out=qi16(2**-16, -(2**15)), beta=1.0),
    Default("tfl.softmax", given([[0] * 512], qi8(1)), out=qi8(1 / 256, -128), beta=1.0, id="flat"),
    Default("tfl.log_softmax", qi8(0.03, 3)[B, 40], out=qi8(1 / 16, 127)),
    Default("tfl.resize_bilinear", qi8(0.1, 3)[B, 5, 4, 3], [10, 8], half_pixel_centers=True),
    Default("tfl.resize_bilinear", qu8(0.1, 3)[1, 9, 9, 17], [33, 1], align_corners=True),
    Default(
        "tfl.max_pool_2d",
        qi8(4, -3)[B, 5, 5, 3],
        **pool(2, 1, fused_activation_function="RELU6"),
        id="bound-on-a-tie",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize(
    "body",
    [
        lambda g, x: [g.op("tfl.mean", x, computed(g, [1, 2]), keep_dims=True)],
        lambda g, x: [g.op("tfl.resize_bilinear", x, computed(g, [7, 7]))],
    ],
    ids=["mean", "resize"],
)
def test_refuses_what_it_cannot_match(body):
    with pytest.raises(bridge.UnsupportedModel, match="default interpreter"):
        bridge.load(graph("refused", body, qu8(0.1)[1, 4, 4, 3]).draft, kernels="xnnpack").lower()


@pytest.mark.parametrize("element", [*BYTES, "int16"])
def test_any_mean_and_sum(draw, element):
    shape = any_shape(draw, draw.integers(2, 6), most=9)

    def reduction(g, op, x):
        axes = draw.integers(-len(shape), len(shape), draw.integers(1, 3)).tolist()
        out = any_quantized(draw, element, (5, 200) if op == "tfl.sum" else (0.5, 30))
        return g.op(op, x, axes, out=out, keep_dims=pick(draw, False, True))

    def body(g, x):
        return [reduction(g, op, x) for op in ("tfl.mean", "tfl.sum") * 3]

    verify_run(graph("any", body, any_quantized(draw, element)[shape]))


@pytest.mark.parametrize("element", BYTES)
def test_any_softmax(draw, element):
    lowest, classes = np.iinfo(element).min, pick(draw, 2, 12, 35, 1000)

    def body(g, x):
        return [
            g.op("tfl.softmax", x, out=quantized(element, 1 / 256, lowest), beta=1.0),
            g.op("tfl.softmax", x, out=qi16(2**-16, -(2**15)), beta=draw.uniform(0.1, 3)),
            g.op("tfl.log_softmax", x, out=quantized(element, 1 / 16, lowest + 255)),
        ]

    verify_run(graph("any", body, any_quantized(draw, element)[50_000 // classes, classes]))


@pytest.mark.parametrize("element", BYTES)
def test_any_resize_and_pool(draw, element):
    def body(g, x):
        modes = ({}, {"align_corners": True}, {"half_pixel_centers": True})
        options = pool(*any_shape(draw, 2, 3), fused_activation_function=any_activation(draw))
        return [
            *(g.op("tfl.resize_bilinear", x, list(any_shape(draw, 2, 40)), **m) for m in modes),
            g.op("tfl.max_pool_2d", x, **options),
            g.op("tfl.average_pool_2d", x, **options),
        ]

    verify_run(graph("any", body, any_quantized(draw, element)[(2, *any_shape(draw, 3, 20))]))
