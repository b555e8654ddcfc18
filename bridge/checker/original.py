"""What `check` asks of a model's original runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from bridge.ir import Node
from bridge.program import Program

Calls: TypeAlias = Sequence[Sequence[np.ndarray]]
"""For each of several consecutive calls, a list of arrays."""
Answers: TypeAlias = Callable[[Node, Sequence[Any]], Sequence[np.ndarray | None]]
"""A node's results on these operands, each None if the runtime cannot tell."""


class Original(Protocol):
    program: Program
    runtime: str
    kernels: str

    def outputs(self, calls: Calls) -> Calls: ...

    def other_opinions(self, calls: Calls) -> Iterator[Calls]:
        """From other kernels, which may differ only by float rounding."""

    def answers(self, calls: Calls) -> Iterator[Answers]:
        """For each call."""
