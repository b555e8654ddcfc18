"""Descriptions of operands: `f32[2, 3]`, `const(qi8(0.1, 3)[4])`, `given([1, 2], i64)`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import ml_dtypes
import numpy as np

SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, -2.5, 1e-20, 1e20, -1e20, np.inf, -np.inf, np.nan]


class Dynamic(int):
    """A size that the file leaves open, and that lowered text must keep symbolic."""

    def __repr__(self):
        return f"{int(self)}?"


B = Dynamic(2)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An element type until it is indexed with a shape. A scalar is `f32[()]`."""

    element: str
    shape: tuple | None = None
    scales: tuple = ()
    zero_points: tuple = ()
    axis: int = 0
    role: str = "input"
    values: np.ndarray | None = None
    range: tuple | None = None
    edit: Callable | None = None

    def __getitem__(self, shape):
        return replace(self, shape=tuple(shape) if np.iterable(shape) else (shape,))

    __iter__ = None

    @property
    def dtype(self):
        return np.dtype(self.element)

    @property
    def type(self):
        """The element type alone, with its quantization."""
        return Tensor(self.element, None, self.scales, self.zero_points, self.axis)

    def within(self, low, high):
        """Draw values from this range, both ends included."""
        return replace(self, range=(low, high))

    def edited(self, edit):
        """Let `edit(TensorT, SubGraphT, ModelT)` change what the builder wrote."""
        return replace(self, edit=edit)

    def sample(self, rng):
        if self.values is not None:
            return self.values
        if self.element == "bool":
            return np.asarray(rng.random(self.shape) < 0.5)
        if "int" in self.element:
            info = ml_dtypes.iinfo(self.dtype)
            whole = (info.min, info.max) if info.bits <= 16 else (max(info.min, -1000), 1000)
            wide = np.uint64 if self.element == "uint64" else np.int64
            drawn = rng.integers(*(self.range or whole), self.shape, wide, endpoint=True)
            return np.asarray(drawn).astype(self.dtype)
        real, imaginary = rng.uniform(*(self.range or (-2, 2)), (2, *self.shape))
        drawn = real + 1j * imaginary if "complex" in self.element else real
        return np.asarray(drawn).astype(self.dtype)

    def __repr__(self):
        shape = "" if self.shape is None else f"[{','.join(map(str, self.shape))}]"
        return f"{'q' * bool(self.scales)}{self.element}{shape}"


f16, bf16, f32, f64 = map(Tensor, ["float16", "bfloat16", "float32", "float64"])
i4, i8, i16, i32, i64 = map(Tensor, ["int4", "int8", "int16", "int32", "int64"])
u8, u16, u32, u64 = map(Tensor, ["uint8", "uint16", "uint32", "uint64"])
boolean, c64, c128 = map(Tensor, ["bool", "complex64", "complex128"])
resource, string = Tensor("resource", ()), Tensor("string")


def quantized(element, scale, zero_point=0, axis=0):
    """A list of scales gives one for each index along `axis`."""
    scales = np.atleast_1d(np.float32(scale))
    zero_points = np.broadcast_to(zero_point, scales.shape)
    return Tensor(element, None, tuple(scales.tolist()), tuple(zero_points.tolist()), axis)


qi2, qi4, qi8, qu8, qi16, qi32, qi64 = (
    partial(quantized, name)
    for name in ["int2", "int4", "int8", "uint8", "int16", "int32", "int64"]
)


def given(values, type=None):
    """An input with these values. Python's ints are int32 and its floats float32."""
    array = np.asarray(values)
    if type is None:
        narrow = {} if isinstance(values, np.ndarray | np.generic) else {"i": i32, "f": f32}
        type = narrow.get(array.dtype.kind, Tensor(array.dtype.name))
    with np.errstate(over="ignore", invalid="ignore"):
        return replace(type, shape=array.shape, values=array.astype(type.dtype))


def const(values, type=None):
    """A constant: these values, or random ones for a description such as `f32[3, 3]`."""
    return replace(values if isinstance(values, Tensor) else given(values, type), role="constant")


def variable(tensor):
    return replace(tensor, role="variable")


def every_code(type):
    info = ml_dtypes.iinfo(type.dtype)
    return given(np.arange(info.min, info.max + 1), type)


def pick(rng, *options):
    return options[rng.integers(len(options))]


def any_shape(rng, rank=None, most=6):
    rank = rng.integers(1, 5) if rank is None else rank
    return tuple(rng.integers(1, most + 1, rank).tolist())


def any_quantized(rng, element="int8", span=(0.5, 30)):
    """A type whose codes span about this much. Powers of two, which make ties, come often."""
    info = ml_dtypes.iinfo(np.dtype(element))
    scale = np.exp(rng.uniform(*np.log(span))) / 2**info.bits
    if rng.random() < 0.3:
        scale = 2.0 ** np.round(np.log2(scale))
    zero_point = int(rng.integers(info.min, info.max + 1)) if info.bits == 8 else 0
    return quantized(element, scale, zero_point)
