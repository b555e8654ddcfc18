"""The integer LSTM whose matrix products are 8-bit, and whose gates pass through floats."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np

from lowerings.context import Target
from lowerings.errors import Unsupported
from lowerings.exact import clamp, round_away, take, unfused
from lowerings.fixed_point import Multiplier, multiply, shift_right_away
from lowerings.integer_product import integer_matmul
from lowerings.tfl.recurrent.floats import Hybrid
from lowerings.tfl.recurrent.integers import (
    clip,
    next_cell,
    quantization,
    ratio,
    saturate16,
    scaled_linear,
    stored,
)
from lowerings.tfl.recurrent.lstm_layer import CELL, FORGET, OUTPUT, Layer
from lowerings.tfl.tables import host_libm
from lowerings.types import Array, QArray, QType, TensorType, require_storage


def lstm_with_8_bit_gates(
    x: QArray, layer: Layer, intermediates: Sequence[TensorType], out: TensorType, target: Target
) -> Array:
    """One step on [1, batch, features].

    Each gate has three intermediates: its sum, and the terms from the input and from the state.
    The kernel ignores peepholes and the input gate. An index past the end of its multipliers
    leaves the output gate with no term from the state.
    """
    require_storage(x.type, np.int8)
    require_storage(layer.hidden.type, np.int8)
    require_storage(layer.cell.type, np.int16)
    if layer.cell.type.scale != 2.0**-15:
        raise Unsupported("with 12 intermediate tensors, its cell state needs the scale 2^-15.")
    if layer.gates[FORGET].norm is None or layer.projection_bias is None:
        raise Unsupported(
            "with 12 intermediate tensors, it needs layer norm and a projection bias."
        )
    types = [quantization(type, "an intermediate tensor") for type in intermediates]
    hidden, cell = layer.read(x.shape[1])

    def term(codes: Array, source: QType, w: QArray, own: QType, total: QType) -> Array:
        product = scaled_linear([w], source, [own.scale], 2**8, target)(codes)
        product = clamp(product, -128 - own.zero_point, 127 - own.zero_point)
        return multiply(product, Multiplier.of(ratio(own.scale, 1, total.scale)))

    def gate(name: int) -> Array:
        gate, (total, from_input, from_state) = layer.gates[name], types[3 * name : 3 * name + 3]
        sums = term(x.codes[0], x.type, gate.weights, from_input, total)
        if name != OUTPUT:
            sums = sums + term(hidden, layer.hidden.type, gate.recurrent, from_state, total)
        return _normalize(saturate16(sums), gate.norm, stored(gate.bias), Hybrid(target))

    forget, candidate = _through(_logistic, gate(FORGET), -12), _through(_tanh, gate(CELL), -12)
    cell = next_cell(cell.astype(np.int32), forget, 32767 - forget, candidate, -15)
    if layer.cell_clip < 1:
        cell = clip(cell, layer.cell_clip, layer.cell.type)
    product = _through(_logistic, gate(OUTPUT), -12) * _through(_tanh, cell, -15)
    y = _project(shift_right_away(product, 15).astype(np.int16), layer, target)
    y = clip(y, layer.projection_clip, quantization(out, "its result")).astype(np.int8)
    layer.write((y, cell.astype(np.int16)))
    return y[None]


def _project(x: Array, layer: Layer, target: Target) -> Array:
    """The sums are 64-bit, so the multiplier has 16 bits and there is one rounding."""
    w, state = layer.projection, layer.hidden.type
    m = Multiplier.of(ratio(w.type.scale, 2.0**-15, state.scale))
    mantissa, shift = min((int(m.mantissa) + 2**15) >> 16, 2**15 - 1), 15 - int(m.exponent)

    def finish(sums: Array, bound: int) -> Array:
        y = (sums.astype(np.int64) * mantissa + (1 << (shift - 1))) >> shift
        return clamp(y.astype(np.int32) + np.int32(state.zero_point), -128, 127)

    return integer_matmul(x, 0, w.codes.T, 0, stored(layer.projection_bias), target, finish)


def _normalize(codes: Array, weights: QArray, bias: Array, math: Hybrid) -> Array:
    """Layer normalization in float32, to Q3.12."""
    x, scale = codes.astype(np.float32), np.float32(weights.type.scale)
    mean, mean_square = math.mean(jnp.stack([x, x * x]))
    variance = mean_square - unfused(mean * mean)
    y = unfused(
        (x - mean) * math.inverse_root(jnp.where(variance == 0, np.float32(1e-8), variance))
    )
    y = unfused(unfused(y * weights.codes.astype(np.float32)) * scale)
    y = round_away((y + unfused(bias.astype(np.float32) * (scale / 1024))) * 4096)
    # On x86, a float that no int32 can hold converts to the lowest one.
    return saturate16(jnp.where(y < 2**31, y, -np.inf)).astype(np.int32)


def _logistic(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x.astype(np.float64)).astype(np.float32))


def _tanh(x: np.ndarray) -> np.ndarray:
    """The C library's, as LiteRT calls it. Some are off by a last bit, which truncation shows."""
    return host_libm("tanh", x)


def _through(function: Callable[[np.ndarray], np.ndarray], codes: Array, exponent: int) -> Array:
    """A float32 function of 16-bit codes in steps of 2^exponent, truncated to Q0.15."""
    return take(_table(function, exponent), codes + 2**15).astype(np.int32)


@functools.cache
def _table(function: Callable[[np.ndarray], np.ndarray], exponent: int) -> np.ndarray:
    y = function(np.ldexp(np.arange(-(2**15), 2**15, dtype=np.float32), exponent))
    return np.clip(np.trunc(y * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
