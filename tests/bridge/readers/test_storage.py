import io
import mmap
import re
import zipfile

import jax
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import bridge
from bridge.readers import read
from tests.harness import (
    Case,
    Graph,
    any_shape,
    build,
    const,
    f16,
    f32,
    i4,
    i8,
    pick,
    qi2,
    qi4,
    qi8,
    quantized,
    verify,
    verify_run,
)
from tests.harness.storage import blockwise, i2, multi_axis, sparse, u4

WEIGHTS = np.arange(12, dtype=np.float32)


def dequantized(weights, **options):
    return Case("tfl.dequantize", weights, out=f32, exact=True, **options)


CASES = [
    dequantized(const(qi4(0.5)[3, 5])),
    dequantized(const(qi2(0.5)[3, 7])),
    dequantized(const(quantized("uint4", 0.5, 3)[3, 5])),
    dequantized(const(qi4([0.5, 0.1, 0.3])[3, 5]), id="per-channel"),
    dequantized(const(qi4(0.5)[257, 257]), id="stays-packed"),
    dequantized(const(qi2(0.5)[257, 257]), id="stays-packed"),
    dequantized(const(quantized("uint4", 0.5, 3)[257, 257]), id="stays-packed"),
    dequantized(blockwise(i4[4, 6], (2, 3), zero_points=np.int8([[1, -2], [0, 3]])), id="blocks"),
    dequantized(
        blockwise(u4[2, 6], (1, 3), zero_points=np.float32([[0.3], [7.5]])), id="fractions"
    ),
    dequantized(blockwise(i8[4, 6], (1, 3), np.float32([[0.1, 0.3]])), id="shared-scales"),
    dequantized(blockwise(i2[300, 256], (1, 32)), id="blocks-stay-packed"),
    Case("tfl.densify", sparse(f32[5, 7]), id="csr"),
    Case("tfl.densify", sparse(f32[5, 7], order=(1, 0), index="uint8"), id="csc"),
    Case("tfl.densify", sparse(f16[4, 1, 1, 8], (1, 1, 1, 4), index="uint16"), id="blocks"),
    Case("tfl.densify", sparse(qi8(0.1, 3)[4, 6], (2, 3), order=(1, 0, 3, 2)), id="transposed"),
    Case("tfl.densify", sparse(f32[3, 4, 5], compressed=(0, 1, 2), density=0.1), id="tree"),
    Case("tfl.densify", sparse(f32[3, 4], compressed=()), id="dense"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def test_any_sparse_layout_matches_litert(draw):
    grid = any_shape(draw, most=4)
    block = (*[1] * len(grid), pick(draw, 1, 2), pick(draw, 1, 3))[-len(grid) :]
    inner = len(grid) + draw.permutation(sum(size > 1 for size in block))
    weights = sparse(
        pick(draw, f32, f16, i8)[np.multiply(grid, block).tolist()],
        block,
        np.flatnonzero(draw.random(len(grid)) < 0.6),
        [*draw.permutation(len(grid)).tolist(), *inner.tolist()],
        density=1 if np.prod(grid) < 30 else 0.5,
    )
    verify_run(Case("tfl.densify", weights))


def model_of(weights, op="tfl.dequantize", out=f32, edit=None):
    graph = Graph()
    return build(graph.returns(graph.op(op, weights, out=out)), edit=edit)


def result(source):
    (y,) = bridge.load(source).run({}).values()
    return y


@pytest.mark.parametrize(
    ("element", "bits", "values"),
    [
        ("float8_e4m3fn", [0x38, 0xFE, 0x01, 0x7F], [1, -448, 2**-9, np.nan]),
        ("float8_e5m2", [0x3C, 0xFB, 0x01, 0x7C], [1, -57344, 2**-16, np.inf]),
    ],
)
def test_float8_has_the_values_of_its_standard(element, bits, values):
    np.testing.assert_array_equal(result(model_of(const(np.uint8(bits).view(element)))), values)


def test_a_sparse_tensor_may_hold_nothing():
    y = result(model_of(sparse(f32[3, 4], density=0), "tfl.densify"))
    np.testing.assert_array_equal(y, np.zeros((3, 4)))


def test_a_sparse_tensor_may_be_packed():
    weights = sparse(qi4(0.5)[3, 9])
    np.testing.assert_array_equal(result(model_of(weights)), weights.values.astype(float) / 2)


@pytest.mark.parametrize("rows", [4, 2048], ids=["unpacked", "packed"])
@pytest.mark.parametrize("block", [8, 16, (2, 8), (4, 1)], ids=str)
def test_each_block_has_its_scale_and_zero_point(block, rows, rng):
    codes = i4[rows, 40].sample(rng)
    i, j = np.indices(codes.shape) // np.reshape(
        block if np.iterable(block) else (1, block), (2, 1, 1)
    )
    scales = f16[i.max() + 1, j.max() + 1].sample(rng)
    zero_points = i4[scales.shape].sample(rng)
    expected = (codes.astype(float) - zero_points[i, j].astype(float)) * scales[i, j]
    model = model_of(blockwise(const(codes), block, scales, zero_points))
    np.testing.assert_array_equal(result(model), expected)


@pytest.mark.parametrize(
    ("axes", "block", "grid"),
    [((1,), 0, (1, 3, 1)), ((0, 1), 0, (2, 3, 1)), ((0, 2), 0, (2, 1, 8)), ((0, 1), 4, (2, 3, 2))],
)
def test_scales_may_span_several_axes(axes, block, grid, rng):
    codes, scales = i8[2, 3, 8].sample(rng), f32[grid].within(0.1, 1).sample(rng)
    model = model_of(multi_axis(const(codes), axes, scales.squeeze(), block=block))
    np.testing.assert_array_equal(result(model), codes * scales.repeat(8 // grid[2], 2))


@pytest.mark.parametrize(("type", "bits"), [(i4, 4), (u4, 4), (i2, 2)], ids=str)
def test_large_low_bit_weights_stay_packed(type, bits, tmp_path):
    size = 512 * 512
    path = tmp_path / "model.tflite"
    path.write_bytes(model_of(blockwise(type[512, 512], 64)))
    assert is_mapped(constant_of(path).raw)
    model = bridge.load(path)
    hex_digits = sum(map(len, re.findall('dense<"0x(.*?)">', model.lower())))
    assert hex_digits // 2 == size * bits // 8 + size // 64 * 4
    compiled = jax.jit(model).lower().compile().as_text()
    constants = re.findall(r"\[([\d,]+)\]\S* (?:constant|parameter)\(", compiled.split("ENTRY")[1])
    assert max(np.prod([*map(int, shape.split(","))]) for shape in constants) == size * bits // 8


def constant_of(path):
    return read(path).functions[0].nodes[0].inputs[0].constant


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), mmap.mmap)


def copying(edit):
    return model_of(const(WEIGHTS), edit=edit)


def at_offset(offset, size=WEIGHTS.nbytes):
    def edit(model):
        model.buffers[1] = schema.BufferT(None, offset, size)

    return copying(edit)


def test_a_buffer_may_lie_past_4_gb(tmp_path):
    path, offset = tmp_path / "model.tflite", 2**32 + 64
    with path.open("wb") as file:
        file.write(at_offset(offset))
        file.seek(offset)
        file.write(WEIGHTS.tobytes())
    assert is_mapped(constant_of(path))
    np.testing.assert_array_equal(result(path), WEIGHTS)


def test_metadata_may_follow_the_flatbuffer():
    file = io.BytesIO(copying(None))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    np.testing.assert_array_equal(result(file.getvalue()), WEIGHTS)


def external(folder, name="weights.bin", **changes):
    def edit(model):
        model.subgraphs[0].tensors[0].buffer = 0
        model.subgraphs[0].tensors[0].externalBuffer = 2**31 + 5
        fields = {"id": 2**31 + 5, "group": 1, "offset": 3, "length": WEIGHTS.nbytes} | changes
        model.externalBuffers = [schema.ExternalBufferT(**fields)]
        model.externalBufferGroups = [schema.ExternalBufferGroupT(n) for n in ("unused", name)]

    (folder / "model/data").mkdir(parents=True, exist_ok=True)
    for place in "model/weights.bin", "model/data/weights.bin", "outside.bin":
        (folder / place).write_bytes(b"pad" + WEIGHTS.tobytes())
    path = folder / "model/model.tflite"
    path.write_bytes(copying(edit))
    return path


@pytest.mark.parametrize("name", ["weights.bin", "data/weights.bin"])
def test_weights_may_lie_in_another_file(name, tmp_path):
    path = external(tmp_path, name)
    assert is_mapped(constant_of(path))
    np.testing.assert_array_equal(result(path), WEIGHTS)


@pytest.mark.parametrize("name", ["../outside.bin", "{}/outside.bin", "link.bin", "", "a\0b"])
def test_a_path_cannot_leave_the_folder(name, tmp_path):
    path = external(tmp_path, name.format(tmp_path))
    (path.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(bridge.InvalidModel, match="not inside its folder"):
        bridge.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "absent.bin"}, "absent.bin.*no such file"),
        ({"name": "data"}, "no such file"),
        ({"offset": 4}, "weights.bin.* ends at byte 51"),
        ({"length": 47}, "has 47 bytes"),
        ({"id": 1}, "external buffer 2147483653"),
        ({"group": 2}, "external buffer group 2"),
        ({"packing": "tiled"}, "unknown packing"),
    ],
)
def test_a_bad_external_buffer_is_named(changes, message, tmp_path):
    with pytest.raises(bridge.BridgeError, match=message):
        bridge.load(external(tmp_path, **changes))


