import numpy as np
import pytest
from flatbuffers import flexbuffers
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context

import bridge
from lowerings.registry import RULES
from tests.harness import B, Case, Graph, const, f32, given, i32, qi8, verify


def composite(decomposition, *operands, name="test.op", attributes=None, **options):
    options.setdefault("composite_attributes", bytes(flexbuffers.Dumps(attributes or {})))
    return Case(
        "stablehlo.composite",
        *operands,
        decomposition_subgraph_index=decomposition,
        name=name,
        id=decomposition.name,
        **options,
    )


def single(op, *operands, **attributes):
    graph = Graph(op)
    return graph.returns(graph.op(op, *operands, **attributes))


def sum_and_product():
    graph = Graph("sum_and_product")
    x, y = graph.input(f32[B, 3]), graph.input(f32[3])
    return graph.returns(graph.op("tfl.add", x, y), graph.op("tfl.mul", x, y))


def square():
    graph = Graph("square")
    x = graph.input(f32[3])
    return graph.returns(graph.op("stablehlo.multiply", x, x))


LOOKUP = single("tfl.embedding_lookup", i32[2], const(f32[3, 2]), out=f32)
CASES = [
    composite(sum_and_product(), f32[B, 3], const(f32[3]), out=[f32, f32], attributes={"axis": -1}),
    composite(single("tfl.dequantize", qi8(0.1, 3)[4], out=f32), qi8(0.1, 3)[4], out=f32),
    composite(single("tfl.reshape", f32[6], i32[2]), f32[6], [2, 3]),
    composite(
        single(
            "stablehlo.composite",
            f32[3],
            name="test.inner",
            composite_attributes=b"",
            decomposition_subgraph_index=square(),
        ),
        f32[3],
    ),
    composite(square(), f32[3], name="no_namespace"),
    composite(LOOKUP, given([2, 0]), out=f32),
    composite(LOOKUP, given([2, 3]), out=f32, fails="out of range"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


@pytest.mark.parametrize("case", [*CASES[1:4], CASES[5]], ids=str)
def test_only_canonical_text_keeps_the_op(case):
    model = bridge.load(case.draft)
    assert 'stablehlo.composite "test.op"' in model.lower()
    assert "composite" not in model.lower(tune_for="cpu")


@pytest.mark.parametrize("dialect", ["stablehlo", "mhlo"])
def test_the_name_version_and_attributes_survive(dialect):
    text = '"} : () -> ()\n%0 = \\ é'
    attributes = {
        "axis": -1,
        "eps": 0.5,
        "on": True,
        'a "key"': text,
        "name": [1, {"k": 0.1}],
        "none": None,
    }
    case = composite(square(), f32[3], name="odml.some_op", version=3, attributes=attributes)
    lowered = bridge.load(case.draft).lower(dialect)
    assert f'{dialect}.composite "odml.some_op"' in lowered
    if dialect == "mhlo":
        return
    with make_ir_context():
        module = ir.Module.parse(lowered)
        ops = (op for f in module.body for op in f.regions[0].blocks[0])
        (op,) = (op for op in ops if op.operation.name == "stablehlo.composite")
        found = {a.name: a.attr for a in op.attributes["composite_attributes"]}
        assert op.attributes["version"].value == 3
        assert found.pop('a "key"').value == text
        assert {k: str(v) for k, v in found.items()} == {
            "axis": "-1 : i64",
            "eps": "5.000000e-01 : f32",
            "on": "true",
            "name": "[1, {k = 1.000000e-01 : f64}]",
        }


@pytest.mark.parametrize("name", ['a.b"c\n@main', "main", "", "a.\0", "é.ü", "1.2", "a.b-c"])
def test_any_name_gives_text_that_parses(name):
    verify(composite(square(), f32[3], name=name))


def test_damaged_attributes_are_refused():
    case = composite(square(), f32[3], composite_attributes=b"\x09\xff\x07")
    with pytest.raises(bridge.UnsupportedModel, match="not a FlexBuffer map"):
        bridge.load(case.draft).lower()


def custom_call():
    return Case(
        "stablehlo.custom_call", f32[3], call_target_name="scale", backend_config="2.5"
    ).draft


def test_a_custom_call_is_refused_with_its_target_and_the_remedy():
    with pytest.raises(bridge.UnsupportedModel, match=r'rule\("stablehlo.custom_call.scale"\)'):
        bridge.load(custom_call()).lower()


def test_a_custom_call_takes_a_rule_for_its_target(monkeypatch):
    monkeypatch.setitem(RULES, "stablehlo.custom_call.scale", [])

    @bridge.rule("stablehlo.custom_call.scale")
    def scale(x, *, backend_config):
        return x * np.float32(backend_config)

    (y,) = bridge.load(custom_call()).run({"x0": np.float32([1, 2, 4])}).values()
    np.testing.assert_array_equal(y, [2.5, 5, 10])
