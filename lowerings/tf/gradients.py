"""Ops that give their operands back and only change the gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Region
from lowerings.registry import rule
from lowerings.slicing import as_numbers
from lowerings.types import Array, Codes, Opaque, TensorType


@rule("tf.StopGradient", moves=True)
def stop_gradient(x: Codes) -> Array:
    return x if isinstance(x, np.ndarray) else lax.stop_gradient(x)


@rule("tf.PreventGradient")
def prevent_gradient(x: Array, *, message: str = "") -> Array:
    """Differentiating through it raises."""

    def refuse(*_: Any) -> Any:
        raise LookupError(f"The model forbids this gradient: {message!r}")

    same = jax.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), refuse)
    return x if isinstance(x, np.ndarray) else same(x)


@rule("bridge.custom_gradient")
def custom_gradient(
    *operands: Opaque, outs: list[Any], gradient: Region, targets: Sequence[int]
) -> list[Any]:
    """`tf.custom_gradient`: its function's results and arguments, then what `gradient` captures.

    `gradient` takes a cotangent for each forwarded operand, and gives those of the `targets`.
    """
    count, types = len(outs), gradient.argument_types
    arrays = {k: x for k, x in enumerate(operands) if isinstance(x, jax.Array)}
    wanted = [k for k, x in arrays.items() if k < count and jnp.issubdtype(x.dtype, jnp.inexact)]
    known = [None if k in arrays else x for k, x in enumerate(operands)]
    fits = (len(types), len(gradient.result_types)) == (len(operands), len(targets))

    def forward(arrays: dict[int, Any]) -> tuple[dict[int, Any], dict[int, Any]]:
        return {k: arrays[k] for k in wanted}, arrays

    def backward(arrays: dict[int, Any], cotangents: dict[int, Any]) -> tuple[dict[int, Any]]:
        if not (fits and all(isinstance(type, TensorType) for type in types)):
            raise LookupError(f"{gradient.name!r} uses variables or tensors from outside its call.")
        with jax.enable_x64(True):
            values = [as_numbers(arrays.get(k, x), types[k]) for k, x in enumerate(known)]
            given = [cotangents.get(k, jnp.zeros_like(x)) for k, x in enumerate(values[:count])]
        found = dict(zip(targets, gradient(*given, *values[count:]), strict=True))
        return ({k: found.get(k) if k in wanted else None for k in arrays},)

    call = jax.custom_vjp(lambda arrays: forward(arrays)[0])
    call.defvjp(forward, backward)
    results = call(arrays) if wanted else {}
    return [results.get(k, operands[k]) for k in range(count)]
