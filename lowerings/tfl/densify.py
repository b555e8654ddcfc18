"""DENSIFY."""

from __future__ import annotations

from lowerings.registry import rule
from lowerings.types import Array, Codes


@rule("tfl.densify")
def densify(x: Codes) -> Array:
    """A sparse constant is already dense when it reaches a rule."""
    return x
