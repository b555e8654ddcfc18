"""Contractions. The precision that the model is loaded with overrides `precision_config`."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings.context import Context
from lowerings.registry import rule
from lowerings.types import Array, Static, TensorType


@rule("stablehlo.dot_general")
def dot_general(
    x: Array,
    y: Array,
    *,
    ctx: Context,
    out: TensorType,
    lhs_batching_dimensions: Sequence[int] = (),
    rhs_batching_dimensions: Sequence[int] = (),
    lhs_contracting_dimensions: Sequence[int] = (),
    rhs_contracting_dimensions: Sequence[int] = (),
    precision_config: Sequence[int] = (),
) -> Array:
    numbers = (
        (lhs_contracting_dimensions, rhs_contracting_dimensions),
        (lhs_batching_dimensions, rhs_batching_dimensions),
    )
    if x.dtype != y.dtype:
        x, y = x.astype(out.dtype), y.astype(out.dtype)
    return lax.dot_general(x, y, numbers, ctx.target.dot_precision, out.dtype)


@rule("stablehlo.dot")
def dot(x: Array, y: Array, *, ctx: Context, out: TensorType) -> Array:
    return dot_general(
        x,
        y,
        ctx=ctx,
        out=out,
        lhs_contracting_dimensions=[x.ndim - 1],
        rhs_contracting_dimensions=[0],
    )


@rule("stablehlo.batch_norm_inference")
def batch_norm_inference(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    feature_index: int,
) -> Array:
    factor = scale * lax.rsqrt(variance + np.array(epsilon, x.dtype))
    return jnp.moveaxis(
        (jnp.moveaxis(x, feature_index, -1) - mean) * factor + offset, -1, feature_index
    )


@rule("stablehlo.convolution", "stablehlo.dynamic_conv")
def convolution(
    x: Array,
    kernel: Array,
    dynamic_padding: Static | None = None,
    *,
    ctx: Context,
    out: TensorType,
    window_strides: Sequence[int] = (),
    padding: Sequence[int] = (),
    lhs_dilation: Sequence[int] = (),
    rhs_dilation: Sequence[int] = (),
    window_reversal: Sequence[bool] = (),
    input_batch_dimension: int = 0,
    input_feature_dimension: int = 0,
    input_spatial_dimensions: Sequence[int] = (),
    kernel_input_feature_dimension: int = 0,
    kernel_output_feature_dimension: int = 0,
    kernel_spatial_dimensions: Sequence[int] = (),
    output_batch_dimension: int = 0,
    output_feature_dimension: int = 0,
    output_spatial_dimensions: Sequence[int] = (),
    feature_group_count: int = 0,
    batch_group_count: int = 0,
    precision_config: Sequence[int] = (),
) -> Array:
    rank = len(input_spatial_dimensions)
    numbers = lax.ConvDimensionNumbers(
        (input_batch_dimension, input_feature_dimension, *input_spatial_dimensions),
        (
            kernel_output_feature_dimension,
            kernel_input_feature_dimension,
            *kernel_spatial_dimensions,
        ),
        (output_batch_dimension, output_feature_dimension, *output_spatial_dimensions),
    )
    if x.dtype != kernel.dtype:
        x, kernel = x.astype(out.dtype), kernel.astype(out.dtype)
    if any(window_reversal):
        kernel = lax.rev(kernel, np.compress(window_reversal, kernel_spatial_dimensions).tolist())
    pads = pairs(padding if dynamic_padding is None else dynamic_padding.ravel().tolist(), rank)
    if not all(isinstance(width, int) for pad in pads for width in pad):  # JAX takes only ints.
        widths = [(0, 0, 0)] * x.ndim
        for axis, pad, dilation in zip(
            input_spatial_dimensions, pads, lhs_dilation or (1,) * rank, strict=True
        ):
            widths[axis] = (*pad, dilation - 1)
        x, pads, lhs_dilation = lax.pad(x, np.zeros((), x.dtype), widths), pairs((), rank), ()
    return lax.conv_general_dilated(
        jnp.asarray(x),
        jnp.asarray(kernel),
        window_strides or (1,) * rank,
        pads,
        lhs_dilation or None,
        rhs_dilation or None,
        numbers,
        feature_group_count or 1,
        batch_group_count or 1,
        ctx.target.dot_precision,
        out.dtype,
    )


def pairs(padding: Sequence[int], rank: int) -> list[tuple[int, int]]:
    """The file flattens each axis's low and high padding into one list, or leaves it out."""
    return list(zip(padding[::2], padding[1::2], strict=True)) or [(0, 0)] * rank
