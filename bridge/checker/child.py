"""The process in which an original runtime runs, since those abort on some models and inputs."""

from __future__ import annotations

import contextlib
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, Self

from bridge.errors import OracleFailed
from bridge.text import printable


class Child:
    """Runs one of the worker scripts beside this file, and is replaced if a request kills it."""

    def __init__(self, script: str) -> None:
        self._script = Path(__file__).with_name(script)
        self._lock = threading.Lock()
        self._process: Any = self._start()

    def ask(self, runtime: str, function: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                pickle.dump((function, arguments), self._process.stdin)
                self._process.stdin.flush()
                reply = pickle.load(self._process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                reply = f"its process died with status {self._process.wait()}"
                self.close()
                self._process = self._start()
        if isinstance(reply, str):
            raise OracleFailed(f"{runtime} cannot run this: {printable(reply)}")
        return reply

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError):
            self._process.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", Path(__file__).with_name("serve.py"), self._script]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [*map(str, command)], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
