"""LiteRT as an oracle."""

from __future__ import annotations

import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from bridge.errors import OracleFailed
from bridge.text import printable

RESOLVERS = {
    "reference": "BUILTIN_REF",
    "optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "AUTO",
}


class LiteRT:
    """A child process that runs models, and that is replaced if one kills it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Any = self._start()

    def run(
        self,
        source: Path | bytes,
        kernels: str,
        calls: Sequence[dict[int, np.ndarray]],
        fetch: Sequence[int],
        subgraph: int = 0,
        keep_all: bool = False,
        cut: tuple[list[int], ...] | None = None,
    ) -> list[list[Any]]:
        """The tensors numbered `fetch` after each of several consecutive calls.

        `cut` gives the subgraph other inputs, outputs and operators, by their numbers.
        """
        model = source if isinstance(source, bytes) else str(source)
        request = (model, RESOLVERS[kernels], subgraph, list(calls), list(fetch), keep_all, cut)
        with self._lock:
            try:
                pickle.dump(request, self._child.stdin)
                self._child.stdin.flush()
                reply = pickle.load(self._child.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                reply = f"its process died with status {self._child.wait()}"
                self.close()
                self._child = self._start()
        if isinstance(reply, str):
            raise OracleFailed(f"LiteRT's {kernels} kernels cannot run this: {printable(reply)}")
        return reply

    def close(self) -> None:
        self._child.kill()
        with contextlib.suppress(OSError):
            self._child.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    @staticmethod
    def _start() -> subprocess.Popen[bytes]:
        script = Path(__file__).with_name("litert_worker.py")
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [sys.executable, "-P", script], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
