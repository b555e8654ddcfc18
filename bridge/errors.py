"""The errors that bridge raises. Each message is complete: the CLI prints it and exits with 2."""

import contextlib
from collections.abc import Iterator


class BridgeError(Exception):
    """The base of every error that bridge raises on purpose."""


class InvalidModel(BridgeError):
    """The file is missing, damaged or not a model."""


class UnsupportedModel(BridgeError):
    """The model is sound, but holds ops that bridge cannot lower."""


class InvalidInput(BridgeError, ValueError):
    """An array, a name or an option does not fit the model."""


class DeviceUnavailable(BridgeError):
    """JAX has no device of the kind asked for."""


class RunFailed(BridgeError):
    """An op rejected its data, as it does in the original runtime."""


class OracleFailed(BridgeError):
    """The original runtime could not run the model, so there is nothing to compare with."""


class Damaged(Exception):
    """A file contradicts itself. Readers raise it inside `blamed_on`, which adds the name."""


@contextlib.contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        raise InvalidModel(f"{name} is truncated or damaged: {error}.") from None
    except UnsupportedModel as error:
        raise UnsupportedModel(f"{name}: {error}") from None
