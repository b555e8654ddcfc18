"""Every use of a JAX interface that is not public."""

from __future__ import annotations

import contextlib
from typing import Any

from jax._src import config


def embedding_constants(most_bytes: int) -> Any:
    """A context in which constants up to this size go into the program. Before 0.12, all do."""
    return getattr(config, "embedded_constants_max_bytes", contextlib.nullcontext)(most_bytes)
