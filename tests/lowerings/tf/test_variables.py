import numpy as np
import pytest

import bridge
from tests.harness import B, bf16, c64, f16, f32, f64, given, i32, i64, u8, verify
from tests.harness.stateful import after, assert_runs_alike, variable
from tests.harness.tensorflow import TfCase, raw, tf, v1


def updates(*xs):
    results = []
    for x in xs:
        v = variable(np.arange(3).astype(x.dtype.as_numpy_dtype))
        results.append(before := v.read_value() + 1)
        added = after(before, lambda v=v, x=x: v1.assign_add(v, x))
        results.append(middle := added + 1)
        results.append(after(middle, lambda v=v, x=x: v1.assign_sub(v, x + x)) + 1)
    return results


def previous(x):
    v = variable(np.float32([1, 2, 3]))
    old = v.read_value() * 2
    return after(after(old, lambda: v1.assign(v, x)), lambda: tf.identity(old))


def queries(x):
    v = variable(np.ones((2, 3), np.float32))
    shapes = [raw("VariableShape", v.handle, out_type=t) for t in (tf.int32, tf.int64)]
    return x + v, v1.is_variable_initialized(v), *shapes


def reference_is_initialized(x):
    v = variable(np.float32(1))
    return x + v, v1.is_variable_initialized(v)


def count(x, limit):
    return x + variable(np.int64(4)).count_up_to(limit)


def embedding(indices, batch_dims=0):
    v = variable(np.arange(24, dtype=np.float32).reshape(2, 4, 3))
    return raw("ResourceGather", v.handle, indices, dtype=v.dtype, batch_dims=batch_dims)


def coordinates(indices):
    return variable(np.arange(24).reshape(2, 4, 3)).gather_nd(indices)


def misfit(x, op, **attributes):
    v = variable(np.float32([1, 2, 3]))
    unknown = v1.placeholder_with_default(x, None)
    return after(raw(op, getattr(v, "handle", v), unknown, **attributes), v.read_value)


CASES = [
    TfCase(updates, f32[3], f16[3], bf16[3], f64[3], c64[3], u8[3], i64[3], grad=False),
    TfCase(updates, f32[3], i32[3], tf1=True, grad=False),
    TfCase(previous, f32[3], grad=False),
    TfCase(previous, f32[3], tf1=True, id="tf1", grad=False),
    TfCase(queries, f32[B, 1, 3]),
    TfCase(reference_is_initialized, f32[2], tf1=True),
    TfCase(count, i64[()], limit=7),
    TfCase(count, i64[()], limit=7, tf1=True, id="tf1"),
    TfCase(count, i64[()], limit=4, fails="limit of 4", id="limit"),
    TfCase(embedding, i32[B, 5].within(0, 1)),
    TfCase(embedding, i64[2, 5].within(0, 3), batch_dims=1),
    TfCase(embedding, given([0, 7]), fails="out of range", id="beyond"),
    TfCase(embedding, given([-1]), fails="out of range", id="negative"),
    TfCase(coordinates, i32[B, 2].within(0, 1)),
    TfCase(misfit, f32[1], op="AssignAddVariableOp", fails="shape", id="add"),
    TfCase(misfit, f32[2], op="AssignVariableOp", validate_shape=True, fails="shape"),
    TfCase(misfit, f32[2], op="Assign", tf1=True, fails="shape", id="tf1"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_a_variable_may_change_its_shape():
    def doubled(x):
        v = tf.Variable([1.0], shape=[None])
        return v.assign(v + x)

    assert_runs_alike(TfCase(doubled, f32[2]))


def test_a_variable_may_get_its_first_value_in_a_call():
    def total(x):
        handle = raw("VarHandleOp", dtype=x.dtype, shape=x.shape, shared_name="total")
        old = tf.cond(
            raw("VarIsInitializedOp", handle),
            lambda: raw("ReadVariableOp", handle, dtype=x.dtype),
            lambda: x,
        )
        return after(raw("AssignVariableOp", handle, old + x), lambda: tf.identity(old))

    model = assert_runs_alike(TfCase(total, f32[2]))
    with pytest.raises(bridge.UnsupportedModel, match="no first value"):
        model.lower()
