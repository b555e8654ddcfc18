"""XlaCallModule ops, in a form that TensorFlow reads."""

import jax
import numpy as np
from jax.extend.mlir import deserialize_portable_artifact, serialize_portable_artifact
from jax.interpreters.mlir import make_ir_context

from tests.harness.tensorflow import tf

# isort: split
from tensorflow.compiler.tf2xla.python import xla

TARGET = "1.16.0"


def for_tensorflow(artifact):
    with make_ir_context():
        return serialize_portable_artifact(deserialize_portable_artifact(artifact), TARGET, True)


def call_module(module, xs, types, version=9, platforms=("CPU",), **attributes):
    shapes = [tf.TensorShape(None)] * len(types)
    return xla.call_module(
        xs,
        module=module,
        Tout=types,
        Sout=shapes,
        version=version,
        platforms=platforms,
        **attributes,
    )


def exported(function, platforms=("cpu",), version=9):
    """For a `TfCase`. A dynamic size is `b` in the first axis, and `n` in any other."""

    def build(*xs):
        b, n = jax.export.symbolic_shape("b, n")
        shapes = [[size or (n if k else b) for k, size in enumerate(x.shape)] for x in xs]
        dtypes = [np.dtype(x.dtype.as_numpy_dtype) for x in xs]
        key = str((shapes, dtypes))
        if key not in made:
            with jax.enable_x64(
                any(dtype.name[-2:] == "64" and dtype.kind != "c" for dtype in dtypes)
            ):
                export = jax.export.export(jax.jit(function, keep_unused=True), platforms=platforms)
                made[key] = export(*map(jax.ShapeDtypeStruct, shapes, dtypes))
        types = [tf.as_dtype(y.dtype) for y in made[key].out_avals]
        module = for_tensorflow(made[key].mlir_module_serialized)
        return call_module(module, xs, types, version, [name.upper() for name in platforms])

    made = {}
    build.__name__ = function.__name__
    return build
