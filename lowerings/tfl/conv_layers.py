"""The arithmetic of every `tfl` convolution, in each scheme: float, quantized and hybrid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import jax.numpy as jnp
import numpy as np

from lowerings.context import Target
from lowerings.convolution import convolve
from lowerings.errors import Unsupported
from lowerings.exact import unfused
from lowerings.integer_product import Requantize, integer_convolution
from lowerings.low_bit import widened
from lowerings.products import per_channel, settle
from lowerings.tfl.fused import Activation, activate
from lowerings.tfl.hybrid import Rows, channel_scales, lost_signs, quantize_rows, weight_codes
from lowerings.tfl.quantized_product import output_scales, requantize_sums, require_operands
from lowerings.transposed_convolution import Layer
from lowerings.types import Array, QArray, QType, TensorType, is_float, require_storage
from lowerings.window import Window

Kind: TypeAlias = Literal["regular", "depthwise", "transposed"]


@dataclass(frozen=True)
class Convolution:
    """An op's operands. `order` transposes the weights to [*spatial, in, out]."""

    kind: Kind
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
                return self.hybrid(x, w)
            if is_float(w.dtype):
                return lambda w, window: convolve(x, w, window, self.target, self.finish_floats)
        raise Unsupported("it takes a float input, or a quantized input, weights and result.")

    def finish_floats(self, y: Array) -> Array:
        if self.bias is not None:
            y = y + per_channel(self.bias.reshape(-1), y)
        return activate(y.astype(self.out.dtype), self.activation)

    def _quantized(self, x: QArray, w: QArray, out: QType, bias_type: str) -> Layer:
        """Signed weights have the zero point 0, whatever the file says.

        The bias's type is that of the sums, and so decides how 16-bit results round.
        """
        require_operands(x.type, w.type)
        require_storage(out, x.type.storage)
        w_zero = w.type.zero_point if w.type.storage == np.uint8 else 0
        narrow = bias_type == "INT32" if self.bias is None else self.bias.dtype == np.int32
        to_codes = self.rescale(x, w, out, narrow)
        return lambda weights, window: integer_convolution(
            x.codes, x.type.zero_point, weights, w_zero, self.bias, window, self.target, to_codes
        )

    def rescale(self, x: QArray, w: QArray, out: QType, narrow: bool) -> Requantize:
        """The step from sums to codes. `narrow` sums wrap at 32 bits."""
        real = output_scales(x.type, w, self.order[-1], out)
        return lambda sums, bound: requantize_sums(
            sums.astype(np.int32) if narrow else sums, real, out, self.activation, bound
        )

    def hybrid(self, x: Array, w: QArray) -> Layer:
        """Each image is quantized as a whole: symmetrically only if the op is a matrix product.

        It is one if it is regular, has no groups, and its weights' scales are all equal.
        """
        scales = channel_scales(w, self.order[-1])
        plain = self.kind == "regular" and x.shape[-1] == w.shape[-1]
        symmetric = bool(plain and np.all(scales == scales.flat[0]))
        rows = quantize_rows(x, not symmetric, row_rank=x.ndim - 1)
        rows = rows._replace(codes=settle(rows.codes, self.target))

        def to_floats(sums: Array, of_image: Array) -> Array:
            together = symmetric or self.kind == "depthwise"
            y = self.scale_sums(sums.astype(np.float32), of_image, scales, together)
            return self.finish_floats(unfused(y))

        def symmetric_layer(weights: Array, window: Window) -> Array:
            # LiteRT hands a multiple of four channels to a library that keeps every sign.
            careless = weights.shape[-1] % 4 and w.type.bits == 8
            lost = lost_signs(weights.reshape(-1, weights.shape[-1])) if careless else None
            if lost is None:
                return self.convolve_images(rows, weights, window, to_floats)
            pairs = (rows.codes, weights), (jnp.minimum(rows.codes, 0), lost.reshape(weights.shape))
            sums, errors = (convolve(a, b, window, self.target, lambda y: y) for a, b in pairs)
            return to_floats(sums + 256 * errors, _per_image(rows.scale, sums))

        if symmetric:
            return symmetric_layer
        return lambda weights, window: self.convolve_images(rows, weights, window, to_floats)

    def scale_sums(self, y: Array, of_image: Array, scales: np.ndarray, together: bool) -> Array:
        """y times two scales, which `together` multiplies with each other first."""
        if together:
            return y * unfused(of_image * per_channel(scales, y))
        return unfused(y * per_channel(scales, y)) * of_image

    def convolve_images(
        self, x: Rows, weights: Array, window: Window, to_floats: Callable[[Array, Array], Array]
    ) -> Array:
        """to_floats(sums, scale), for images that each have a scale and perhaps a zero point."""
        codes, scale, zero_point = x

        def finish(sums: Array) -> Array:
            if zero_point is not None:
                totals = weights.sum(tuple(range(weights.ndim - 1)), dtype=np.int32)
                sums = sums - _per_image(zero_point, sums) * per_channel(totals, sums)
            return to_floats(sums, _per_image(scale, sums))

        if zero_point is not None:
            # Each image has its own padding value. int8 wraps, so this moves only the padding.
            fill = zero_point.astype(np.int8)
            codes = window.pad(codes - fill, 0) + fill if window.is_padded else codes
            codes, window = settle(codes, self.target), window.unpadded
        return convolve(codes, weights, window, self.target, finish)


def _per_image(values: Array, sums: Array) -> Array:
    return values.reshape(values.shape[0], *[1] * (sums.ndim - 1))
