"""The child process in which LiteRT runs, since it aborts on some models and inputs.

Run as a script, so that it imports neither bridge nor JAX. Requests and replies are pickles on
pipes that only its parent holds.
"""

from __future__ import annotations

import os
import pickle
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


def main() -> None:
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while requests.peek(1):
        request = pickle.load(requests)
        try:
            reply: Any = run(*request)
        except (RuntimeError, ValueError) as error:
            reply = " ".join(str(error).split())
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
