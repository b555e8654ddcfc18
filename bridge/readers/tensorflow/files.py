"""From a SavedModel or a GraphDef, binary or text, to a module."""

from __future__ import annotations

import functools
import mmap
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from bridge.errors import InvalidInput, InvalidModel, blamed_on
from bridge.ir import Function, Module, Node, Signature, Value
from bridge.ir.graph import REFUSED
from bridge.readers.mapped import map_file
from bridge.readers.tensorflow import objects
from bridge.readers.tensorflow.checkpoint import Checkpoint, Saved
from bridge.readers.tensorflow.convert import Converter
from bridge.readers.tensorflow.ends import inferred_outputs, table_initializers
from bridge.readers.tensorflow.protos import message
from bridge.readers.tensorflow.scopes import Library, Scope
from bridge.readers.tensorflow.source import Ends, Source
from bridge.readers.tensorflow.values import to_shape, type_named
from bridge.text import printable, quote_all

_TEXT = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|#.*\n)*+"
    rb"(?:node|library|versions?|(?P<saved>saved_model_schema_version|meta_graphs))\s*[:{<]"
)
_BINARY = re.compile(rb"(?P<saved>\x08\x01\x12)|[\x0a\x12\x22]")
"""A SavedModel begins with its schema's version, and a GraphDef with one of its three tables."""
_INIT_OP = "__saved_model_init_op"


def is_model(data: bytes | mmap.mmap) -> bool:
    return bool(_TEXT.match(data) or _BINARY.match(data))


def read_folder(folder: Path, tags: Sequence[str] | None) -> Module:
    name = printable(str(folder))
    for file in (folder / "saved_model.pb", folder / "saved_model.pbtxt"):
        if file.exists():
            return _saved_model(
                _parse(map_file(file), "SavedModel", printable(str(file))), name, folder, tags
            )
    inside = sorted(path.parent.name for path in folder.glob("*/saved_model.pb*"))
    hint = f" Name one of the folders in it: {quote_all(inside)}." * bool(inside)
    raise InvalidModel(f"{name} is a folder, but it has no saved_model.pb.{hint}")


def read_file(
    data: bytes | mmap.mmap, name: str, origin: Path | bytes, tags: Sequence[str] | None
) -> Module:
    start = _TEXT.match(data) or _BINARY.match(data)
    if not (start and start["saved"]):
        return _graph_def(_parse(data, "GraphDef", name), name, origin)
    if not isinstance(origin, Path):
        raise InvalidModel("a SavedModel cannot be read from bytes. Give the path of its folder.")
    return _saved_model(_parse(data, "SavedModel", name), name, origin.parent, tags)


def _parse(data: bytes | mmap.mmap, kind: str, name: str) -> Any:
    try:
        if _TEXT.match(data):
            text = str(data, "utf-8-sig")
            return text_format.Parse(text, message(kind)(), allow_unknown_field=True)
        return message(kind).FromString(memoryview(data))
    except (DecodeError, UnicodeDecodeError, text_format.ParseError) as error:
        detail = printable(str(error)[:200])
        raise InvalidModel(f"{name} is truncated or damaged, or is no {kind}: {detail}") from None


def _graph_def(graph: Any, name: str, origin: Path | bytes) -> Module:
    if not graph.node or not all(node.op for node in graph.node):
        raise InvalidModel(
            f"{name} is not a GraphDef. If it is a checkpoint's .meta file, export a SavedModel."
        )
    library = Library(graph)
    with blamed_on(name):
        source = Source(name, origin, Scope(library, graph.node), Converter(library))
        source.setup = table_initializers(source.scope)
        try:
            source.declared["main"] = Ends({}, {k: k for k in inferred_outputs(source.scope)})
        except InvalidInput as error:
            return _module(source, {"main": _refused("main", str(error))})
        return _module(source, {"main": _signature(source, "main")})


