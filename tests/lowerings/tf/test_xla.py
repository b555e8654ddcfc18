"""The Xla* ops, which only TensorFlow's compiler runs."""

import functools

import numpy as np
import pytest

from tests.harness.drivers import verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf
from tests.harness.tensors import (
    SPECIAL,
    B,
    any_shape,
    bf16,
    boolean,
    f32,
    given,
    i8,
    i32,
    pick,
    u32,
    u64,
)

# isort: split
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2 as protos

Row = functools.partial(TfCase, oracle="xla", grad=False)


def scalars(function, *dtypes):
    specs = [tf.TensorSpec([], dtype) for dtype in dtypes or [tf.float32] * 2]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def products(x, y, a, b):
    plain = protos.DotDimensionNumbers(
        lhs_contracting_dimensions=[2], rhs_contracting_dimensions=[1]
    )
    batched = protos.DotDimensionNumbers(
        lhs_contracting_dimensions=[2],
        rhs_contracting_dimensions=[0],
        lhs_batch_dimensions=[1],
        rhs_batch_dimensions=[1],
    )
    return [
        raw("XlaDot", x, y, dimension_numbers=batched.SerializeToString(), precision_config=""),
        xla.dot_general(a, b, plain, preferred_element_type=tf.int32, use_v2=True),
        raw("XlaEinsum", x, y, equation="abc,cbd->dab"),
    ]


def convolutions(x, kernel, a, b):
    def numbers(batch, feature, spatial):
        return protos.ConvolutionDimensionNumbers(
            input_batch_dimension=batch,
            input_feature_dimension=feature,
            input_spatial_dimensions=spatial,
            kernel_input_feature_dimension=2,
            kernel_output_feature_dimension=3,
            kernel_spatial_dimensions=[0, 1],
            output_batch_dimension=0,
            output_feature_dimension=1,
            output_spatial_dimensions=[3, 2],
        )

    window = [2, 1], [[1, 2], [-1, 0]], [1, 2], [2, 1]
    last, first = numbers(0, 3, [1, 2]), numbers(3, 0, [1, 2])
    return [
        raw(
            "XlaConv",
            x,
            kernel,
            *window,
            2,
            dimension_numbers=last.SerializeToString(),
            precision_config="",
        ),
        xla.conv(
            a, b, *window, first, preferred_element_type=tf.int32, use_v2=True, batch_group_count=2
        ),
    ]


def slices(x, update, starts):
    return [
        xla.dynamic_slice(x, starts, [1, 3]),
        xla.dynamic_update_slice(x, update, starts),
        xla.pad(x, 1.5, [1, -1], [0, 2], [0, 1]),
        xla.pad(update, 0.0, [0, -2], [0, 0], [0, 0]),
        xla.reduce_precision(x, 3, 2),
        *xla.optimization_barrier(x, starts),
        raw("XlaSharding", x, sharding=b"", unspecified_dims=[]),
        raw("XlaSetBound", 3, 4),
    ]


def gathers(x, indices):
    windows = protos.GatherDimensionNumbers(
        offset_dims=[0, 2], collapsed_slice_dims=[1], start_index_map=[2, 1], index_vector_dim=0
    )
    batched = protos.GatherDimensionNumbers(
        offset_dims=[1],
        collapsed_slice_dims=[1],
        start_index_map=[2, 1],
        operand_batching_dims=[0],
        start_indices_batching_dims=[1],
    )
    return [xla.gather(x, indices, windows, [2, 1, 2]), xla.gather(x, indices, batched, [1, 1, 3])]


def scatters(x, indices, updates):
    """Some windows lie partly outside."""
    plain = protos.ScatterDimensionNumbers(
        update_window_dims=[1],
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[1],
        index_vector_dim=1,
    )
    batched = protos.ScatterDimensionNumbers(
        update_window_dims=[1],
        scatter_dims_to_operand_dims=[1],
        index_vector_dim=1,
        input_batching_dims=[0],
        scatter_indices_batching_dims=[0],
    )
    combiners = (lambda a, b: a + b, lambda a, b: b, lambda a, b: a * b + a)
    return [
        xla.scatter(x, indices, updates, scalars(f), n) for f in combiners for n in (plain, batched)
    ]


