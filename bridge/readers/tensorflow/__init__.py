"""SavedModels and GraphDefs, read without TensorFlow."""

from bridge.readers.tensorflow.files import is_model, read_file, read_folder
from bridge.readers.tensorflow.kinds import READ_OPS
from bridge.readers.tensorflow.source import Source

__all__ = ["READ_OPS", "Source", "is_model", "read_file", "read_folder"]