def _saved_model(saved: Any, name: str, folder: Path, tags: Sequence[str] | None) -> Module:
    meta = _tagged(saved, name, tags)
    checkpoint = Checkpoint(folder / "variables" / "variables")
    library = Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op, meta.object_graph_def)
    converter = Converter(library, functools.partial(Saved, checkpoint))
    keys = [key for key in meta.signature_def if not key.startswith("__saved_model_")]
    declared = {key: _ends(meta.signature_def[key]) for key in sorted(keys)}
    with blamed_on(name):
        scope = Scope(library, meta.graph_def.node)
        added: list[Any] = []
        if not declared:
            declared, added = objects.calls(meta, scope, checkpoint)
            scope = Scope(library, [*meta.graph_def.node, *added])
        source = Source(name, folder.absolute(), scope, converter, tuple(meta.meta_info_def.tags))
        source.declared, source.setup = declared, [*_setup(meta)]
        source.added = [node.SerializeToString() for node in added]
        order = sorted(declared, key=lambda key: key != "serving_default")
        signatures = {key: _signature(source, key) for key in order}
    reason = "The SavedModel has no signature and no function.\nGive its inputs= and outputs=."
    module = _module(source, signatures or {"main": _refused("main", reason)})
    module.trainable = functools.partial(objects.trainable, meta, scope, checkpoint)
    return module


def _tagged(saved: Any, name: str, tags: Sequence[str] | None) -> Any:
    graphs = {frozenset(meta.meta_info_def.tags): meta for meta in saved.meta_graphs}
    if not graphs:
        raise InvalidModel(f"{name} holds no graph.")
    default = next(iter(graphs)) if len(graphs) == 1 else frozenset(["serve"])
    wanted = default if tags is None else frozenset(tags)
    if wanted not in graphs:
        found = "; ".join(quote_all(sorted(key)) for key in graphs)
        raise InvalidInput(
            f"{name} has no graph with the tags {quote_all(sorted(wanted))}. "
            f"Its graphs have: {found}. Choose one with tags= or --tag."
        )
    return graphs[wanted]


def _setup(meta: Any) -> Iterator[str]:
    yield from filter(None, [meta.saver_def.restore_op_name])
    if _INIT_OP in meta.signature_def:
        yield from (info.name for info in meta.signature_def[_INIT_OP].outputs.values())
        return
    main, legacy = (
        meta.collection_def[k].node_list.value for k in ("saved_model_main_op", "legacy_init_op")
    )
    yield from main or legacy


def _ends(signature: Any) -> Ends:
    inputs, outputs = (
        {k: info for key in sorted(end, key=_natural) for k, info in _components(key, end[key])}
        for end in (signature.inputs, signature.outputs)
    )
    infos = [
        info for info in (*outputs.values(), *inputs.values()) if info.HasField("tensor_shape")
    ]
    return Ends(
        {key: info.name for key, info in inputs.items()},
        {key: info.name for key, info in outputs.items()},
        {info.name: to_shape(info.tensor_shape) for info in infos},
    )


def _components(key: str, info: Any) -> Iterator[tuple[str, Any]]:
    """A sparse or ragged tensor goes in and out as its dense parts."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            name = getattr(info.coo_sparse, f"{part}_tensor_name")
            yield f"{key}.{part}", message("TensorInfo")(name=name)
    elif info.HasField("composite_tensor"):
        for k, part in enumerate(info.composite_tensor.components):
            yield f"{key}.{k}", part
    else:
        yield key, info


def _natural(key: str) -> list[Any]:
    """So that output_10 follows output_9."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split("([0-9]{1,9})", key))]


def _signature(source: Source, key: str) -> Signature:
    """One signature that cannot be read must not keep the others from loading."""
    try:
        return source.signature(key)
    except InvalidInput as error:
        return _refused(key, f"{str(error)[0].upper()}{str(error)[1:]}")


def _refused(key: str, reason: str) -> Signature:
    result = Value(0, key, type_named("float32"))
    node = Node(REFUSED, (), (result,), {"reason": reason}, 0)
    return Signature(Function(key, (), (result,), [node]), (), (key,))


def _module(source: Source, signatures: dict[str, Signature]) -> Module:
    functions = [signature.function for signature in signatures.values()]
    return Module(source.name, source, functions, signatures, source.signature, source.initializer)
