"""Constants in the file's other formats: `sparse(f32[4, 8])`, `blockwise(i4[4, 64], 32)`."""

import itertools
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.harness.flatbuffer import pack
from tests.harness.tensors import Tensor, const

i2, u4 = Tensor("int2"), Tensor("uint4")
_INDEX_VECTORS = {"int32": "Int32Vector", "uint16": "Uint16Vector", "uint8": "Uint8Vector"}


def sparse(tensor, block=None, compressed=None, order=None, density=0.4, index="int32", seed=0):
    """A sparse constant. Its `.values` are the dense ones.

    Args:
        tensor: its values, or a description, of whose blocks about `density` are then kept.
        block: a size for each axis, such as (1, 4). Axes of size 1 are not blocked.
        compressed: the levels, by position in `order`, in CSR form. By default, the last axis.
        order: the traversal order of the axes and then the block axes.
        index: the type of the segments and indices.
    """
    rank = len(tensor.shape)
    block = block or (1,) * rank
    rng = np.random.default_rng(seed)
    values = tensor.sample(rng)
    grid = [size // step for size, step in zip(tensor.shape, block, strict=True)]
    if tensor.values is None:
        kept = np.kron(rng.random(grid) < density, np.ones(block, bool))
        values = np.where(kept, values, np.zeros_like(values))
    block_map = [axis for axis in range(rank) if block[axis] > 1]
    order = list(order or range(rank + len(block_map)))
    compressed = (rank - 1,) if compressed is None else compressed
    tiles = values.reshape([*itertools.chain(*zip(grid, block, strict=True))])
    tiles = tiles.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))
    nodes = tiles.reshape(*grid, *(block[axis] for axis in block_map)).transpose(order)[None]
    levels = []
    for level in range(len(order)):
        if level in compressed:
            held = (nodes.astype(float) != 0).any(tuple(range(2, nodes.ndim)))
            segments = _vector([0, *held.sum(1).cumsum()], index)
            levels.append(
                schema.DimensionMetadataT(1, 0, *segments, *_vector(held.nonzero()[1], index))
            )
            nodes = nodes[held]
        else:
            levels.append(schema.DimensionMetadataT(0, nodes.shape[1]))
            nodes = nodes.reshape(-1, *nodes.shape[2:])

    def edit(written, graph, model):
        written.sparsity = schema.SparsityParametersT(order, block_map or None, levels)
        model.buffers[written.buffer].data = pack(nodes)

    return replace(const(tensor), values=values).edited(edit)


def blockwise(tensor, block, scales=None, zero_points=None):
    """A constant with a scale for each `block` elements of its last axis, or for each such shape.

    `scales` and `zero_points` are arrays, whose dtypes the file keeps. By default the scales are
    random float16 and there are no zero points.
    """
    shape = tuple(block) if np.iterable(block) else (*[1] * (len(tensor.shape) - 1), block)
    if scales is None:
        grid = [-(-size // step) for size, step in zip(tensor.shape, shape, strict=True)]
        scales = np.random.default_rng(0).uniform(0.01, 0.2, grid).astype(np.float16)
    details = schema.BlockwiseQuantizationT(blockSize=shape[-1])
    details.blockShape = list(block) if np.iterable(block) else None
    return _detailed(tensor, details, scales, zero_points)


def multi_axis(tensor, axes, scales, zero_points=None, block=0):
    details = schema.MultiAxisQuantizationT(blockSize=block, quantizedDimensions=list(axes))
    return _detailed(tensor, details, scales, zero_points)


def _detailed(tensor, details, scales, zero_points):
    def edit(written, graph, model):
        def add(values):
            code = getattr(schema.TensorType, values.dtype.name.upper())
            graph.tensors.append(schema.TensorT(list(values.shape), code, len(model.buffers)))
            model.buffers.append(schema.BufferT(pack(values)))
            return len(graph.tensors) - 1

        details.scales = add(scales)
        details.zeroPoints = -1 if zero_points is None else add(zero_points)
        kind = getattr(schema.QuantizationDetails, type(details).__name__.removesuffix("T"))
        written.quantization = schema.QuantizationParametersT(detailsType=kind, details=details)

    return const(tensor).edited(edit)


def _vector(values, index):
    name = _INDEX_VECTORS[index]
    table = getattr(schema, f"{name}T")(np.array(values, index))
    return getattr(schema.SparseIndexVector, name), table
