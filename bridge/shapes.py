"""Input shapes as the user fixes them, and as JAX's symbolic shapes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from bridge.errors import InvalidInput, UnsupportedModel
from bridge.specs import Spec
from bridge.text import quote, quote_all

Shape = Sequence[int | str | None]
"""A size, the name of a symbolic size, or None for a symbolic size without a name."""
Place = tuple[int, int]
"""An input's position, and an axis."""
T = TypeVar("T")
MAX_TIES_TRIED = 12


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
    some are tied, which the lowered text then asserts.
    """

    if unranked := [spec.name for spec in specs if spec.shape is None]:
        raise UnsupportedModel(
            f"the file does not give the rank of {quote_all(unranked)}. Give a shape, as in "
            f'shapes={{{quote(unranked[0])}: ("b", 3)}}, or --shape.'
        )

    shapes = [named.get(spec.name, spec.shape or ()) for spec in specs]
    open_ = [
        (k, axis) for k, shape in enumerate(shapes) for axis, n in enumerate(shape) if n is None
    ]

    def abstract(symbols: Mapping[Place, str]) -> list[Any]:
        scope = jax.export.SymbolicScope()
        arguments = []
        for k, (spec, shape) in enumerate(zip(specs, shapes, strict=True)):
            text = ",".join(symbols.get((k, axis), str(size)) for axis, size in enumerate(shape))
            sizes = jax.export.symbolic_shape(text, scope=scope)
            arguments.append(jax.ShapeDtypeStruct(sizes, spec.dtype))
        return arguments

    failures = []
    for symbols in itertools.islice(_ties(open_), MAX_TIES_TRIED):
        try:
            return action(abstract(symbols))
        except UnsupportedModel as error:
            failures.append(error)
    # Ties by axis, where there are any, are the likeliest to be what the model means.
    raise failures[1] if len(failures) > 1 else failures[0]


def _ties(places: Sequence[Place]) -> Iterator[dict[Place, str]]:
    """None; then by axis; then each other input's dimensions with those of the one with most."""
    yield {(k, axis): f"arg{k}_dim{axis}" for k, axis in places}
    inputs = [[*group] for _, group in itertools.groupby(places, lambda place: place[0])]
    if len(inputs) < 2:
        return
    yield (by_axis := {(k, axis): f"dim{axis}" for k, axis in places})
    widest = max(inputs, key=len)
    names = tuple(by_axis[place] for place in widest)
    choices = (
        [names] if own is widest else itertools.permutations(names, len(own)) for own in inputs
    )
    for choice in itertools.product(*choices):
        if (symbols := dict(zip(places, itertools.chain(*choice), strict=True))) != by_axis:
            yield symbols
