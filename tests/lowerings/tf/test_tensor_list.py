"""Lists and optionals, op by op."""

import numpy as np
import pytest

from tests.harness import B, Dynamic, bf16, boolean, c64, f32, given, i32, i64, verify, verify_run
from tests.harness.tensorflow import TfCase, raw, tf

INDEX = i32[()].within(0, 2)


def reserve(length, shape=-1, dtype=tf.float32):
    return raw("TensorListReserve", shape, length, element_dtype=dtype)


def empty(shape=-1, most=-1):
    return raw("EmptyTensorList", shape, most, element_dtype=tf.float32)


def listed(x, shape=-1):
    return raw("TensorListFromTensor", x, shape)


def get(items, index, shape=-1, dtype=tf.float32):
    return raw("TensorListGetItem", items, index, shape, element_dtype=dtype)


def put(items, index, x, grow=False):
    return raw("TensorListSetItem", items, index, x, resize_if_index_out_of_bounds=grow)


def push(items, x):
    return raw("TensorListPushBack", items, x)


def pop(items, shape=-1):
    return raw("TensorListPopBack", items, shape, element_dtype=tf.float32)


def stack(items, shape=-1, dtype=tf.float32, **attributes):
    return raw("TensorListStack", items, shape, element_dtype=dtype, **attributes)


def gather(items, indices, shape=-1):
    return raw("TensorListGather", items, indices, shape, element_dtype=tf.float32)


def concat(items, shape=-1, leading=()):
    leading = tf.constant(leading, tf.int64)
    return raw("TensorListConcatV2", items, shape, leading, element_dtype=tf.float32)


def split(x, lengths):
    return raw("TensorListSplit", x, -1, tf.constant(lengths, tf.int64))


def items_by_index(x, i):
    items = listed(x)
    sparse = put(reserve(3), i, get(items, i) * 2)
    return (
        stack(put(items, i, x[0] * x[1])),
        stack(sparse),
        get(sparse, 1),
        gather(items, [i, (i + 1) % 3]),
    )


def sizes(x):
    lists = listed(x), reserve(4, [-1, 3]), reserve(tf.shape(x)[0], tf.shape(x))
    shapes = [raw("TensorListElementShape", items, shape_type=tf.int64) for items in lists]
    return shapes, [raw("TensorListLength", items) for items in lists], stack(lists[2])


def other_types(*xs):
    return [stack(put(reserve(2, dtype=x.dtype), 1, x), dtype=x.dtype) for x in xs]


def pushes(x):
    rest, last = pop(push(push(listed(x), x[0] * 2), x[0] * 3))
    return stack(rest), last, stack(push(empty(most=1), last), num_elements=1)


def resizes(x):
    short = raw("TensorListResize", listed(x), 1)
    scattered = raw("TensorListScatterIntoExistingList", short, x, [2, 1, 3])
    longer = raw("TensorListResize", short, 3), put(short, 3, x[1], grow=True), scattered
    return [*map(stack, longer)]


def unset(x):
    blank = reserve(2, [-1, 3])
    return get(blank, 1, [2, -1]) + x, stack(empty([2])), pop(blank, [1, 3])[1]


def scatters(x, indices):
    return [
        stack(raw("TensorListScatter", x, [4, 0, 2], -1)),
        stack(raw("TensorListScatterV2", x, indices, -1, 5)),
        stack(raw("TensorListScatterIntoExistingList", listed(x), x[1:] * 2, [2, 0])),
    ]


def concatenations(x):
    both = raw("TensorListConcatLists", listed(x), listed(x * 2), element_dtype=tf.float32)
    return concat(both), raw("TensorListConcat", listed(x), element_dtype=tf.float32)


def ragged(x):
    items = split(x, [2, 0, 3])
    holed = put(reserve(3), 1, x)
    return concat(items), get(items, 2), gather(items, [0, 0]), concat(holed, leading=[1, 9, 2])


def arithmetic(x):
    one, uneven = put(reserve(3), 1, x[0]), split(x, [1, 2])
    zeros = raw("ZerosLike", listed(x))
    return stack(raw("AddN", [one, zeros, listed(x)])), concat(raw("AddN", [uneven, uneven]))


