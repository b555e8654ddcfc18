"""The basic LSTM cell: one matrix over the input and the last output, and no options."""

from __future__ import annotations

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from lowerings.context import Context, Ref
from lowerings.errors import Unsupported
from lowerings.exact import clamp
from lowerings.fixed_functions import logistic16, tanh16
from lowerings.fixed_point import Multiplier, high_multiply, shift_right_away
from lowerings.integer_product import integer_matmul
from lowerings.registry import rule
from lowerings.tfl.fused import Activation, activate
from lowerings.tfl.recurrent.floats import Arithmetic
from lowerings.tfl.recurrent.integers import exponent_of, quantization, saturate16, stored
from lowerings.tfl.recurrent.sequence import State
from lowerings.types import Array, QArray, TensorType, require_storage


@rule("tfl.lstm")
def basic_lstm(
    x: Array | QArray,
    hidden: Ref | Array | QArray,
    weights: Array | QArray,
    bias: Array | QArray,
    cell: Ref | Array | QArray,
    *,
    ctx: Context,
    outs: list[TensorType],
    kernel_type: Literal["BASIC"],
    fused_activation_function: Activation = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    asymmetric_quantize_inputs: bool = False,
) -> list[Array]:
    """Gives the output, the cell, the joined inputs and the gates' sums.

    The first two also become the state, if that is a variable.
    """
    batch, width = x.shape[0], weights.shape[0] // 4
    before = [
        State(ctx, state).read(batch, width) if isinstance(state, Ref) else stored(state)
        for state in (hidden, cell)
    ]
    inputs = jnp.concatenate([stored(x), before[0]], -1)
    if any(isinstance(operand, QArray) for operand in (x, weights, bias)):
        if exponent_of(quantization(outs[1], "its cell state")) != -11:
            raise Unsupported("its cell state needs the scale 2^-11.")
        *after, sums = _integer_cell(inputs, weights, bias, before[1], ctx)
    else:
        sums = activate(Arithmetic(ctx.target).linear([weights])(inputs) + stored(bias), "NONE")
        admit, candidate, forget, show = jnp.split(sums, 4, -1)
        new = jax.nn.sigmoid(admit) * jnp.tanh(candidate) + jax.nn.sigmoid(forget) * before[1]
        after = [jax.nn.sigmoid(show) * jnp.tanh(new), new]
    for state, value in zip((hidden, cell), after, strict=True):
        if isinstance(state, Ref):
            State(ctx, state).write(value)
    return [*after, inputs, sums]


def _integer_cell(inputs: Array, weights: Any, bias: Any, cell: Array, ctx: Context) -> list[Array]:
    """Activations are Q0.7 about code 128 whatever their types say, and the cell is Q4.11."""
    if not (inputs.dtype == np.uint8 and isinstance(weights, QArray) and isinstance(bias, QArray)):
        raise Unsupported("it takes floats, or uint8 input and weights with a quantized bias.")
    require_storage(weights.type, np.uint8)
    m = Multiplier.of(4096 * bias.type.scale)
    left, right = max(int(m.exponent), 0), max(-int(m.exponent), 0)

    def finish(sums: Array, bound: int) -> Array:
        """The product goes through LiteRT's matrix library, where both roundings send ties up."""
        high = high_multiply(sums << left, m.mantissa)
        return saturate16((high + ((1 << right) >> 1)) >> right)

    w, zero_point = weights.codes.T, weights.type.zero_point
    sums = integer_matmul(inputs, 128, w, zero_point, bias.codes, ctx.target, finish)
    admit, candidate, forget, show = jnp.split(sums, 4, -1)
    added = shift_right_away(high_multiply(logistic16(admit), tanh16(candidate), 16), 4)
    cell = saturate16(added + high_multiply(logistic16(forget), cell.astype(np.int32), 16))
    y = high_multiply(logistic16(show), tanh16(saturate16(2 * cell)), 16)
    y = clamp(shift_right_away(y, 8) + 128, 0, 255)
    return [y.astype(np.uint8), cell.astype(np.int16), sums.astype(np.int16)]
