"""XLA's contractions and factorizations. The model's precision overrides `precision_config`."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from lowerings.context import Context
from lowerings.messages import declare, parse
from lowerings.registry import rule
from lowerings.stablehlo import products
from lowerings.types import Array, Static, TensorType

# The fields have the names of the `stablehlo` attributes.
_message = declare(
    {
        "ConvolutionDimensionNumbers": """7 input_batch_dimension int64,
            8 input_feature_dimension int64, 11 input_spatial_dimensions *int64,
            3 kernel_input_feature_dimension int64, 4 kernel_output_feature_dimension int64,
            6 kernel_spatial_dimensions *int64, 9 output_batch_dimension int64,
            10 output_feature_dimension int64, 12 output_spatial_dimensions *int64""",
        "DotDimensionNumbers": """1 lhs_contracting_dimensions *int64,
            2 rhs_contracting_dimensions *int64, 3 lhs_batching_dimensions *int64,
            4 rhs_batching_dimensions *int64""",
        "GatherDimensionNumbers": """1 offset_dims *int64, 2 collapsed_slice_dims *int64,
            3 start_index_map *int64, 4 index_vector_dim int64, 5 operand_batching_dims *int64,
            6 start_indices_batching_dims *int64""",
        "ScatterDimensionNumbers": """1 update_window_dims *int64, 2 inserted_window_dims *int64,
            3 scatter_dims_to_operand_dims *int64, 4 index_vector_dim int64,
            5 input_batching_dims *int64, 6 scatter_indices_batching_dims *int64""",
    }
)


def numbers_of(op: str, serialized: bytes) -> dict[str, Any]:
    """The attribute `dimension_numbers` as keywords for a `stablehlo` rule."""
    fields = parse(_message(f"{op}DimensionNumbers"), serialized).ListFields()
    return {field.name: x if isinstance(x, int) else tuple(x) for field, x in fields}


@rule("tf.XlaDot", "tf.XlaDotV2")
def dot(
    x: Array,
    y: Array,
    *,
    ctx: Context,
    out: TensorType,
    dimension_numbers: bytes,
    precision_config: bytes,
) -> Array:
    return products.dot_general(x, y, ctx=ctx, out=out, **numbers_of("Dot", dimension_numbers))


@rule("tf.XlaConv", "tf.XlaConvV2")
def convolution(
    x: Array,
    kernel: Array,
    strides: Static,
    padding: Static,
    lhs_dilation: Static,
    rhs_dilation: Static,
    feature_group_count: Static,
    *,
    ctx: Context,
    out: TensorType,
    dimension_numbers: bytes,
    precision_config: bytes,
    batch_group_count: int = 1,
) -> Array:
    return products.convolution(
        x,
        kernel,
        ctx=ctx,
        out=out,
        window_strides=strides.tolist(),
        padding=padding.ravel().tolist(),
        lhs_dilation=lhs_dilation.tolist(),
        rhs_dilation=rhs_dilation.tolist(),
        feature_group_count=feature_group_count.item(),
        batch_group_count=batch_group_count,
        **numbers_of("Convolution", dimension_numbers),
    )


@rule("tf.XlaEinsum")
def einsum(x: Array, y: Array, *, ctx: Context, equation: str) -> Array:
    return jnp.einsum(equation, x, y, precision=ctx.target.dot_precision)


@rule("tf.XlaSelfAdjointEig")
def self_adjoint_eig(x: Array, *, lower: bool, max_iter: int, epsilon: float) -> list[Array]:
    """Always converged. A vector's sign may differ from TensorFlow's."""
    vectors, values = lax.linalg.eigh(jnp.asarray(x), lower=lower, symmetrize_input=False)
    return [values.astype(x.dtype), vectors]


@rule("tf.XlaSvd")
def svd(x: Array, *, max_iter: int, epsilon: float, precision_config: bytes) -> list[Array]:
    """Always converged. A vector's sign may differ from TensorFlow's."""
    left, values, right = jnp.linalg.svd(x)
    return [values.astype(x.dtype), left, right.mT.conj()]
