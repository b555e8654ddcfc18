"""What a model's inputs and outputs are, and the checks on arrays given for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from bridge.errors import InvalidInput
from bridge.text import count, quote, quote_all
from lowerings.types import QType, TensorType, is_float


@dataclass(frozen=True)
class Spec:
    """One input or output. A dimension is None where it is dynamic.

    The shape is None where even the rank is unknown.
    """

    name: str
    shape: tuple[int | None, ...] | None
    dtype: np.dtype
    quantization: QType | None = None

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype, self.quantization)

    def fits(self, shape: Sequence[Any]) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(a is None or a == b for a, b in pairs)


def require_known(given: Iterable[str], names: Sequence[str]) -> None:
    if unknown := [str(name) for name in given if name not in names]:
        known = quote_all(names)
        raise InvalidInput(f"the model has no input {quote_all(unknown)}. Its inputs: {known}.")


def in_order(specs: Sequence[Spec], feeds: Mapping[str, Any], samples: bool = False) -> list[Any]:
    """The arrays for `specs`, checked. With `samples`, each has one more leading axis."""
    if not isinstance(feeds, Mapping):
        names = quote_all(spec.name for spec in specs)
        raise InvalidInput(f"inputs go in a dict of name to array. The names: {names}.")
    if len(feeds) != len(specs) or any(spec.name not in feeds for spec in specs):
        require_known(feeds, [spec.name for spec in specs])
        missing = (f"{quote(s.name)} ({s.type})" for s in specs if s.name not in feeds)
        raise InvalidInput(f"no array was given for the input {', '.join(missing)}.")
    arrays = [conform(spec, feeds[spec.name], samples) for spec in specs]
    if samples and len({len(array) for array in arrays}) != 1:
        pairs = zip(specs, arrays, strict=True)
        sizes = ", ".join(f"{quote(spec.name)} has {len(array)}" for spec, array in pairs)
        raise InvalidInput(f"every input needs the same number of samples, but {sizes or 'none'}.")
    return arrays


def positional(specs: Sequence[Spec], arrays: Sequence[Any]) -> list[Any]:
    if len(arrays) != len(specs):
        names = quote_all(spec.name for spec in specs)
        wanted = count(len(specs), "input")
        raise InvalidInput(f"the model takes {wanted} ({names}), but got {len(arrays)}.")
    return [conform(spec, array) for spec, array in zip(specs, arrays, strict=True)]


def conform(spec: Spec, given: Any, samples: bool = False) -> Any:
    try:
        array = given if isinstance(given, jax.Array) else np.asarray(given)
    except ValueError as error:
        raise InvalidInput(f"the input {quote(spec.name)} is not an array: {error}") from None
    if array.ndim < samples or not spec.fits(array.shape[samples:]):
        extra = ", after a leading axis of samples" if samples else ""
        raise InvalidInput(
            f"the input {quote(spec.name)} must be {spec.type}{extra}, "
            f"but has shape {list(array.shape)}."
        )
    return array if array.dtype == spec.dtype else _converted(spec, array)


def _converted(spec: Spec, array: Any) -> Any:
    """Floats may change width, and integers may if they fit. Anything else could be a mistake."""
    wanted, found = spec.dtype, array.dtype
    problem = f"the input {quote(spec.name)} must be {wanted.name}, but is {found.name}"
    if is_float(wanted) and is_float(found):
        if isinstance(array, jax.Array):
            return array.astype(wanted)
        with np.errstate(over="ignore"):
            narrowed = array.astype(wanted)
        if np.array_equal(np.isinf(narrowed), np.isinf(array)):
            return narrowed
        raise InvalidInput(f"{problem} and holds values too large for that.")
    if "int" in wanted.name and found.kind in "iu":
        # Codes of one type mean other real numbers as codes of another, unless merely widened.
        if spec.quantization and found.itemsize <= wanted.itemsize and found.name != wanted.name:
            raise InvalidInput(f"{problem}. Its codes are {spec.quantization}.")
        if np.can_cast(found, wanted):
            return array.astype(wanted)
        if isinstance(array, np.ndarray):
            if np.array_equal(narrowed := array.astype(wanted), array):
                return narrowed
            raise InvalidInput(f"{problem} and holds values outside that range.")
    if spec.quantization and spec.quantization.axis is None and is_float(found):
        q = spec.quantization
        formula = f"round(x / {q.scale:.9g}) + {q.zero_point}"
        raise InvalidInput(f"{problem}. Quantize it as {formula}, clipped to [{q.min}, {q.max}].")
    raise InvalidInput(f"{problem}.")
