"""What the child process does with TensorFlow. It imports neither bridge nor JAX."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorflow.python.framework import op_def_registry

v1 = tf.compat.v1
_ONLY_READ = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2", "RestoreV2")


def version() -> list[str]:
    return [tf.__version__]


def with_outside_effects(ops: list[str]) -> list[str]:
    """An op that TensorFlow does not know counts too."""
    known = {op: op_def_registry.get(op) for op in ops if op not in _ONLY_READ}
    return [
        op for op, found in known.items() if not found or found.is_stateful or not found.output_arg
    ]


def run(
    origin: str | bytes,
    tags: tuple[str, ...] | None,
    added: list[bytes],
    setup: list[str],
    calls: list[dict[str, np.ndarray]],
    fetch: list[str],
) -> list[list[np.ndarray]]:
    """Consecutive calls in a fresh session. Unlike TF2's loader, that takes every SavedModel."""
    with tf.Graph().as_default() as graph, _session() as session:
        if tags is None:
            tf.import_graph_def(_graph_def(origin), name="")
            session.run(setup)
        else:
            v1.saved_model.load(session, tags, origin)
        for node in map(v1.NodeDef.FromString, added):
            inputs = [graph.get_tensor_by_name(_tensor(name)) for name in node.input]
            graph.create_op(node.op, inputs, name=f"{node.name}/", attrs=dict(node.attr))
        fetch = [*map(_tensor, fetch)]
        feeds = ({_tensor(name): x for name, x in call.items()} for call in calls)
        return [[*map(_plain, session.run(fetch, feed))] for feed in feeds]


def run_op(definition: bytes, operands: list[np.ndarray]) -> list[np.ndarray]:
    node = v1.NodeDef.FromString(definition)
    attrs = {name: value for name, value in node.attr.items() if not name.startswith("_")}
    with tf.Graph().as_default() as graph, _session() as session:
        inputs = [v1.placeholder(x.dtype, x.shape) for x in operands]
        op = graph.create_op(node.op, inputs, attrs=attrs)
        return [*map(_plain, session.run(op.outputs, dict(zip(inputs, operands, strict=True))))]


def _session() -> Any:
    return v1.Session(config=v1.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True))


def _graph_def(origin: str | bytes) -> Any:
    data = origin if isinstance(origin, bytes) else Path(origin).read_bytes()
    try:
        return v1.GraphDef.FromString(data)
    except DecodeError:
        return text_format.Parse(data.decode("utf-8-sig"), v1.GraphDef())


def _tensor(name: str) -> str:
    return name if name.rpartition(":")[2].isdecimal() and ":" in name else f"{name}:0"


def _plain(y: Any) -> np.ndarray:
    """A quantized type comes as a record with one field."""
    y = np.asarray(y)
    return y.view(y.dtype[0]) if y.dtype.names else y
