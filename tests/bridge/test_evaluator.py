import numpy as np
import pytest

import bridge
from tests.harness import Graph, assert_matches, build, f32, i32, i64, resource, string


def refusal(content, **options):
    with pytest.raises(bridge.UnsupportedModel) as caught:
        bridge.load(content, **options).lower()
    return str(caught.value)


def test_all_missing_ops_are_reported_with_their_places():
    g = Graph()
    x = g.op("tfl.custom.FastNms", f32[3], named="first")
    x = g.op("tfl.custom.Other", g.op("tfl.custom.FastNms", x), named="third")
    message = refusal(build(g.returns(x)))
    assert "has 2 problems" in message
    assert 'node 0 "first" (and nodes 1)' in message
    assert 'node 2 "third"' in message
    assert '@bridge.rule("tfl.custom.FastNms")' in message


def test_names_cannot_drive_a_terminal():
    g = Graph()
    message = refusal(build(g.returns(g.op("tfl.custom.\x1b[2J", f32[3], named="a\x1b]0;\nb"))))
    assert "\x1b" not in message
    assert r'"a\x1b]0;\nb"' in message


def test_an_unknown_attribute_is_an_error(own_rules):
    bridge.rule("tfl.custom.Plain")(lambda x: x)
    g = Graph()
    content = build(g.returns(g.op("tfl.custom.Plain", f32[3], gain=2)))
    assert "unknown attribute 'custom_option'" in refusal(content)


def test_an_unknown_enum_value_is_an_error():
    g = Graph()
    content = build(g.returns(g.op("tfl.add", f32[3], f32[3], fused_activation_function=77)))
    assert "fused_activation_function is '77'" in refusal(content)


def test_operands_that_do_not_fit():
    g = Graph()
    message = refusal(build(g.returns(g.op("tfl.add", f32[3], f32[4], named="sum"))))
    assert 'node 0 "sum": %2 = tfl.add(%0: f32[3], %1: f32[4])' in message


def test_a_users_rule(own_rules):
    @bridge.rule("tfl.custom.Twice")
    def twice(x):
        return 2 * x

    g = Graph()
    model = bridge.load(build(g.returns(g.op("tfl.custom.Twice", f32[2], named="y"))))
    assert_matches(model.run({"x0": [1.0, 2.0]})["y"], np.float32([2, 4]))


def test_strings_are_refused_with_the_tensor_at_which_to_cut():
    def table(graph):
        return graph.op("tfl.hashtable", out=resource, table_id=1)

    init, g = Graph("init"), Graph()
    keys = init.tensor(string[2], "keys")
    init.op("tfl.hashtable_import", table(init), keys, np.int64([0, 1]), out=[])
    g.op("tfl.call_once", out=[], init_subgraph_index=init)
    words = g.input(string[2], "words")
    ids = g.op("tfl.hashtable_find", table(g), words, np.int64(0), out=i64[2], named="ids")
    content = build(g.returns(g.op("tfl.cast", ids, out=i32[2], named="y")))
    message = refusal(content)
    assert 'it uses "words"' in message
    assert 'inputs=["ids"]' in message
    assert bridge.load(content, inputs=["ids"]).run({"ids": [4, 5]})["y"].tolist() == [4, 5]
