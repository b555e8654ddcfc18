"""Rules for `kernels="xnnpack"`: what LiteRT's default interpreter computes on x86-64.

It gives XNNPACK the nodes that the delegate accepts, and the optimized builtin kernels the rest.
A rule here declines wherever that agrees with the reference kernel. See `docs/kernels.md`.
"""

from lowerings.tfl.xnnpack import (
    binary,
    conv,
    dense,
    floats,
    pool,
    quantize,
    reduce,
    resize,
    softmax,
    unary,
)

__all__ = [
    "binary",
    "conv",
    "dense",
    "floats",
    "pool",
    "quantize",
    "reduce",
    "resize",
    "softmax",
    "unary",
]
