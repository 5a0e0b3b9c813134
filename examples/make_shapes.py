"""Trains the example model, which tells discs, squares and crosses apart, and writes it with calibration data.

    python examples/make_shapes.py

Needs TensorFlow and Keras. The pictures are drawn here, from a seed.
"""

from pathlib import Path

import keras
import numpy as np
from keras import layers

HERE = Path(__file__).parent
SIDE = 24


def pictures(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = rng.integers(3, size=count)
    rows, columns = np.mgrid[:SIDE, :SIDE]
    dy, dx = (np.abs(axis - rng.uniform(9, SIDE - 9, (count, 1, 1))) for axis in (rows, columns))
    radius = rng.uniform(5, 8, (count, 1, 1))
    square = np.maximum(dy, dx) < radius
    shapes = np.stack([np.hypot(dy, dx) < radius, square, square & (np.minimum(dy, dx) < 1.5)])
    images = shapes[labels, np.arange(count)] + rng.normal(0, 0.1, (count, SIDE, SIDE))
    return images[..., None].astype(np.float32), labels


def main() -> None:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    x = image = keras.Input((SIDE, SIDE, 1), name="image")
    for convolution, filters in ((layers.Conv2D, 8), (layers.SeparableConv2D, 16), (layers.SeparableConv2D, 32)):
        x = convolution(filters, 3, strides=2, padding="same", use_bias=False)(x)
        x = layers.ReLU(6)(layers.BatchNormalization(momentum=0.9)(x))
    scores = layers.Dense(3, activation="softmax")(layers.GlobalAveragePooling2D()(x))
    model = keras.Model(image, {"scores": scores})
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics={"scores": "accuracy"})
    images, labels = pictures(4096, rng)
    model.fit(images, {"scores": labels}, epochs=4, verbose=2)
    model.export(HERE / "shapes", input_signature=[keras.InputSpec("float32", (1, SIDE, SIDE, 1), name="image")])
    images, labels = pictures(48, rng)
    np.savez_compressed(HERE / "shapes.npz", image=images.round(1), labels=labels)


if __name__ == "__main__":
    main()