def test_external_buffers_need_a_path(tmp_path):
    with pytest.raises(bridge.InvalidModel, match="Load it by its path"):
        bridge.load(external(tmp_path).read_bytes())


def changed(weights, path, value):
    """The model, with one field of its first tensor, such as `sparsity.blockMap`, replaced."""

    def edit(model):
        *steps, last = path.split(".")
        table = model.subgraphs[0].tensors[0]
        for step in steps:
            table = table[int(step)] if step.isdigit() else getattr(table, step)
        setattr(table, last, value)

    return model_of(weights, edit=edit)


def diagonal():
    return sparse(const(np.kron(np.eye(2, dtype=np.float32), np.ones((1, 2), np.float32))), (1, 2))


DAMAGE = [
    (const(i4[5]), "shape", [7], "has 3 bytes"),
    (const(i4[5]), "shape", [-5], "negative size"),
    (diagonal(), "sparsity.traversalOrder", [0, 1, 1], "traversal order"),
    (diagonal(), "sparsity.dimMetadata", [], "traversal order"),
    (diagonal(), "sparsity.blockMap", [2], "block map"),
    (diagonal(), "sparsity.dimMetadata.2.denseSize", 3, "block size"),
    (diagonal(), "sparsity.dimMetadata.0.denseSize", 3, "dense size"),
    (diagonal(), "sparsity.dimMetadata.1.format", 2, "format"),
    (diagonal(), "sparsity.dimMetadata.1.arraySegments", None, "segments"),
    (diagonal(), "sparsity.dimMetadata.1.arraySegments.values", [0, 2, 1], "segments"),
    (diagonal(), "sparsity.dimMetadata.1.arraySegments.values", [0, 1, 3], "segments"),
    (diagonal(), "sparsity.dimMetadata.1.arrayIndices.values", [0, 2], "indices"),
    (diagonal(), "sparsity.dimMetadata.1.arrayIndices.values", [-1, 1], "indices"),
    (diagonal(), "type", schema.TensorType.FLOAT64, "has 16 bytes"),
    (blockwise(i4[2, 8], 4), "quantization.details.blockSize", 0, "blocks of"),
    (blockwise(i4[2, 8], 4), "quantization.details.blockSize", 2, "4 scales for 8 blocks"),
    (blockwise(i4[2, 8], 4), "quantization.details.scales", 9, "tensor 9"),
    (blockwise(i4[2, 8], 4), "quantization.details.zeroPoints", 0, "impossible"),
    (multi_axis(i8[2], [0], np.ones(2)), "quantization.details.quantizedDimensions", [1], "dimen"),
]


@pytest.mark.parametrize(("weights", "path", "value", "message"), DAMAGE)
def test_damage_is_named(weights, path, value, message):
    with pytest.raises(bridge.InvalidModel, match=f"damaged: .*{message}"):
        bridge.load(changed(weights, path, value))


def test_a_truncated_buffer_is_named():
    with pytest.raises(bridge.InvalidModel, match="before its data at 4294967344"):
        bridge.load(at_offset(2**32))


def test_scales_must_be_constant():
    with pytest.raises(bridge.UnsupportedModel, match="not constant"):
        bridge.load(changed(blockwise(i4[2, 8], 4), "quantization.details.scales", 1))
