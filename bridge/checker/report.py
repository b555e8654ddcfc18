"""What a check found."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

from bridge.text import count, printable, quote


@dataclass(frozen=True)
class Comparison:
    """One tensor over all the calls."""

    name: str
    type: str
    values: int
    outside: int
    """How many of the values are further off than `allowed`."""
    error: float
    """The largest difference. It is infinite if shapes, types, NaNs or infinities disagree."""
    allowed: float

    @property
    def ok(self) -> bool:
        return self.error <= self.allowed

    def __str__(self) -> str:
        if not self.error:
            return f"all {count(self.values, 'value')} equal"
        text = f"off by up to {self.error:.3g}, allowed {self.allowed:.3g}"
        return text if self.ok else f"{self.outside} of {self.values} values differ: {text}"


@dataclass(frozen=True)
class Divergence:
    """The first op that differs when it is given the original runtime's own inputs."""

    op: str
    name: str
    node: int
    error: float


@dataclass(frozen=True)
class Report:
    """True if the outputs are equivalent."""

    model: str
    device: str
    runtime: str
    kernels: str
    calls: int
    seeded_inputs: bool
    outputs: tuple[Comparison, ...]
    first_divergence: Divergence | None

    @property
    def ok(self) -> bool:
        return all(output.ok for output in self.outputs)

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """For JSON, which has no infinity: such an error is None."""

        def finite(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {k: None if v == math.inf else v for k, v in pairs}

        fields = asdict(self, dict_factory=finite)
        pairs = zip(fields["outputs"], self.outputs, strict=True)
        return {"ok": self.ok, **fields, "outputs": [{**d, "ok": c.ok} for d, c in pairs]}

    def __str__(self) -> str:
        exact = not any(output.error for output in self.outputs)
        verdict = "identical to" if exact else "equivalent to" if self.ok else "DIFFERS from"
        inputs = "seeded made-up inputs" if self.seeded_inputs else "the given inputs"
        lines = [
            f"{self.model} on {self.device}: {verdict} {self.runtime} ({self.kernels} kernels), "
            f"over {count(self.calls, 'call')} on {inputs}",
            *(f"  {quote(output.name)} {output.type}: {output}" for output in self.outputs),
        ]
        if first := self.first_divergence:
            place = f"node {first.node} {quote(first.name)}, {printable(first.op)}"
            lines.append(f"The first op to differ on equal inputs: {place}, by {first.error:.3g}")
        elif not self.ok:
            lines.append("No one op differs on equal inputs, so small differences have added up.")
        return "\n".join(lines)
