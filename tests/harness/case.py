"""One row of a differential test, and what the original runtime answers for it."""

import atexit
import functools
import zlib
from dataclasses import dataclass

import numpy as np

import bridge
from bridge.checker.litert import LiteRT
from tests.harness.flatbuffer import Graph, build
from tests.harness.tensors import Dynamic

CALLS = 3


@functools.cache
def litert():
    child = LiteRT()
    atexit.register(child.close)
    return child


@dataclass(frozen=True)
class Recording:
    model: bytes
    inputs: list
    outputs: list
    """For each of several consecutive calls, a list of arrays."""


class Case:
    """One op with its operands and attributes, or a whole `Graph`.

    Args:
        id: added to the row's name.
        kernels: the kernel set that bridge loads the model with.
        oracle: LiteRT's "reference", "optimized" or "xnnpack" kernels; by default, `kernels`. For
            an op that LiteRT cannot run, a function from input arrays to a list of outputs,
            written from the op's specification.
        exact: floats too must be equal.
        loose: (relative bound, reason), in place of the default for floats.
        grad: False for floats that the op rounds to steps finer than a finite difference.
        fails: LiteRT rejects these inputs; `run` and `map` must raise with this pattern.
        run_only: a shape depends on an input's value, so that lowering must refuse.
    """

    refusal = bridge.RunFailed

    def __init__(
        self,
        op,
        /,
        *operands,
        id="",
        kernels="reference",
        oracle=None,
        exact=False,
        loose=None,
        grad=True,
        fails=None,
        run_only=False,
        **attributes,
    ):
        if isinstance(op, Graph):
            self.graph, self.name = op, id or op.name
        else:
            self.graph = Graph()
            results = self.graph.op(op, *operands, **attributes)
            self.graph.returns(*(results if isinstance(results, list) else [results]))
            types = ",".join(repr(t) for t in self.graph.tensors[: min(len(operands), 2)])
            self.name = "-".join(filter(None, [op.rpartition(".")[2], types, id]))
        self.kernels, self.oracle = kernels, oracle or kernels
        self.bound = 0 if exact else loose and loose[0]
        self.grad, self.fails, self.run_only = grad, fails, run_only
        self.seed = zlib.crc32(self.name.encode())

    def __str__(self):
        return self.name

    @property
    def is_dynamic(self):
        return any(isinstance(size, Dynamic) for tensor in self.inputs for size in tensor.shape)

    @functools.cached_property
    def draft(self):
        """The model, before the oracle has said what shapes its results have."""
        return build(self.graph, seed=self.seed)

    @property
    def inputs(self):
        return [self.graph.tensors[k] for k in self.graph.inputs]

    def load(self, model=None):
        return bridge.load(model or self.draft, kernels=self.kernels)

    def samples(self):
        rng = np.random.default_rng(self.seed + 1)
        return [[tensor.sample(rng) for tensor in self.inputs] for _ in range(CALLS)]

    def answer(self, calls):
        """The oracle's outputs for consecutive calls from a fresh start."""
        if callable(self.oracle):
            return [[np.asarray(y) for y in self.oracle(*xs)] for xs in calls]
        feeds = [dict(zip(self.graph.inputs, xs, strict=True)) for xs in calls]
        return litert().run(self.draft, self.oracle, feeds, self.graph.outputs)

    def record(self):
        inputs = self.samples()
        outputs = self.answer(inputs)
        size = Dynamic if self.is_dynamic or self.run_only else int
        pairs = zip(self.graph.outputs, outputs[0], strict=True)
        shapes = {k: tuple(map(size, y.shape)) for k, y in pairs}
        return Recording(build(self.graph, seed=self.seed, shapes=shapes), inputs, outputs)
