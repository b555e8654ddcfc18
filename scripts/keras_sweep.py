"""Export Keras models with random weights, and check each as a SavedModel and as .tflite files.

    python scripts/keras_sweep.py [NAME ...] [--forms saved,float,int8] [--keep FOLDER]

It needs the `tf` extra, and prints a Markdown table.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import bridge

APPLICATIONS = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "Xception": 71,
}
"""One of each family, and the size of its images."""
FORMS = ("saved", "float", "int8")


def application(name: str) -> Any:
    import keras

    size = APPLICATIONS[name]
    # Its preprocessing would squeeze our inputs to within 1% of -1, and their digits with them.
    options = {"include_preprocessing": False} if name == "MobileNetV3Small" else {}
    build = getattr(keras.applications, name)
    return build(include_top=False, weights=None, input_shape=(size, size, 3), **options)


def recurrent(kind: str, unroll: bool = False) -> Any:
    import keras

    x, layer = (
        keras.Input((12, 8)),
        functools.partial(getattr(keras.layers, kind), 16, unroll=unroll),
    )
    y = keras.layers.Bidirectional(layer(return_sequences=True))(x)
    return keras.Model(x, keras.layers.Dense(4)(layer()(y)))


def encoder() -> Any:
    import keras
    from keras import layers

    y = x = keras.Input((16, 32))
    for _ in range(2):
        y = layers.LayerNormalization()(y + layers.MultiHeadAttention(4, 8)(y, y))
        y = layers.LayerNormalization()(y + layers.Dense(32)(layers.Dense(64, "gelu")(y)))
    return keras.Model(x, y)


def front_end() -> Any:
    import keras
    import tensorflow as tf

    def features(wave: Any) -> Any:
        power = tf.abs(tf.signal.stft(wave, 200, 80, 256))
        mel = tf.tensordot(power, tf.signal.linear_to_mel_weight_matrix(16, 129), 1)
        return tf.math.log(mel + 1e-3)

    x = keras.Input((1600,))
    return keras.Model(x, keras.layers.Dense(4)(keras.layers.Lambda(features)(x)))


MODELS: dict[str, Callable[[], Any]] = {
    **{name: functools.partial(application, name) for name in APPLICATIONS},
    "LSTM": functools.partial(recurrent, "LSTM"),
    "GRU": functools.partial(recurrent, "GRU"),
    "Encoder": encoder,
    "FrontEnd": front_end,
}


def export(name: str, folder: Path, forms: list[str]) -> None:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model, rng = MODELS[name](), np.random.default_rng(0)
    data = rng.uniform(-1, 1, (8, *model.input_shape[1:])).astype(np.float32)
    # Without statistics of their own, deep random networks give the same output for any input.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    model(data, training=True)
    with contextlib.redirect_stdout(io.StringIO()):
        model.export(folder / "saved")
    for form in sorted({*forms} - {"saved"}):
        if form == "int8" and name in ("LSTM", "GRU"):  # Calibrating their loops aborts.
            model = recurrent(name, unroll=True)
        # The converter takes loops and FFTs only frozen and with a fixed batch.
        function = tf.function(model).get_concrete_function(tf.TensorSpec((1, *data.shape[1:])))
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        if form == "int8":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([x[None]] for x in data)
        (folder / form).write_bytes(converter.convert())


def verdict(path: Path) -> str:
    if not path.exists():
        return "not converted"
    try:
        report = bridge.check(path)
    except bridge.OracleFailed:
        return "no oracle"
    except bridge.BridgeError as error:
        return f"FAILED: {' '.join(str(error).split())}"
    if not report.ok:
        return f"DIFFERS: {' '.join(str(report).split())}"
    return "equivalent" if any(output.error for output in report.outputs) else "identical"


def main() -> int:
    parser = argparse.ArgumentParser(description="Check Keras models with random weights.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--forms", type=lambda text: text.split(","), default=list(FORMS))
    parser.add_argument("--keep", type=Path, help="keep the files here, and reuse any that are")
    options = parser.parse_args()
    print(f"| Model | {' | '.join(options.forms)} |\n|---|{'---|' * len(options.forms)}")
    cells = []
    for name in options.names or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / name
            if not all((folder / form).exists() for form in options.forms):
                folder.mkdir(parents=True, exist_ok=True)
                # A fresh process for each, since the converter keeps memory and may abort.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    pool.submit(export, name, folder, options.forms).exception()
            row = [verdict(folder / form) for form in options.forms]
        print(f"| {name} | {' | '.join(row)} |", flush=True)
        cells += row
    return int(not all(cell in ("identical", "equivalent") for cell in cells))


if __name__ == "__main__":
    raise SystemExit(main())
