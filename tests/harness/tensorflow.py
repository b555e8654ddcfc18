"""Rows that TensorFlow answers. It builds their graphs too, so they are what users would have."""

import contextlib
import functools
import inspect
import os
import tempfile
import zlib

import numpy as np

import bridge
from tests.harness.case import Case, Recording
from tests.harness.tensors import Dynamic, Tensor

# TensorFlow's own kernels define the answer. oneDNN's, on by default on some CPUs, round otherwise.
os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="")

import tensorflow as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.python.framework.op_def_library import apply_op

v1 = tf.compat.v1
v1.logging.set_verbosity(v1.logging.ERROR)

CONFIG = v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True


def raw(op, /, *operands, **attributes):
    """Add an op by its name. An operand that the op takes several of is a list."""
    names = [argument.name for argument in op_def_registry.get(op).input_arg]
    function = getattr(tf.raw_ops, op, functools.partial(_private, op))
    parameters = inspect.signature(function).parameters
    if hasattr(tf.raw_ops, op) and not parameters.keys() >= {*names}:  # Python renames some.
        names = [*parameters][: len(names)]
    return function(**dict(zip(names, operands, strict=True)), **attributes)


def _private(op, /, **keywords):
    """An op that Python has no function for. None stands for an attribute's default."""
    definition = op_def_registry.get(op)
    inferred = {name for x in definition.input_arg for name in (x.number_attr, x.type_attr)}
    optional = {attr.name for attr in definition.attr if attr.HasField("default_value")}
    return apply_op(op, op.lstrip("_"), **dict.fromkeys(optional - inferred) | keywords)


class TfCase(Case):
    """One op such as "tf.AddV2" with its operands and attributes, or a function that builds ops.

    An operand is a description, the values of a constant, or a list of descriptions. The function
    gets tensors for them and returns one or a list. If it makes variables or tables, the model is
    a SavedModel, and otherwise a GraphDef. The other keywords are those of `Case`, and:

    Args:
        oracle: a function that builds the graph that gives the answer, if the op has no CPU kernel
            in this form, as for NCHW. Or "xla", to have TensorFlow compile the op itself.
        results: the positions of the results to compare, if TensorFlow leaves others undefined.
        tf1: tf.cond and tf.while_loop give Switch and Merge, and variables are references.
        grad: False to skip the comparison with TensorFlow's gradient.
        fails: TensorFlow rejects these inputs; `run` and `map` must raise with this pattern.
    """

    kernels = "reference"
    refusal = (bridge.RunFailed, bridge.UnsupportedModel)

    def __init__(
        self,
        op,
        /,
        *operands,
        id="",
        oracle=None,
        results=None,
        tf1=False,
        exact=False,
        loose=None,
        grad=True,
        fails=None,
        run_only=False,
        **attributes,
    ):
        named = isinstance(op, str)
        self.function = functools.partial(raw, op.removeprefix("tf.")) if named else op
        self.operands, self.attributes, self.results, self.tf1 = operands, attributes, results, tf1
        types = ",".join(map(repr, _described(operands)[:2]))
        stem = op.removeprefix("tf.") if named else op.__name__.strip("<>")
        self.name = "-".join(filter(None, [stem, types, id]))
        self.oracle, self.bound = oracle, 0 if exact else loose and loose[0]
        self.grad, self.fails, self.run_only = grad, fails, run_only
        self.seed = zlib.crc32(self.name.encode())

    @property
    def inputs(self):
        return [tensor for tensor in _described(self.operands) if tensor.role == "input"]

    @functools.cached_property
    def draft(self):
        graph, xs, ys = self._build(None)
        if not any(graph.get_collection(key) for key in ("variables", "table_initializer")):
            self._ends = {"inputs": [x.name for x in xs], "outputs": [y.name for y in ys]}
            return graph.as_graph_def().SerializeToString()
        self._ends, self._folder = {}, tempfile.TemporaryDirectory()
        ends = ({f"{stem}{k}": t for k, t in enumerate(ts)} for stem, ts in (("x", xs), ("y", ys)))
        with _session(graph) as session:
            path = f"{self._folder.name}/model"
            v1.saved_model.simple_save(session, path, *ends, v1.tables_initializer())
        return path

    def load(self, model=None):
        return bridge.load(self.draft, **self._ends)

    def record(self):
        inputs = self.samples()
        return Recording(self.draft, inputs, self.answer(inputs))

    def answer(self, calls):
        try:
            graph, xs, ys = self._answering
            with _session(graph) as session:
                feeds = (dict(zip(xs, arrays, strict=True)) for arrays in calls)
                return [[*map(_plain, session.run(ys, feed))] for feed in feeds]
        except tf.errors.OpError as error:
            raise bridge.OracleFailed(error.message) from None

    def gradients(self, arrays, weights):
        """Of the weighted sum of some outputs, by input position.

        Outputs for which TensorFlow has no gradient are taken out of `weights`.
        """
        graph, xs, ys = self._answering
        moved = {k: x for k, x in enumerate(xs) if x.dtype in (tf.float32, tf.float64)}

        def slopes(outputs):
            given = [ys[k] for k in outputs], [*moved.values()], [weights[k] for k in outputs]
            try:
                pairs = zip(moved, tf.gradients(*given), strict=True)
                found = {k: tf.convert_to_tensor(g) for k, g in pairs if g is not None}
                return session.run(found, dict(zip(xs, arrays, strict=True)))
            except (LookupError, NotImplementedError, tf.errors.UnimplementedError):
                return None

        if not (moved and weights):
            return {}
        with _mode(self.tf1), _session(graph) as session:
            if (found := slopes(weights)) is not None or len(weights) == 1:
                return found
            for k in [k for k in weights if slopes([k]) is None]:
                del weights[k]
            return weights and slopes(weights)

    @functools.cached_property
    def _answering(self):
        return self._build(self.oracle)

    def _build(self, oracle):
        rng, xs = np.random.default_rng(self.seed), []

        def tensor(operand):
            if isinstance(operand, list) and _described(operand):
                return [*map(tensor, operand)]
            if not isinstance(operand, Tensor):
                return operand
            if operand.role == "constant":
                return tf.constant(operand.sample(rng))
            shape = [None if isinstance(size, Dynamic) else size for size in operand.shape]
            xs.append(v1.placeholder(operand.dtype, shape, f"x{len(xs)}"))
            return xs[-1]

        with tf.Graph().as_default() as graph, _mode(self.tf1):
            operands = [*map(tensor, self.operands)]

            def own():
                return self.function(*operands, **self.attributes)

            if oracle == "xla":
                ys = tf.function(own, jit_compile=True, autograph=False)()
            else:
                ys = oracle(*operands) if oracle else own()
            ys = tf.nest.flatten(ys)
            ys = ys if self.results is None or callable(oracle) else [ys[k] for k in self.results]
            return graph, xs, [tf.identity(y, f"y{k}") for k, y in enumerate(ys)]


def _described(operands):
    return [x for x in tf.nest.flatten(list(operands)) if isinstance(x, Tensor)]


@contextlib.contextmanager
def _mode(tf1):
    if tf1:
        v1.disable_control_flow_v2()
        v1.disable_resource_variables()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()
        v1.enable_resource_variables()


@contextlib.contextmanager
def _session(graph):
    with graph.as_default(), v1.Session(config=CONFIG) as session:
        session.run([variable.initializer for variable in v1.global_variables()])
        session.run(graph.get_collection("table_initializer"))
        yield session


def _plain(y):
    y = np.asarray(y)
    return y.view(y.dtype[0]) if y.dtype.names else y
