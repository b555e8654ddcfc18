"""The `.tflite` reader."""

from bridge.readers.tflite.graphs import IDENTIFIER, read

__all__ = ["IDENTIFIER", "read"]
