"""Train and convert the example classifier. Needs the `example` extra.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository, CC BY 4.0).
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from keras import layers
from sklearn.datasets import load_digits

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
TRAINING_SAMPLES = 1400


def train(images: np.ndarray, labels: np.ndarray) -> keras.Model:
    image = keras.Input((8, 8, 1), name="image")
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    x = x + layers.SeparableConv2D(16, 3, padding="same", activation="relu")(x)
    x = layers.Conv2D(32, 3, activation="relu")(layers.MaxPooling2D()(x))
    x = layers.Dropout(0.3)(layers.Reshape((128,))(x))
    model = keras.Model(image, layers.Dense(10, activation="softmax")(x))
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=60, verbose=0)
    return model


def convert(model: keras.Model, calibration: np.ndarray) -> bytes:
    archive = keras.export.ExportArchive()
    archive.track(model)
    spec = tf.TensorSpec((1, 8, 8, 1), name="image")
    archive.add_endpoint("classify", lambda image: {"scores": model(image)}, [spec])
    with tempfile.TemporaryDirectory() as folder:
        archive.write_out(folder, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["classify"])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in calibration)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        return converter.convert()


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    seen, unseen = slice(TRAINING_SAMPLES), slice(TRAINING_SAMPLES, None)
    content = convert(train(images[seen], digits.target[seen]), images[:200])

    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    classify = interpreter.get_signature_runner()
    scale, zero_point = classify.get_input_details()["image"]["quantization"]
    codes = np.clip(np.round(images[unseen, None] / scale) + zero_point, -128, 127).astype(np.int8)
    labels = digits.target[unseen]
    answers = [classify(image=x)["scores"].argmax() for x in codes]
    print(f"Accuracy on {len(labels)} unseen digits: {np.mean(answers == labels):.1%}")

    EXAMPLES.mkdir(exist_ok=True)
    (EXAMPLES / "digits_int8.tflite").write_bytes(content)
    np.savez(EXAMPLES / "digits_0_to_9.npz", image=codes[np.unique(labels, return_index=True)[1]])


if __name__ == "__main__":
    main()
