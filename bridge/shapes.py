"""Input shapes as the user fixes them, and as JAX's symbolic shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from bridge.errors import InvalidInput, UnsupportedModel
from bridge.specs import Spec
from bridge.text import quote, quote_all

Shape = Sequence[int | str | None]
"""A size, the name of a symbolic size, or None for a symbolic size without a name."""
T = TypeVar("T")


def checked(name: str, shape: Any) -> Shape:
    def valid(size: Any) -> bool:
        if isinstance(size, str):
            return size.isidentifier() and size.isascii() and size not in ("_", "min", "max", "mod")
        return size is None or (isinstance(size, int | np.integer) and int(size) >= 0)

    if isinstance(shape, str) or not np.iterable(shape) or not all(map(valid, shape)):
        raise InvalidInput(
            f"the shape for {quote(name)} must be sizes or names, such as ('b', 224, 224, 3), "
            f"but is {shape!r}."
        )
    return tuple(int(size) if isinstance(size, np.integer) else size for size in shape)


def with_symbols(
    specs: Sequence[Spec], named: Mapping[str, Shape], action: Callable[[list[Any]], T]
) -> T:
    """Call `action` on abstract inputs whose dynamic dimensions are symbolic.

    A file does not say which dynamic dimensions are equal. If they cannot all be independent,
    those on the same axis are tied, which the lowered text then asserts.
    """

    if unranked := [spec.name for spec in specs if spec.shape is None]:
        raise UnsupportedModel(
            f"the file does not give the rank of {quote_all(unranked)}. Give a shape, as in "
            f'shapes={{{quote(unranked[0])}: ("b", 3)}}, or --shape.'
        )

    def abstract(tied: bool) -> list[Any]:
        scope = jax.export.SymbolicScope()
        arguments = []
        for k, spec in enumerate(specs):
            stem = "dim" if tied else f"arg{k}_dim"
            sizes = enumerate(named.get(spec.name, spec.shape or ()))
            text = ",".join(f"{stem}{axis}" if size is None else str(size) for axis, size in sizes)
            shape = jax.export.symbolic_shape(text, scope=scope)
            arguments.append(jax.ShapeDtypeStruct(shape, spec.dtype))
        return arguments

    try:
        return action(abstract(tied=False))
    except UnsupportedModel:
        if sum(None in (spec.shape or ()) for spec in specs) < 2:
            raise
    return action(abstract(tied=True))
