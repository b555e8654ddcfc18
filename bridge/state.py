"""A module's state: what it starts as, and what it is now."""

from __future__ import annotations

import functools
import threading

import numpy as np

from bridge.ir import Module
from bridge.program import State
from lowerings.context import Target


class Store:
    """Shared by all the signatures of one loaded model."""

    def __init__(self, module: Module, target: Target) -> None:
        self.module, self.target = module, target
        self.lock = threading.Lock()
        self.current: State | None = None

    @functools.cached_property
    def initial(self) -> State:
        return {v.name: np.array(v.initial) for v in self.module.variables}
