import keras
import numpy as np
import pytest

import bridge
from tests.harness import B, f32, given, i32, i64, verify
from tests.harness.stateful import after, assert_runs_alike
from tests.harness.tensorflow import TfCase, raw, tf, v1

LIMITS = [-(2**63), 2**63 - 1]


def static(keys, values, fill="InitializeTableV2"):
    keys, values = tf.constant(keys), tf.constant(values)
    kind = "HashTableV2" if fill.endswith("V2") else "HashTable"
    table = raw(kind, key_dtype=keys.dtype, value_dtype=values.dtype)
    v1.add_to_collection("table_initializer", raw(fill, table, keys, values))
    return table


def lookups(x):
    """Dense keys, a few scattered ones, and many."""
    vocabularies = [[5, -3, 0, 2, 5], [*LIMITS, 4, -7], np.arange(-50, 50) ** 3]
    tables = [static(np.int64(keys), np.int64(keys) % 11) for keys in vocabularies]
    found = [raw("LookupTableFindV2", table, x, np.int64(-1)) for table in tables]
    return *found, raw("LookupTableSizeV2", tables[0])


def old_ops(x, fill):
    table = static([7, 1, 3], [0.5, 1.5, 2.5], fill)
    return raw("LookupTableFind", table, x, 9.0), raw("LookupTableSize", table)


def exported(x, version):
    table = static([3], [4], f"LookupTableImport{version}")
    keys, values = raw(f"LookupTableExport{version}", table, Tkeys=tf.int32, Tvalues=tf.int32)
    return keys + x, values


def never_filled(keys, defaults):
    table = raw(
        "MutableHashTableOfTensorsV2", key_dtype=tf.int64, value_dtype=tf.float32, value_shape=[2]
    )
    everything = raw("LookupTableExportV2", table, Tkeys=tf.int64, Tvalues=tf.float32)
    found = raw("LookupTableFindV2", table, keys, defaults)
    return found, raw("LookupTableSizeV2", table), *everything


def cache(keys, values, stale):
    table = raw(
        "MutableHashTableOfTensorsV2", key_dtype=tf.int64, value_dtype=tf.float32, value_shape=[2]
    )
    before = raw("LookupTableFindV2", table, np.arange(6), [-1.0, -2])
    removed = after(before, lambda: raw("LookupTableRemoveV2", table, stale))
    inserted = after(removed, lambda: raw("LookupTableInsertV2", table, keys, values))
    return before, after(inserted, lambda: raw("LookupTableSizeV2", table))


def growing(keys, values, version):
    table = raw(f"MutableHashTable{version}", key_dtype=tf.int32, value_dtype=tf.int32)
    inserted = raw(f"LookupTableInsert{version}", table, keys, values)
    return after(inserted, lambda: raw(f"LookupTableFind{version}", table, [0, 1, 2, 3], -1))


def filled_in_the_call(x):
    table = raw("HashTableV2", key_dtype=tf.int32, value_dtype=tf.int32)
    filled = raw("LookupTableImportV2", table, [3, 1], [7, 8])
    return after(filled, lambda: raw("LookupTableFindV2", table, x, -1))


def uninitialized(x):
    table = raw("HashTableV2", key_dtype=tf.int32, value_dtype=tf.int32)
    return raw("LookupTableFindV2", table, x, -1)


LOADED = [
    TfCase(lookups, i64[B, 20].within(-9, 9)),
    TfCase(old_ops, i32[9].within(0, 8), fill="InitializeTable"),
    TfCase(exported, i32[1], version="V2"),
    TfCase(exported, i32[1], version="", id="old"),
    TfCase(never_filled, i64[3], f32[3, 2]),
    TfCase(filled_in_the_call, i32[9].within(0, 4)),
    TfCase(uninitialized, i32[2], fails="nothing initializes"),
]
CHANGING = [
    TfCase(cache, i64[4].within(0, 5), f32[4, 2], i64[2].within(0, 5)),
    TfCase(growing, i32[2].within(0, 3), i32[2], version=""),
    TfCase(growing, i32[2, 2].within(0, 3), i32[2, 2], version="V2"),
]
CASES = LOADED + CHANGING


@pytest.mark.parametrize("case", LOADED, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", CHANGING, ids=str)
def test_a_table_that_changes_runs_but_is_not_lowered(case):
    model = assert_runs_alike(case)
    with pytest.raises(bridge.UnsupportedModel, match="size of the table"):
        model.lower()


def test_keys_at_the_ends_of_their_type():
    assert_runs_alike(TfCase(lookups, given(np.int64([*LIMITS, 2**32 + 2, 2**32 - 3]))))


def test_keras_integer_lookup_and_a_restored_table(tmp_path):
    module = tf.Module()
    layer = keras.layers.IntegerLookup(vocabulary=[12, 36, 1138, 42], mask_token=0)
    module.vocabulary = layer.lookup_table
    module.counts = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
    module.counts.insert(np.int64([42, 7]), [0.5, 2.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.int64)], autograph=False)
    def serve(x):
        return {"index": layer(x), "count": module.counts.lookup(x)}

    tf.saved_model.save(module, str(tmp_path), serve)
    x = np.int64([[12, 1138, 42], [0, 7, -1]])
    model = bridge.load(tmp_path)
    assert not model.initial_state
    for name, got in model.run({"x": x}).items():
        np.testing.assert_array_equal(got, serve(x)[name].numpy(), strict=True)