def reductions(x, n):
    both = scalars(lambda a, i, b, j: (a + b, i * j), *[tf.float32, tf.int32] * 2)
    same = scalars(lambda a, i, b, j: (a + b, i * j), *[tf.float32] * 4)
    return [
        xla.reduce(x, 0.0, [0, 2], scalars(lambda a, b: a + b)),
        xla.reduce(x, 0.0, [1], scalars(lambda a, b: a + b + a * b)),
        *xla.variadic_reduce([x, n], [0.0, 1], [2], both),
        *raw("XlaVariadicReduce", [x, x], [0.0, 1.0], dimensions_to_reduce=[1], reducer=same),
    ]


def windows(x, source):
    add, product = scalars(lambda a, b: a + b), scalars(lambda a, b: a + b + a * b)
    pads = [[0, 0], [1, 1], [0, 1]]
    return [
        xla.reduce_window(x, 0.0, add, [1, 2, 2], [1, 2, 1], [1, 1, 2], [1, 2, 1], pads),
        xla.reduce_window(x, 0.0, product, [1, 3, 2], padding=pads),
        xla.select_and_scatter(
            x, [1, 3, 2], [1, 2, 1], pads, source, 0.0, scalars(lambda a, b: a < b), add
        ),
    ]


def selection_among_equals(x, source):
    """Along one axis: in what order a window's rows and columns are seen is not specified."""
    functions = (lambda a, b: a + b, lambda a, b: a < b, lambda a, b: a >= b)
    add, *selects = (scalars(f, tf.int32, tf.int32) for f in functions)
    pads = [[0, 0], [1, 1]]
    return [xla.select_and_scatter(x, [1, 3], [1, 1], pads, source, 3, f, add) for f in selects]


def sorts(x, keys, values):
    falling = scalars(lambda a, b, c, d: b < a, tf.int32, tf.int32, tf.float32, tf.float32)
    return [
        xla.sort(x),
        *xla.key_value_sort(values, keys),
        *xla.variadic_sort([keys, values], 0, falling, True),
    ]


def random_bits(short, long):
    draws = [
        (1, short, [3, 3], tf.uint32),
        (1, long, [5], tf.uint64),
        (3, long, [7], tf.uint8),
        (2, short, [3, 4, 2], tf.uint32),
        (2, short, [3, 5], tf.uint32),
        (2, short, [], tf.uint32),
        (2, short, [6], tf.uint8),
        (2, short, [3], tf.uint64),
    ]
    return [raw("XlaRngBitGenerator", *draw, dtype=dtype) for *draw, dtype in draws]


def traced(function):
    specs = tf.TensorSpec([], tf.int32), tf.TensorSpec([3], tf.float32)
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def loop(x):
    cond, body = traced(lambda k, x: k < 2), traced(lambda k, x: (k + 1, x * x))
    return raw("XlaWhile", [0, x], cond=cond, body=body)


def branch(x, choice):
    """TensorFlow compiles only the XlaIf that it makes itself, which has one more attribute."""
    then, other = traced(lambda k, x: x * x), traced(lambda k, x: x + x)
    return raw("XlaIf", choice, [1, x], then_branch=then, else_branch=other, Tout=[x.dtype])


def replica(x):
    """TensorFlow crashes on it outside a replicated computation."""
    return x + raw("XlaReplicaId")


