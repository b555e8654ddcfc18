"""Lists and optionals have several forms, but a loop or a branch must give its value in one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import max_dim

from lowerings.context import Ref
from lowerings.errors import NeedsValue
from lowerings.lists import TensorList, full
from lowerings.types import Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Maybe:
    """Some tensors or nothing. `values` is None until their shapes are known."""

    present: Array
    values: tuple[Any, ...] | None = None


def packed(x: Any) -> Any:
    return x.packed() if isinstance(x, TensorList) else x


def shaped_like(x: Any, other: Any) -> Any:
    """`x`, with zeros for contents whose shapes only `other` shows. That one may be abstract."""
    if isinstance(x, Maybe) and isinstance(other, Maybe) and x.values is None:
        return replace(x, values=jax.tree.map(lambda y: full(y.shape, 0, y.dtype), other.values))
    if _are_packed(x, other) and other.rows is not None:
        return x.allocated(other.rows.shape[1:], other.rows.dtype)
    return x


def joined(x: Any, other: Any) -> Any:
    """`x` in a form that can hold `other` too, even if that is a list of another length."""
    x = shaped_like(x, other)
    if _are_packed(x, other) and (x.room != other.room or other.count is not None):
        return x.counted().with_room(max_dim(x.room, other.room))
    return x


def outline(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [x if isinstance(x, Ref) else jnp.shape(x) for x in leaves]


def require_alike(first: Any, second: Any, reason: str) -> None:
    if outline(first) != outline(second):
        raise NeedsValue(reason)


def _are_packed(*values: Any) -> bool:
    return all(isinstance(x, TensorList) and not x.is_ragged for x in values)
