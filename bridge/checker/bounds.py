"""How far apart two results are, and how far apart they may be."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from bridge.checker.report import Comparison
from bridge.evaluator.problems import rules_for
from bridge.ir import Function, Node
from bridge.ir.graph import reachable
from bridge.passes.cut import pure_part, uses_state
from lowerings.types import TensorType

RELATIVE_BOUND = 1e-4
"""Of a float32 tensor's largest magnitude: room for sums taken in another order."""


def compare(
    name: str, got: Sequence[np.ndarray], want: Sequence[np.ndarray], allowed: float
) -> Comparison:
    gaps = np.concatenate([distances(a, b).ravel() for a, b in zip(got, want, strict=True)])
    type = str(TensorType(want[0].shape, want[0].dtype))
    outside, error = int((gaps > allowed).sum()), float(gaps.max(initial=0))
    return Comparison(name, type, gaps.size, outside, error, allowed)


def distances(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return np.full(max(want.size, 1), np.inf)
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    with np.errstate(invalid="ignore"):
        gaps = np.abs(got.astype(wide) - want.astype(wide))
        if not is_inexact(want.dtype):  # float64 cannot tell large integers apart.
            gaps = np.maximum(gaps, 1)
        equal = (got == want) | ((got != got) & (want != want))
    return np.where(equal, 0, np.where(np.isnan(gaps), np.inf, gaps))


def rounding_bound(want: Sequence[np.ndarray]) -> float:
    """What a tensor's type allows."""
    dtype = want[0].dtype
    if not is_inexact(dtype):
        return 0
    info = jnp.finfo(dtype)
    relative = 4 * float(info.eps) if info.bits < 32 else RELATIVE_BOUND ** (info.bits // 32)
    # A clamped infinity says nothing about the size of its neighbours.
    sizes = (np.abs(y)[np.abs(y) < info.max] for y in want)
    return relative * max(float(size.max(initial=0)) for size in sizes)


def rounds_floats(function: Function, output: int) -> bool:
    """Whether float arithmetic lies behind an output. If not, it must be equal bit for bit."""
    part = pure_part(function, [output])
    behind = function if any(map(uses_state, part.nodes)) else part
    return any(_rounds(node) for inner in reachable([behind]) for node in inner.nodes)


def is_inexact(dtype: np.dtype) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def _rounds(node: Node) -> bool:
    floats = any(isinstance(v.type, TensorType) and is_inexact(v.type.dtype) for v in node.outputs)
    moves = any(rule.moves for rule in rules_for(node, "reference"))
    return floats and not moves and node.op != "tfl.dequantize"
