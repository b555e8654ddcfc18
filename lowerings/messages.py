"""Protocol buffer messages, declared in a line each. Their parsers skip all other fields."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from lowerings.errors import Unsupported

_Field: Any = descriptor_pb2.FieldDescriptorProto


def declare(
    messages: Mapping[str, str], enums: Mapping[str, Mapping[str, int]] | None = None
) -> Callable[[str], Any]:
    """A function that gives the class for the name of one of `messages`.

    A message is its fields, separated by commas, and a field is `number name type`. A type may be
    `*repeated` or a map, `key>value`. A `?` marks the fields of a message that exclude each other.
    """

    @functools.cache
    def pool() -> Any:
        return _pool(messages, enums or {})

    @functools.cache
    def message(name: str) -> Any:
        return message_factory.GetMessageClass(pool().FindMessageTypeByName(name))

    return message


def parse(message: Any, attribute: bytes | str) -> Any:
    """The instance of a class that an attribute holds."""
    try:
        return message.FromString(attribute.encode() if isinstance(attribute, str) else attribute)
    except DecodeError:
        raise Unsupported(f"an attribute does not hold a valid {message.__name__}.") from None


def _pool(messages: Mapping[str, str], enums: Mapping[str, Mapping[str, int]]) -> Any:
    """Our own, so that it cannot clash with an imported TensorFlow."""
    file = descriptor_pb2.FileDescriptorProto(name="bridge.proto", syntax="proto3")
    for name, values in enums.items():
        enum = file.enum_type.add(name=name)
        for value, number in values.items():
            enum.value.add(name=value, number=number)
    for name, fields in messages.items():
        declared = file.message_type.add(name=name)
        for field in fields.split(","):
            _add_field(declared, enums, *field.split())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def _add_field(owner: Any, enums: Collection[str], number: str, name: str, type: str) -> None:
    if ">" in type:
        entry = owner.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        key, value = type.split(">")
        _add_field(entry, enums, "1", "key", key)
        _add_field(entry, enums, "2", "value", value)
        type = f"*{owner.name}.{entry.name}"
    label = _Field.LABEL_REPEATED if type.startswith("*") else _Field.LABEL_OPTIONAL
    field = owner.field.add(name=name, number=int(number), label=label)
    if type.startswith("?"):
        field.oneof_index = 0
        if not owner.oneof_decl:
            owner.oneof_decl.add(name="kind")
    type = type.lstrip("*?")
    if type.islower():
        field.type = _Field.Type.Value(f"TYPE_{type.upper()}")
    else:
        field.type = _Field.TYPE_ENUM if type in enums else _Field.TYPE_MESSAGE
        field.type_name = f".{type}"
