"""What the tests of ops that move elements share."""

from tests.harness import Case, Graph, i32, qi8, qi16, qu8

QUANTIZED = [qi8(0.05, -7), qu8(0.1, 131), qi16(0.001)]


def several(id, op, variants, **options):
    """One row for many uses of an op. Each is its operands, then maybe a dict of attributes."""
    graph, results = Graph(), []
    for variant in variants:
        *operands, attributes = variant if isinstance(variant[-1], dict) else (*variant, {})
        made = graph.op(op, *operands, **attributes)
        results += made if isinstance(made, list) else [made]
    name = f"{op.removeprefix('tfl.')}-{id}"
    return Case(graph.returns(*results), id=name, **{"exact": True, **options})


def traced(function, *inputs, **options):
    """A row from `function(graph, *handles)`, which returns the results, named after it."""
    graph = Graph()
    graph.returns(*function(graph, *map(graph.input, inputs)))
    return Case(graph, **{"id": function.__name__.replace("_", "-"), **options})


def size(graph, x, axis):
    """`tf.shape(x)[axis]`, as the converter writes it."""
    shape = graph.op("tfl.shape", x, out=i32, out_type="INT32")
    return graph.op("tfl.strided_slice", shape, [axis], [axis + 1], [1], shrink_axis_mask=1)


def vector(graph, *scalars):
    return graph.op("tfl.pack", *scalars, out=i32, values_count=len(scalars))
