"""StableHLO modules, which jaxlib parses, as functions of the IR."""

from bridge.readers.stablehlo.artifact import opened
from bridge.readers.stablehlo.convert import Converter
from bridge.readers.stablehlo.values import TOKEN

__all__ = ["TOKEN", "Converter", "opened"]
