"""Each graph is built twice: with functional ops, and with TF1's Switch and Merge."""

import numpy as np
import pytest

import bridge
from tests.harness import B, Dynamic, boolean, f32, given, i32, pick, verify
from tests.harness.tensorflow import TfCase, raw, tf, v1


def branch(x, flag):
    return tf.cond(flag, lambda: [x * 2, x + 1], lambda: [x * x, tf.constant([1.0, 2, 3])])


def nested_branches(x, a, b):
    return tf.cond(a, lambda: tf.cond(b, lambda: x + 1, lambda: x * 3) * x, lambda: x + 5)


def one_predicate_twice(x, flag):
    y = tf.cond(flag, lambda: x * 2, lambda: x + 2) + 1
    return tf.cond(flag, lambda: y * x, lambda: y + x)


def counted_loop(x):
    return tf.while_loop(lambda i, y: i < 5, lambda i, y: (i + 1, y * x + 1), (0, x))[1]


def open_loop(x, n):
    return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y + x), (0, x))


def nested_loops(x):
    def outer(i, y):
        return i + 1, tf.while_loop(lambda j, z: j < 2, lambda j, z: (j + 1, z * 0.5 + x), (0, y))[
            1
        ]

    return tf.while_loop(lambda i, y: i < 3, outer, (0, x))[1]


def branch_in_loop(x):
    def body(i, y):
        return i + 1, tf.cond(i < 2, lambda: y * x, lambda: y + x)

    return tf.while_loop(lambda i, y: i < 4, body, (0, x))[1]


def loop_in_branch(x, flag):
    return tf.cond(flag, lambda: counted_loop(x), lambda: x)


def default_flag(x):
    """The branch that is never taken holds an op that has no rule."""
    flag = v1.placeholder_with_default(False, ())
    return tf.cond(flag, lambda: tf.strings.to_number(tf.as_string(x)), lambda: x * 2)


def assertion(x):
    with tf.control_dependencies([tf.debugging.Assert(x < 1, ["x is too large:", x])]):
        return x + 1


def by_index(x, index):
    return tf.switch_case(index, [lambda: x + 1, lambda: x * 2, lambda: x * x])


def stateful(build):
    """The same graph with a write in each region, which picks the stateful ops."""

    def with_effect(x, choice):
        total = v1.get_variable("total", initializer=[1.0, 2, 3])

        def add(step):
            with tf.control_dependencies([v1.assign(total, total + step)]):
                return x + step

        y = build(x, choice, add)
        with tf.control_dependencies([y]):
            return y, total.read_value()

    with_effect.__name__ = f"stateful_{build.__name__}"
    return with_effect


@stateful
def cond(x, flag, add):
    return tf.cond(flag, lambda: add(1.0), lambda: add(x))


@stateful
def case(x, index, add):
    return tf.switch_case(index, [lambda: add(1.0), lambda: add(x)])


def stateful_loop(x):
    total = v1.get_variable("total", initializer=[1.0, 2, 3], use_resource=True)

    def body(i):
        with tf.control_dependencies([total.assign(total.read_value() + x)]):
            return i + 1

    trips = tf.while_loop(lambda i: i < 3, body, [0], parallel_iterations=1)
    with tf.control_dependencies(tf.nest.flatten(trips)):
        return total.read_value()


def truth(x, condition):
    arms = (tf.function(f).get_concrete_function(x) for f in (lambda x: x + 1, lambda x: x * 2))
    then_branch, else_branch = arms
    return raw(
        "If", condition, [x], Tout=[x.dtype], then_branch=then_branch, else_branch=else_branch
    )


def until_empty(x):
    """A condition that is not a scalar holds until it has no elements."""
    specs = tf.TensorSpec([None]), tf.TensorSpec([])
    cond, body = (
        tf.function(f).get_concrete_function(*specs)
        for f in (lambda x, total: x * 0, lambda x, total: (x[1:], total * 2 + x[0]))
    )
    return raw("While", [x, 0.0], cond=cond, body=body)[1]


def doubling_counter(x):
    return tf.while_loop(lambda i, y: i < 20, lambda i, y: (i * 2, y * x), (1, x))[1]


