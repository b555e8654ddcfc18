"""What the XNNPACK delegate asks of a node. It goes by what the file declares."""

from __future__ import annotations

from typing import Any

import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.tfl.fused import Activation
from lowerings.types import Array, QArray, QType

MAX_RANK = 6


def takes_bytes(*types: QType) -> bool:
    """Whether all are int8 or all are uint8, each with one scale."""
    storage = types[0].storage
    alike = all(type.storage == storage and not type.scales.ndim for type in types)
    return alike and storage in (np.int8, np.uint8)


def takes_shapes(*shapes: tuple[int, ...]) -> bool:
    return all(len(shape) <= MAX_RANK and 0 not in shape for shape in shapes)


def takes_axes(ctx: Context, axes: np.ndarray, rank: int) -> bool:
    """For a reduction, whose second operand they are."""
    listed = axes.dtype == np.int32 and axes.ndim <= 1 and 1 <= axes.size <= MAX_RANK
    return listed and 1 <= rank <= MAX_RANK and is_stored(ctx, 1)


def takes_scales(type: QType) -> bool:
    return bool(np.all(type.scales >= np.finfo(np.float32).tiny))


def takes_bias(bias: Array | QArray | None, x: Array | QArray) -> bool:
    """On a quantized input the bias too must have valid scales, although nothing uses them."""
    if isinstance(bias, QArray):
        plain = bias.type.storage == np.int32 and not bias.type.zero_points.any()
        return plain and takes_scales(bias.type)
    return bias is None or not isinstance(x, QArray)


def takes_activation(activation: Activation) -> bool:
    return activation not in ("TANH", "SIGN_BIT")


def is_stored(ctx: Context, *positions: int) -> bool:
    """Whether the file holds these operands, perhaps sparse or to be dequantized, or omits them.

    Being known at trace time is not enough: LiteRT folds nothing else before it delegates.
    """
    place: Any = ctx.place

    def stored(value: Any) -> bool:
        if value is None or value.constant is not None:
            return True
        unpackers = (n for n in place.function.nodes if n.op in ("tfl.densify", "tfl.dequantize"))
        return any(node.outputs[0] is value and stored(node.inputs[0]) for node in unpackers)

    return all(stored(value) for k, value in enumerate(place.node.inputs) if k in positions)


def declares_images(ctx: Context, position: int) -> bool:
    """Whether the file gives this operand and the result four dimensions, none of them 0."""
    place: Any = ctx.place
    shapes = (value.type.shape for value in (place.node.inputs[position], place.node.outputs[0]))
    return all(len(shape or ()) == 4 and 0 not in shape for shape in shapes)


def unmatched(what: str) -> Unsupported:
    return Unsupported(
        f"bridge cannot match LiteRT's default interpreter on {what}.\n"
        'Load the model with kernels="reference".'
    )
