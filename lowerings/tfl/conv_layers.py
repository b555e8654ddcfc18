"""The arithmetic of every `tfl` convolution, in each scheme: float, quantized and hybrid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import jax.numpy as jnp
import numpy as np

from lowerings.context import Target
from lowerings.convolution import convolve, per_channel, settle
from lowerings.errors import Unsupported
from lowerings.integer_product import integer_convolution
from lowerings.low_bit import widened
from lowerings.tfl.fused import Activation, activate
from lowerings.tfl.hybrid import channel_scales, lost_signs, quantize_rows, unfused, weight_codes
from lowerings.tfl.quantized_product import output_scales, requantize_sums, require_operands
from lowerings.transposed_convolution import Layer
from lowerings.types import Array, QArray, QType, TensorType, is_float, require_storage
from lowerings.window import Window


@dataclass(frozen=True)
class Convolution:
    """An op's operands. `order` transposes the weights to [*spatial, in, out]."""

    kind: Literal["regular", "depthwise", "transposed"]
    x: Array | QArray
    w: Array | QArray
    order: tuple[int, ...]
    bias: Array | None
    activation: Activation
    out: TensorType
    target: Target

    def __post_init__(self) -> None:
        if len(self.w.shape) != len(self.order):
            shape = list(self.w.shape)
            raise Unsupported(f"the weights must have rank {len(self.order)}, but are {shape}.")
        channels = self.w.shape[self.order[-1]]
        if self.bias is not None and self.bias.size != channels:
            raise Unsupported(f"the bias has {self.bias.size} elements for {channels} channels.")

    @property
    def weights(self) -> Array:
        w = self.w
        if isinstance(w, QArray) and w.type.bits < 8:
            w = widened(w.codes, self.target)
        elif isinstance(w, QArray):
            w = w.codes if isinstance(self.x, QArray) else weight_codes(w)
        return w.transpose(self.order)

    def layer(self, quantized_bias_type: str = "FLOAT32") -> Layer:
        """The op as a function of `weights`, or of some of their taps, and a window."""
        x, w, out = self.x, self.w, self.out.quantization
        if isinstance(x, QArray):
            if isinstance(w, QArray) and out:
                return self._quantized(x, w, out, quantized_bias_type)
        elif is_float(x.dtype):
            if isinstance(w, QArray):
                return self._hybrid(x, w)
            if is_float(w.dtype):
                return lambda w, window: convolve(x, w, window, self.target, self._finish_floats)
        raise Unsupported("it takes a float input, or a quantized input, weights and result.")

    def _finish_floats(self, y: Array) -> Array:
        if self.bias is not None:
            y = y + per_channel(self.bias.reshape(-1), y)
        return activate(y.astype(self.out.dtype), self.activation)

    def _quantized(self, x: QArray, w: QArray, out: QType, bias_type: str) -> Layer:
        """Signed weights have the zero point 0, whatever the file says.

        The bias's type is that of the sums, and so decides how 16-bit results round.
        """
        require_operands(x.type, w.type)
        require_storage(out, x.type.storage)
        real = output_scales(x.type, w, self.order[-1], out)
        w_zero = w.type.zero_point if w.type.storage == np.uint8 else 0
        narrow = bias_type == "INT32" if self.bias is None else self.bias.dtype == np.int32

        def to_codes(sums: Array, bound: int) -> Array:
            sums = sums.astype(np.int32) if narrow else sums
            return requantize_sums(sums, real, out, self.activation, bound)

        return lambda weights, window: integer_convolution(
            x.codes, x.type.zero_point, weights, w_zero, self.bias, window, self.target, to_codes
        )

    def _hybrid(self, x: Array, w: QArray) -> Layer:
        """Each image is quantized as a whole: symmetrically only if the op is a matrix product.

        It is one if it is regular, has no groups, and its weights' scales are all equal.
        """
        scales = channel_scales(w, self.order[-1])
        plain = self.kind == "regular" and x.shape[-1] == w.shape[-1]
        symmetric = bool(plain and np.all(scales == scales.flat[0]))
        codes, scale, zero_point = quantize_rows(x, not symmetric, row_rank=x.ndim - 1)
        codes = settle(codes, self.target)

        def to_floats(sums: Array) -> Array:
            y, of_image = sums.astype(np.float32), _per_image(scale, sums)
            if symmetric or self.kind == "depthwise":
                y = y * unfused(of_image * per_channel(scales, y))
            else:
                y = unfused(y * per_channel(scales, y)) * of_image
            return self._finish_floats(unfused(y))

        def symmetric_layer(weights: Array, window: Window) -> Array:
            # LiteRT hands a multiple of four channels to a library that keeps every sign.
            careless = weights.shape[-1] % 4 and w.type.bits == 8
            lost = lost_signs(weights.reshape(-1, weights.shape[-1])) if careless else None
            if lost is None:
                return convolve(codes, weights, window, self.target, to_floats)
            pairs = (codes, weights), (jnp.minimum(codes, 0), lost.reshape(weights.shape))
            sums, errors = (convolve(a, b, window, self.target, lambda y: y) for a, b in pairs)
            return to_floats(sums + 256 * errors)

        def asymmetric_layer(weights: Array, window: Window) -> Array:
            assert zero_point is not None
            totals = weights.sum(tuple(range(weights.ndim - 1)), dtype=np.int32)

            def finish(sums: Array) -> Array:
                return to_floats(sums - _per_image(zero_point, sums) * per_channel(totals, sums))

            # Each image has its own padding value. int8 wraps, so this moves only the padding.
            fill = zero_point.astype(np.int8)
            padded = window.pad(codes - fill, 0) + fill if window.is_padded else codes
            padded = settle(padded, self.target)
            return convolve(padded, weights, window.unpadded, self.target, finish)

        return symmetric_layer if symmetric else asymmetric_layer


def _per_image(values: Array, sums: Array) -> Array:
    return values.reshape(values.shape[0], *[1] * (sums.ndim - 1))