X, FLAG = f32[3], boolean[()]
GRAPHS = [
    (branch, X, FLAG),
    (nested_branches, f32[B, 3], FLAG, FLAG),
    (one_predicate_twice, X, FLAG),
    (counted_loop, f32[B, 3]),
    (nested_loops, X),
    (branch_in_loop, X),
    (loop_in_branch, X, FLAG),
    (assertion, f32[()].within(-2, 0)),
]
CASES = [
    *(TfCase(*graph, tf1=tf1, id="tf1" * tf1) for graph in GRAPHS for tf1 in (False, True)),
    TfCase(open_loop, X, i32[()].within(0, 5), grad=False),
    TfCase(open_loop, X, i32[()].within(0, 5), grad=False, tf1=True, id="tf1"),
    TfCase(default_flag, X, tf1=True, grad=False),
    TfCase(assertion, given(3.0), fails="x is too large", id="fails"),
    TfCase(assertion, given(3.0), fails="x is too large", tf1=True, id="tf1-fails"),
    TfCase(by_index, X, i32[()].within(-1, 4)),
    TfCase(cond, X, FLAG, grad=False),
    TfCase(cond, X, FLAG, grad=False, tf1=True, id="tf1"),
    TfCase(case, X, i32[()].within(0, 1), grad=False),
    TfCase(stateful_loop, X, grad=False),
    TfCase(stateful_loop, X, grad=False, tf1=True, id="tf1"),
    TfCase(truth, X, f32[2], grad=False),
    TfCase(truth, X, i32[()].within(0, 1), grad=False),
    TfCase(until_empty, X, grad=False),
    TfCase(doubling_counter, X),
    TfCase("tf.ToBool", f32[0, 2]),
    TfCase("tf.ToBool", i32[()].within(0, 1)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_a_merge_says_which_side_it_took():
    def merged(x, flag):
        otherwise, then = raw("Switch", x, flag)
        return raw("Merge", [then * 2, otherwise + 1])

    verify(TfCase(merged, X, FLAG, grad=False))


def test_any_counter(draw):
    """From a symbolic size or up to one, in steps that may overshoot."""
    step, offset, fixed = int(pick(draw, -3, -1, 1, 2)), *draw.integers(-3, 4, 2).tolist()
    holds = pick(draw, *([tf.less, tf.less_equal] if step > 0 else [tf.greater, tf.greater_equal]))

    def build(x):
        start, end = (fixed, tf.shape(x)[0] + offset)[:: np.sign(step)]
        body = lambda i, y: (i + step, y * 0.5 + x)  # noqa: E731
        return tf.while_loop(lambda i, _: holds(i, end), body, (start, x))

    verify(TfCase(build, f32[Dynamic(int(draw.integers(1, 6)))], id=f"{step},{offset},{fixed}"))


def test_half_a_branch_is_refused():
    case = TfCase(lambda x, flag: raw("Switch", x, flag)[1] * 2, X, FLAG)
    with pytest.raises(bridge.UnsupportedModel, match="only on some calls"):
        case.load()


@pytest.mark.parametrize("tf1", [False, True])
def test_any_nesting(draw, tf1):
    choices = draw.integers(0, 100, 200).tolist()

    def build(x, flags):
        picks = iter(choices)

        def block(y, depth):
            kind = next(picks) % 4 if depth else 0
            if kind == 0:
                return y * 0.5 + x * float(next(picks) % 3)
            if kind == 1:
                flag = flags[next(picks) % len(flags)]
                return tf.cond(flag, lambda: block(y, depth - 1), lambda: block(x, depth - 1))
            if kind == 2:
                trips = next(picks) % 3
                step = lambda i, z: (i + 1, block(z, depth - 1))  # noqa: E731
                return tf.while_loop(lambda i, _: i < trips, step, (0, y))[1]
            return block(block(y, depth - 1), depth - 1)

        return block(block(x, 3), 2)

    case = TfCase(build, X, [FLAG, FLAG], tf1=tf1, id=str(choices[:4]))
    model, calls = case.load(), case.samples()
    for xs, (want,) in zip(calls, case.answer(calls), strict=True):
        (got,) = model.run(
            {spec.name: x for spec, x in zip(model.inputs, xs, strict=True)}
        ).values()
        np.testing.assert_allclose(got, want, 1e-5, 1e-6)
