import numpy as np
import pytest

from tests.harness import B, bf16, c64, const, f16, f32, i8, u64, verify
from tests.harness.tensorflow import TfCase, raw

VECTORS = f32[3], f32[3], const(f32[3]), const(f32[3].within(0.1, 2))
EMPTY = const(np.zeros(0, np.float32))
LRN = {"depth_radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75}


def biases(x, bias):
    first = {"data_format": "NCHW"}
    return [
        [raw("BiasAdd", x, bias), raw("BiasAdd", x, bias, **first), raw("BiasAddV1", x, bias)],
        [raw("BiasAddGrad", x), raw("BiasAddGrad", x, **first)],
    ]


def with_gradient(version):
    def function(x, dy, scale, offset, mean, variance, **attributes):
        y, *rest = raw(f"FusedBatchNorm{version}", x, scale, offset, mean, variance, **attributes)
        saved = rest[2:] if attributes["is_training"] else [mean, variance, *rest[4:]]
        return y, raw(f"FusedBatchNormGrad{version}", dy, x, scale, *saved, **attributes)

    function.__name__ = f"FusedBatchNormGrad{version}"
    return function


def global_normalization(*operands):
    """Graphs from version 9 on may not hold the op."""
    from tensorflow.python.framework.test_util import set_producer_version

    set_producer_version(operands[0].graph, 8)
    op = "BatchNormWithGlobalNormalization"
    return [
        raw(op, *operands, variance_epsilon=0.01, scale_after_normalization=scaled)
        for scaled in (False, True)
    ]


def local_response(x, dy):
    y = raw("LRN", x, **LRN)
    return y, raw("LRN", x), raw("LRNGrad", dy, x, y, **LRN)


CASES = [
    TfCase(biases, f32[B, 3, 2, 3], f32[3]),
    TfCase(
        lambda *xs: [biases(x, bias) for x, bias in zip(xs[::2], xs[1::2], strict=True)],
        *(t[shape] for t in (f16, c64, i8, u64) for shape in ((2, 3, 3), 3)),
    ),
    TfCase(
        "tf.FusedBatchNormV3", f32[B, 2, 2, 3], *VECTORS, is_training=False, results=[0, 1, 2, 5]
    ),
    TfCase(
        "tf.FusedBatchNormV3",
        f32[B, 3, 2, 2, 2],
        *VECTORS,
        data_format="NCDHW",
        epsilon=0.1,
        exponential_avg_factor=0.25,
    ),
    TfCase("tf.FusedBatchNorm", f32[1, 1, 1, 3], f32[3], f32[3], EMPTY, EMPTY, id="one-sample"),
    TfCase("tf.FusedBatchNorm", f32[0, 1, 1, 3], *VECTORS, results=[0, 1, 2], grad=False),
    TfCase("tf.FusedBatchNormV2", bf16[2, 3, 2, 2], *VECTORS, data_format="NCHW"),
    TfCase(
        with_gradient(""),
        f32[B, 2, 2, 3],
        f32[B, 2, 2, 3],
        *VECTORS,
        is_training=False,
        results=[0, 1, 2, 3],
    ),
    TfCase(with_gradient("V2"), f16[2, 2, 2, 3], f16[2, 2, 2, 3], *VECTORS, is_training=True),
    TfCase(
        with_gradient("V3"),
        *[f32[B, 3, 2, 2]] * 2,
        *VECTORS,
        is_training=True,
        data_format="NCHW",
        results=[0, 1, 2, 3],
    ),
    TfCase(global_normalization, f32[B, 2, 2, 3], f32[3], f32[3].within(0.1, 2), f32[3], f32[3]),
    TfCase(local_response, f32[B, 1, 2, 7], f32[B, 1, 2, 7]),
    TfCase("tf.LRN", f16[1, 1, 2, 4], depth_radius=0),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)
