"""A named op with a decomposition, which another compiler may replace with a kernel of its own."""

from __future__ import annotations

import re
from typing import Any, Literal

import jax
import numpy as np
from jax import lax

from lowerings.context import Context, Region
from lowerings.errors import NeedsValue
from lowerings.flexbuffer import read_map
from lowerings.registry import rule
from lowerings.types import Opaque, TensorType

_NAME = re.compile(r"[a-zA-Z]\w*(\.[\w$]+)+", re.ASCII)


@rule("stablehlo.composite")
def composite(
    *operands: Opaque,
    ctx: Context,
    decomposition: Region,
    name: str = "",
    version: int = 0,
    composite_attributes: bytes | dict[str, Any] = b"",
    composite_attributes_format: Literal["FLEXBUFFERS"] = "FLEXBUFFERS",
) -> list[Any]:
    """Only canonical text keeps the op: JAX can neither batch nor differentiate it."""
    if ctx.target.form != "canonical" or not _can_stay(name, operands, decomposition):
        return decomposition(*operands)
    packed = composite_attributes
    attributes = _attribute(packed if isinstance(packed, dict) else read_map(packed))

    def call(fixed: dict[int, np.ndarray]) -> list[Any]:
        def decompose(*arguments: Any, **_: Any) -> list[Any]:
            return decomposition(*(fixed.get(k, x) for k, x in enumerate(arguments)))

        effects = ctx.effects
        try:
            return lax.composite(decompose, name, version)(*operands, **attributes)
        finally:
            ctx.effects = effects  # A fault belongs to the inner trace, and text cannot raise.

    try:
        return call({})
    except NeedsValue:
        return call({k: x for k, x in enumerate(operands) if isinstance(x, np.ndarray)})


def _can_stay(name: str, operands: tuple[Any, ...], decomposition: Region) -> bool:
    """It must be a pure function of arrays, not all known, with a name that StableHLO takes.

    StableHLO's shape refinement fails on a composite with symbolic dimensions.
    """
    types = (*decomposition.argument_types, *decomposition.result_types)
    return (
        bool(_NAME.fullmatch(name))
        and all(isinstance(type, TensorType) for type in types)
        and decomposition.is_pure
        and decomposition.sources(range(len(decomposition.result_types))) is not None
        and any(isinstance(x, jax.Array) for x in operands)
        and all(x is not None and x.dtype != object for x in operands)
        and all(isinstance(size, int) for x in operands for size in x.shape)
    )


def _attribute(value: Any) -> Any:
    """What JAX turns into an MLIR attribute. MLIR has no null, and no entry without a name."""
    if isinstance(value, dict):
        return {k: _attribute(v) for k, v in value.items() if k and v is not None}
    if isinstance(value, list | tuple):
        return [_attribute(item) for item in value if item is not None]
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return np.float32(value) if float(np.float32(value)) == value else np.float64(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return np.array(value % 2**64, np.uint64).astype(np.int64)[()]
    return bytes(value) if isinstance(value, bytearray) else value
