"""What the child process does with LiteRT. It imports neither bridge nor JAX."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import flatbuffers
import ml_dtypes  # noqa: F401  (registers bfloat16 with NumPy)
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def run(
    source: str | bytes,
    resolver: str,
    subgraph: int,
    calls: list[dict[int, np.ndarray]],
    fetch: list[int],
    keep_all: bool,
    cut: tuple[list[int], ...] | None,
) -> list[list[np.ndarray | None]]:
    """Consecutive calls on a fresh interpreter. Tensors go by their index in the subgraph."""
    if cut:
        source = _rewritten(source, subgraph, *cut)
    interpreter = Interpreter(
        **{"model_content" if isinstance(source, bytes) else "model_path": source},
        experimental_op_resolver_type=OpResolverType[resolver],
        experimental_preserve_all_tensors=keep_all,
    )
    # The public class reaches other subgraphs only by signature, which hides inner tensors.
    inner = interpreter._interpreter
    results, shapes = [], None
    for feeds in calls:
        if shapes != (shapes := [x.shape for x in feeds.values()]):
            for index, x in feeds.items():
                if tuple(inner.TensorSize(index, subgraph)) != x.shape:
                    inner.ResizeInputTensor(index, np.array(x.shape, np.int32), False, subgraph)
            inner.AllocateTensors(subgraph)
        for index, x in feeds.items():
            inner.SetTensor(index, x, subgraph)
        inner.Invoke(subgraph)
        results.append([_tensor(inner, index, subgraph, keep_all) for index in fetch])
    return results


def _rewritten(
    source: str | bytes, subgraph: int, inputs: list[int], outputs: list[int], kept: list[int]
) -> bytes:
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = model.subgraphs[subgraph]
    graph.inputs, graph.outputs, model.signatureDefs, model.metadata = inputs, outputs, None, None
    graph.operators = [graph.operators[k] for k in kept]
    for k in inputs:
        graph.tensors[k].buffer = 0
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _tensor(inner: Any, index: int, subgraph: int, optional: bool) -> np.ndarray | None:
    shape = inner.TensorSize(index, subgraph)
    if 0 in shape:
        return np.zeros(shape, inner.TensorType(index, subgraph))
    try:
        return np.asarray(inner.GetTensor(index, subgraph))
    except ValueError:
        if optional:
            return None
        raise
