"""Values that may be absent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.lists import Shape
from lowerings.registry import rule
from lowerings.tf.elements import fail, merged
from lowerings.types import Array, Opaque
from lowerings.variants import Maybe

NO_VALUE = "the optional has no value."


@rule("tf.OptionalNone")
def none() -> Maybe:
    return Maybe(np.array(False))


@rule("tf.OptionalFromValue")
def from_value(*components: Array) -> Maybe:
    return Maybe(np.array(True), components)


@rule("tf.OptionalHasValue")
def has_value(optional: Opaque) -> Array:
    return _as_maybe(optional).present


@rule("tf.OptionalGetValue")
def get_value(optional: Opaque, *, ctx: Context, output_shapes: Sequence[Shape]) -> list[Any]:
    maybe = _as_maybe(optional)
    if maybe.values is None:
        fail(ctx, NO_VALUE)
    ctx.require(maybe.present, NO_VALUE)
    for x, shape in zip(maybe.values, output_shapes, strict=True):
        merged(ctx, shape, x.shape)
    return list(maybe.values)


def _as_maybe(x: Any) -> Maybe:
    if not isinstance(x, Maybe):
        raise Unsupported("its operand is not an optional that an op of the graph has made.")
    return x
