"""A TF2 SavedModel's Python objects: which variables are trainable, and its plain functions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from bridge.readers.tensorflow.checkpoint import Checkpoint
from bridge.readers.tensorflow.convert import resource_of
from bridge.readers.tensorflow.dataflow import Op, extract, origin
from bridge.readers.tensorflow.protos import message
from bridge.readers.tensorflow.scopes import Scope
from bridge.readers.tensorflow.source import Ends


def handles(meta: Any, scope: Scope, checkpoint: Checkpoint) -> dict[int, Op]:
    """The op that holds each variable, by its object's number. The checkpoint's keys link them."""
    if not any(node.HasField("variable") for node in meta.object_graph_def.nodes):
        return {}
    by_key = {}
    for op in extract([], [], [scope.find(meta.saver_def.restore_op_name).op]).ops():
        if op.kind == "AssignVariableOp" and len(op.inputs) == 2:
            handle, (source, position) = origin(op.inputs[0]).op, origin(op.inputs[1])
            if source.kind == "RestoreV2" and len(source.inputs) == 3:
                keys = origin(source.inputs[1]).op.attrs["value"].tensor.string_val
                by_key.update(dict.fromkeys(keys[position : position + 1], handle))
    objects = enumerate(checkpoint.keys_of_objects())
    return {k: by_key[key] for k, keys in objects for key in keys if key in by_key}


def trainable(meta: Any, scope: Scope, checkpoint: Checkpoint) -> set[str]:
    nodes = meta.object_graph_def.nodes
    found = handles(meta, scope, checkpoint).items()
    ops = [op for k, op in found if k < len(nodes) and nodes[k].variable.trainable]
    for raw in meta.collection_def["trainable_variables"].bytes_list.value:
        name = message("VariableDef").FromString(raw).variable_name.partition(":")[0]
        ops += [scope.ops[name]] if name in scope.ops else []
    return {resource_of(op).name for op in ops}


def calls(meta: Any, scope: Scope, checkpoint: Checkpoint) -> tuple[dict[str, Ends], list[Any]]:
    """Signatures for the root object's functions, and the `NodeDef`s that they need."""
    graph, variables = meta.object_graph_def, handles(meta, scope, checkpoint)
    signatures, added = {}, []
    for key, name in _functions(graph):
        saved, signature = graph.concrete_functions[name], scope.library.function(name).signature
        bound = [
            variables[k].name if k in variables else graph.nodes[k].constant.operation
            for k in saved.bound_inputs
        ]
        specs = [spec for _, spec in _specs(saved.canonicalized_input_signature)]
        if not all(bound) or len(specs) + len(bound) != len(signature.input_arg):
            continue
        inputs = {}
        for argument, spec in zip(signature.input_arg, specs, strict=False):
            label = spec.name if spec.name and spec.name not in inputs else argument.name
            added.append(node := message("NodeDef")(name=f"bridge/{key}/{argument.name}"))
            node.op, node.attr["dtype"].type = "Placeholder", argument.type
            node.attr["shape"].shape.CopyFrom(spec.shape)
            inputs[label] = f"{node.name}:0"
        added.append(call := message("NodeDef")(name=f"bridge/{key}", op="StatefulPartitionedCall"))
        call.input.extend([*(tensor[:-2] for tensor in inputs.values()), *bound])
        call.attr["f"].func.name = name
        call.attr["Tin"].list.type.extend(argument.type for argument in signature.input_arg)
        call.attr["Tout"].list.type.extend(result.type for result in signature.output_arg)
        labels = [label for label, _ in _specs(saved.output_signature)]
        if len({*filter(None, labels)}) != len(signature.output_arg):
            labels = [f"output_{k}" for k in range(len(signature.output_arg))]
        signatures[key] = Ends(
            inputs, {label: f"{call.name}:{k}" for k, label in enumerate(labels)}
        )
    return signatures, added


def _functions(graph: Any) -> Iterator[tuple[str, str]]:
    """`__call__` goes first, and so does a trace in which no flag, such as `training`, is set."""
    children = graph.nodes[0].children if graph.nodes else ()
    for child in sorted(children, key=lambda child: child.local_name != "__call__"):
        node = graph.nodes[child.node_id]
        bare = node.bare_concrete_function.concrete_function_name
        traces = sorted(
            [bare] if bare else node.function.concrete_functions,
            key=lambda name: _has_flag(
                graph.concrete_functions[name].canonicalized_input_signature
            ),
        )
        for k, name in enumerate(traces):
            yield child.local_name + f"_{k}" * bool(k), name


def _leaves(value: Any, label: str = "") -> Iterator[tuple[str, Any]]:
    """In the order of `tf.nest.flatten`, each with the last dictionary key on the way to it."""
    yield label, value
    for item in (*value.list_value.values, *value.tuple_value.values):
        yield from _leaves(item)
    for key in sorted(value.dict_value.fields):
        yield from _leaves(value.dict_value.fields[key], key)


def _specs(value: Any) -> list[tuple[str, Any]]:
    return [(k, v.tensor_spec_value) for k, v in _leaves(value) if v.HasField("tensor_spec_value")]


def _has_flag(value: Any) -> bool:
    return any(leaf.bool_value for _, leaf in _leaves(value))
