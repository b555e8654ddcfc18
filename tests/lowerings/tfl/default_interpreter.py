"""Rows that LiteRT's default interpreter answers."""

import functools

from tests.harness import Case, Dynamic, Graph, build, pick
from tests.harness.case import litert


class Default(Case):
    """A row for kernels="xnnpack" whose file declares every shape, as the delegate needs."""

    def __init__(self, op, /, *operands, **keywords):
        super().__init__(op, *operands, kernels="xnnpack", **keywords)

    @functools.cached_property
    def draft(self):
        graph, size = self.graph, Dynamic if self.is_dynamic else int
        unknown = [k for k, tensor in enumerate(graph.tensors) if tensor.shape is None]
        feed = dict(zip(graph.inputs, self.samples()[0], strict=True))
        bare = build(graph, seed=self.seed)
        [results] = litert().run(bare, "optimized", [feed], unknown, keep_all=True)
        for k, result in zip(unknown, results, strict=True):
            graph.tensors[k] = graph.tensors[k][tuple(map(size, result.shape))]
        return build(graph, seed=self.seed)


def graph(id, body, *inputs, **keywords):
    """A row for `body(graph, *input handles)`, which gives a list of results."""
    g = Graph()
    return Default(g.returns(*body(g, *map(g.input, inputs))), id=id, **keywords)


def any_activation(draw):
    return pick(draw, "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
