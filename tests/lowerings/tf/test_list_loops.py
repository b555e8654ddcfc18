"""Loops over lists, as recurrent layers, `tf.map_fn` and decoders build them."""

import jax
import numpy as np
import pytest

import bridge
from lowerings import rolled
from tests.harness import B, Dynamic, assert_matches, f32, given, i32, verify
from tests.harness.tensorflow import TfCase, raw, tf
from tests.lowerings.tf.test_tensor_list import empty, get, pop, push, put, reserve, stack

T = Dynamic(4)


def mapped(x):
    return tf.map_fn(lambda row: row * row + 1, x)


def maybe_no_trips(x):
    return tf.scan(lambda total, row: total * row, x), mapped(x[1:])


def scanned_backwards(x):
    return tf.scan(lambda total, row: total * 0.5 + row, x, tf.zeros_like(x[0]), reverse=True)


def nested_maps(x):
    return tf.map_fn(lambda rows: tf.map_fn(tf.tanh, rows) * rows, x)


def masked_rnn(x, lengths):
    """As `dynamic_rnn` with `sequence_length`: it stops after the longest sequence."""
    x = tf.transpose(x, [1, 0, 2])
    steps = tf.shape(x)[0]
    inputs, outputs = tf.TensorArray(x.dtype, steps).unstack(x), tf.TensorArray(x.dtype, steps)
    bound = tf.minimum(steps, tf.maximum(1, tf.reduce_max(lengths)))

    def body(t, state, outputs):
        new, is_over = tf.tanh(inputs.read(t) + state), (t >= lengths)[:, None]
        return t + 1, tf.where(is_over, state, new), outputs.write(t, tf.where(is_over, 0.0, new))

    start = 0, tf.zeros_like(x[0]), outputs
    _, state, outputs = tf.while_loop(
        lambda t, *_: t < bound, body, start, maximum_iterations=steps
    )
    return state, outputs.stack()


def collected(x, count, add, start, until=lambda i: True):
    def cond(i, _):
        return tf.logical_and(i < count, until(i))

    def body(i, items):
        return i + 1, add(items, i, x * tf.cast(i, x.dtype))

    return tf.while_loop(cond, body, (0, start))[1]


def growing(**options):
    return tf.TensorArray(tf.float32, 0, dynamic_size=True, **options)


def written(items, i, y):
    return items.write(i, y)


def grows_by_index(x):
    return collected(x, tf.shape(x)[0], written, growing()).stack() * 2


def grows_by_pushing(x):
    return stack(collected(x, 200, lambda items, i, y: push(items, y), empty())) * 2


def grows_at_most(x, n):
    return collected(x, 200, written, growing(), lambda i: i < n).stack()


def grows_sometimes(x):
    def add(items, i, y):
        return tf.cond(y[0] < 9, lambda: push(items, y), lambda: items)

    return stack(collected(x, 200, add, empty()))


def grows_by_resizing(x):
    """As older versions of TensorFlow write to an array of dynamic size."""

    def add(items, i, y):
        is_short = i >= raw("TensorListLength", items)
        longer = tf.cond(is_short, lambda: raw("TensorListResize", items, i + 1), lambda: items)
        return put(longer, i, y)

    return stack(collected(x, 200, add, empty()))


def grows_without_bound(x, n):
    return collected(x, n, written, growing()).stack() * 2


def shapes_differ(x):
    def add(items, i, y):
        return items.write(i, tf.tile(y, [i]))

    return collected(x, 3, add, growing(infer_shape=False)).concat()


def shapes_are_data(x):
    def add(items, i, y):
        return items.write(i, tf.tile(y, [tf.cast(y[0], tf.int32)]))

    return collected(x, 2, add, growing(infer_shape=False)).concat() * 2


def as_a_stack(x):
    """Within a trip it is longer than between trips."""

    def add(items, i, y):
        items, top = pop(push(push(items, y), y + 1))
        return put(items, 0, top)

    return stack(collected(x, 150, add, empty())) * 2


