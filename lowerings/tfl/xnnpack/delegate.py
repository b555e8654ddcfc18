"""What the XNNPACK delegate asks of a node. It goes by what the file declares."""

from __future__ import annotations

from typing import Any

import numpy as np

from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.tfl.fused import Activation
from lowerings.types import QType

MAX_RANK = 6


def takes_bytes(*types: QType) -> bool:
    """Whether all are int8 or all are uint8, each with one scale."""
    storage = types[0].storage
    alike = all(type.storage == storage and not type.scales.ndim for type in types)
    return alike and storage in (np.int8, np.uint8)


def takes_shapes(*shapes: tuple[int, ...]) -> bool:
    return all(len(shape) <= MAX_RANK and 0 not in shape for shape in shapes)


def takes_activation(activation: Activation) -> bool:
    return activation not in ("TANH", "SIGN_BIT")


def is_stored(ctx: Context, *positions: int) -> bool:
    """Whether the file holds these operands, dense or sparse, or else omits them.

    Being known at trace time is not enough: LiteRT folds nothing before it delegates.
    """
    place: Any = ctx.place
    values = [v for k, v in enumerate(place.node.inputs) if k in positions and v is not None]
    computed = {value for value in values if value.constant is None}
    densified = (node.outputs[0] for node in place.function.nodes if node.op == "tfl.densify")
    return not computed or computed <= set(densified)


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
