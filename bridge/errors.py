"""The errors that bridge raises. Each message is complete: the CLI prints it and exits with 2."""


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