def helpers(x, y, words):
    return [
        raw("XlaBroadcastHelper", x, y, [1]),
        raw("XlaBroadcastHelper", y, x, [0]),
        raw("XlaBroadcastHelper", x, 1.0, tf.constant([], tf.int32)),
        *(
            raw(
                "XlaDequantize",
                words,
                min_range=-1.3,
                max_range=6.1,
                mode="MIN_COMBINED",
                transpose_output=turned,
            )
            for turned in (False, True)
        ),
    ]


def blocks(x):
    parts = raw("XlaSplitND", x, N=6, num_splits=[2, 3], paddings=[1, 0])
    return [*parts, raw("XlaConcatND", parts, num_concats=[3, 2], paddings=[0, 1])]


def blocks_of_a_variable(x):
    v = tf.Variable(np.ones((2, 3), np.float32))

    @tf.function(jit_compile=True, autograph=False)
    def change():
        cuts = {"paddings": [0, 1]}
        parts = raw("ReadVariableXlaSplitND", v.handle, T=x.dtype, N=2, num_splits=[1, 2], **cuts)
        changed = [part + x for part in parts]
        raw("AssignVariableXlaConcatND", v.handle, changed, num_concats=[1, 2], **cuts)
        return v.read_value()

    return change()


def factorizations(x, y, z):
    """Squares hide the vectors' signs. For equal shapes, XLA would reuse the first's `lower`."""
    lower, upper = (xla.self_adjoint_eig(a, a is x, 100, 1e-7) for a in (x, y))
    return [a * a for a in (*lower, *upper, *xla.svd(z, 100, 1e-7))]


CASES = [
    Row(products, f32[B, 3, 4], f32[4, 3, 2], i8[2, 3, 4], i8[5, 4]),
    Row(convolutions, f32[B, 6, 5, 4], f32[2, 3, 2, 6], i8[3, 6, 5, 4], i8[2, 3, 3, 2]),
    Row(slices, f32[B, 5], f32[1, 2], i32[2].within(-2, 6)),
    Row(gathers, f32[3, 4, 5], i32[2, 3].within(-1, 5)),
    Row(scatters, f32[4, 5], given([[-1], [2], [1], [4]]), f32[4, 2]),
    Row(reductions, f32[B, 3, 4], i32[B, 3, 4].within(-3, 3)),
    Row(windows, f32[B, 5, 4], f32[B, 3, 4]),
    Row(selection_among_equals, i32[3, 4].within(0, 1), i32[3, 4]),
    Row(sorts, given([*SPECIAL, -np.nan]), i32[5, 3].within(0, 2), f32[5, 3]),
    Row(random_bits, u64[2], given([5, 2**64 - 2, 9], u64)),
    TfCase(replica, i32[2], oracle=tf.identity),
    Row(loop, f32[3]),
    TfCase(branch, f32[3], boolean[()], oracle=lambda x, choice: tf.where(choice, x * x, x + x)),
    Row(helpers, f32[B, 3], f32[3], u32[2, 3].within(0, 2**32 - 1)),
    Row(
        "tf.XlaReducePrecision",
        given([*SPECIAL, 3e-6, 7e4], bf16),
        exponent_bits=5,
        mantissa_bits=3,
    ),
    Row(blocks, f32[3, 6]),
    TfCase(blocks_of_a_variable, f32[2, 2]),
    Row(
        factorizations,
        f32[2, 3, 3],
        f32[2, 2],
        f32[4, 3],
        loose=(1e-4, "TensorFlow uses Jacobi's method"),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_any_window(draw):
    shape = any_shape(draw, 2)
    sizes, strides, gaps, dilations = draw.integers(1, 4, (4, 2)).tolist()
    pads = draw.integers(0, 4, (2, 2)).tolist()
    op, initial = pick(draw, (tf.add, 0.0), (tf.multiply, 1.0), (tf.maximum, -np.inf))

    def window(x):
        combine = scalars(lambda a, b: op(a, b))
        return xla.reduce_window(x, initial, combine, sizes, strides, gaps, dilations, pads)

    verify_run(Row(window, f32[shape]))
