"""Ops that only say where a value lives, and so do nothing on one device."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from lowerings.registry import rule
from lowerings.stablehlo.movement import declared_shape
from lowerings.types import Array, Opaque, TensorType

_TARGETS = (
    "LayoutConstraint",
    "Sharding",
    "annotate_device_placement",
    "xla.sdy.FuncResultSharding",
)


@rule("sdy.sharding_constraint", *(f"stablehlo.custom_call.{name}" for name in _TARGETS))
def placed(x: Opaque, *, sharding: str = "") -> Any:
    return x


@rule("stablehlo.custom_call.AllocateBuffer")
def allocate_buffer(*, out: TensorType) -> Array:
    return jnp.zeros(declared_shape(out), out.dtype)