def branches(x, flag):
    start = reserve(2, [3])
    written = tf.cond(flag, lambda: put(start, 1, x), lambda: start)
    longer = tf.cond(flag, lambda: push(listed([x]), x * 2), lambda: listed([x * 3]))
    return stack(written), stack(push(longer, x)), raw("TensorListLength", longer)


def optionals(x, flag):
    maybe = tf.cond(flag, lambda: raw("OptionalFromValue", [x * 2]), lambda: raw("OptionalNone"))
    return tf.cond(raw("OptionalHasValue", maybe), lambda: value_of(maybe), lambda: x)


def value_of(maybe):
    return raw("OptionalGetValue", maybe, output_types=[tf.float32], output_shapes=[None])[0]


def length_is_data(x, n):
    return stack(put(reserve(n + 1), n, x)) * 2


def shape_is_data(x, i):
    return get(split(x, [2, 0, 3]), i) * 2


def failing(id, function, *operands, fails):
    return TfCase(function, *operands, id=id, fails=fails)


X = f32[3, 2]
CASES = [
    TfCase(items_by_index, f32[3, B], INDEX),
    TfCase(sizes, f32[B, 2]),
    TfCase(other_types, i64[2], boolean[()], bf16[1], c64[2], f32[0, 2], grad=False),
    TfCase(pushes, f32[Dynamic(3), 2]),
    TfCase(resizes, X, grad=False),
    TfCase(unset, f32[2, 3]),
    TfCase(scatters, f32[3, B], given([3, 0, 1])),
    TfCase(scatters, X, given([3, 0, 3]), grad=False, id="repeated"),
    TfCase(concatenations, f32[2, B, 3], grad=False),
    TfCase(ragged, f32[5, 2], grad=False),
    TfCase(arithmetic, X, grad=False),
    TfCase(branches, f32[3], boolean[()], grad=False),
    TfCase(optionals, f32[3], boolean[()], grad=False),
    TfCase(length_is_data, f32[2], INDEX, run_only=True),
    TfCase(shape_is_data, f32[5, 2], INDEX, run_only=True),
    failing("get", lambda x, i: get(listed(x), i), X, given(3), fails="out of range"),
    failing("negative", lambda x, i: get(listed(x), i), X, given(-1), fails="out of range"),
    failing("set", lambda x, i: stack(put(listed(x), i, x[0])), X, given(3), fails="out of range"),
    failing("gather", lambda x, i: gather(listed(x), i), X, given([0, 3]), fails="out of range"),
    failing("unset", lambda x: get(reserve(2), 0) + x, X, fails="not set"),
    failing("holes", lambda x: gather(put(reserve(2), 0, x), [1]), X, fails="not set"),
    failing("full", lambda x: stack(push(empty(most=0), x)), X, fails="is full"),
    failing("empty", lambda x: pop(empty([2]))[1] + x, X, fails="is empty"),
    failing("uneven", lambda x: stack(split(x, [1, 2])), X, fails="do not agree"),
    failing("count", lambda x: stack(listed(x), num_elements=2), X, fails="2 elements"),
    failing("none", lambda x: value_of(raw("OptionalNone")) + x, X, fails="no value"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


def test_any_edits(draw):
    """Under a branch, an edit makes the length a run-time number."""
    edits = draw.integers(0, [4, 3, 4], (5, 3)).tolist()

    def build(x, flags):
        items = listed(x, [2])
        for (kind, where, n), y in zip(edits, tf.unstack(x * 2), strict=True):
            edit = [
                lambda items=items, y=y: push(items, y),
                lambda items=items, y=y: pop(push(items, y))[0],
                lambda items=items, y=y, n=n: put(items, 2 * n, y, grow=True),
                lambda items=items, n=n: raw("TensorListResize", items, n),
            ][kind]
            items = edit() if where == 2 else tf.cond(flags[where], edit, lambda old=items: old)
        return stack(items), raw("TensorListLength", items)

    verify_run(TfCase(build, f32[5, 2], boolean[2], id=str(np.ravel(edits))))