def reads_what_it_wrote(x):
    """The first read comes before anything has shown the shape."""

    def add(items, i, y):
        return put(items, i, tf.cond(i > 0, lambda: get(items, i - 1) * y, lambda: x))

    return stack(collected(x, 3, add, reserve(3)))


def all_constant(x):
    """A loop that cannot be traced, and that depends on no input."""

    def add(items, i, y):
        return items.write(i, y[: i % 2])

    return x + collected(tf.ones(1), 130, add, growing(infer_shape=False)).read(3)


def never_written(x, n):
    return stack(collected(x, n, put, reserve(2)))


def overruns(x, n):
    return collected(x, n, written, tf.TensorArray(x.dtype, 2)).stack()


def until_a_break(x):
    @tf.function
    def decode(x):
        for _ in tf.range(9):
            x = x * x + 1
            if x[0] > 9:
                break
        return x

    return decode(x)


SEQUENCE, X = f32[T, B, 3], f32[3]
BOTH_WAYS = [
    (mapped, SEQUENCE),
    (maybe_no_trips, f32[T, 2]),
    (masked_rnn, f32[B, T, 3], i32[B].within(0, 3)),
    (grows_by_index, f32[T]),
]
CASES = [
    *(TfCase(*graph, tf1=tf1, id="tf1" * tf1) for graph in BOTH_WAYS for tf1 in (False, True)),
    TfCase(scanned_backwards, SEQUENCE),
    TfCase(nested_maps, f32[2, B, 3]),
    TfCase(grows_by_pushing, X),
    TfCase(grows_at_most, X, i32[()].within(1, 5)),
    TfCase(grows_sometimes, X, grad=False),
    TfCase(grows_by_resizing, X, grad=False),
    TfCase(as_a_stack, X, grad=False),
    TfCase(reads_what_it_wrote, X),
    TfCase(shapes_differ, X, tf1=True),
    TfCase(until_a_break, f32[2].within(0, 1)),
    TfCase(grows_without_bound, X, i32[()].within(1, 3), run_only=True),
    TfCase(shapes_are_data, given([2.0, 0, 3]), run_only=True, tf1=True),
    TfCase(all_constant, X, run_only=True, tf1=True),
    TfCase(never_written, X, given(0), fails="not set"),
    TfCase(overruns, X, given(3), fails="out of range"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_counting_the_trips_runs_nothing(monkeypatch):
    monkeypatch.delattr(rolled, "counted_trips")
    model = TfCase(mapped, f32[1000, 2]).load()
    assert "length=1000" in str(jax.make_jaxpr(model)(np.zeros((1000, 2), np.float32)))


def test_a_write_does_not_copy_the_list():
    model = TfCase(mapped, f32[1000, 7]).load()
    text = jax.jit(model).lower(np.zeros((1000, 7), np.float32)).compile().as_text()
    loop = text.partition("\nENTRY")[0].splitlines()
    assert any("dynamic-update-slice(" in line for line in loop)
    assert not [line for line in loop if " copy(" in line and "f32[1000,7]" in line]


def test_flex_ops_in_a_tflite_file(rng):
    @tf.function(input_signature=[tf.TensorSpec([None, None, 3]), tf.TensorSpec([None], tf.int32)])
    def function(x, lengths):
        return mapped(masked_rnn(x, lengths)[1])

    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()])
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        tf.lite.OpsSet.SELECT_TF_OPS,
    ]
    converter._experimental_lower_tensor_list_ops = False
    data = converter.convert()
    assert b"FlexTensorListReserve" in data
    model, inputs = bridge.load(data), {"x": f32[2, 4, 3].sample(rng), "lengths": np.int32([3, 1])}
    (got,) = model.run(inputs).values()
    assert_matches(got, function(**inputs).numpy(), None, "run")
    assert "stablehlo.while" in model.lower()
