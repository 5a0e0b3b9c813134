"""The trained models of `guard.py`, each with labelled samples and the score that its users care about.

The small ones are trained here, from a seed, on the data sets that scikit-learn ships.
"""

import functools
import pydoc_data.topics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOBILENET = "models/tinymaix_mobilenet_128/model.h5"
GPT2 = "distilbert/distilgpt2"
CANVAS, CELL = 32, 8


class Subject(NamedTuple):
    make: Callable  # (shared folder) -> the model as a path or a function, its inputs, and their labels.
    score: Callable  # (outputs by name, labels) -> per cent, or a perplexity.
    is_held_out: bool = False  # From the choice of the guard's limits.
    samples: int = 100  # So many are given to litesmith. The rest measure the real loss.
    head: Callable | None = None  # (shared folder, outputs) -> the outputs to score, for a feature extractor.


def only(outputs):
    (array,) = outputs.values()
    return array


def top1(outputs, labels):
    return 100 * np.mean(only(outputs).argmax(-1) == labels)


def same_label(outputs, labels):
    return 100 * np.mean(only(outputs) == labels)


def above_half(outputs, labels):
    return 100 * np.mean((only(outputs)[:, 0] > 0.5) == labels)


def explained_variance(outputs, labels):
    """R squared, averaged over the columns."""
    return 100 * np.mean(1 - np.mean((only(outputs) - labels) ** 2, 0) / labels.var(0))


def perplexity(outputs, labels):
    losses = []
    for logits, tokens in zip(only(outputs), labels, strict=True):
        shifted = logits - logits.max(-1, keepdims=True)
        losses.append(np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(tokens)), tokens])
    return float(np.exp(np.mean(losses)))


def f1_of_detections(outputs, labels):
    """A detection counts from a score of 0.5, and is right with the true class and an overlap of 0.5."""
    if len(outputs) == 1:
        rows = only(outputs)
        boxes = np.concatenate([rows[..., :2] - rows[..., 2:4] / 2, rows[..., :2] + rows[..., 2:4] / 2], -1)
        outputs = {"boxes": boxes, "scores": rows[..., 4:].max(-1), "classes": rows[..., 4:].argmax(-1)}
    right = claimed = 0
    for boxes, scores, classes, truths in zip(*map(outputs.get, ("boxes", "scores", "classes")), labels, strict=True):
        boxes, classes = boxes[scores > 0.5], classes[scores > 0.5]
        claimed += len(boxes)
        for truth in truths:
            shared = (np.minimum(boxes[:, 2:], truth[2:4]) - np.maximum(boxes[:, :2], truth[:2])).clip(0).prod(1)
            overlaps = shared / ((boxes[:, 2:] - boxes[:, :2]).prod(1) + CELL**2 - shared)
            right += np.any((overlaps >= 0.5) & (classes == truth[4]))
    return 200 * right / (claimed + labels.shape[0] * labels.shape[1])


def split(name, share=0.5):
    """A data set of scikit-learn, shuffled: the inputs and labels to train on, and the others."""
    from sklearn import datasets

    x, y = getattr(datasets, f"load_{name}")(return_X_y=True, **({"scaled": False} if name == "diabetes" else {}))
    order, cut = np.random.default_rng(0).permutation(len(x)), int(len(x) * share)
    x, y = x[order].astype(np.float32), y[order]
    return x[:cut], y[:cut], x[cut:], y[cut:]


def trained(make_layers, x, y, loss, epochs, rate=0.005):
    import keras

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype.name), *make_layers(keras.layers)])
    model.compile(keras.optimizers.Adam(rate), loss, steps_per_execution=16)
    model.fit(x, y, epochs=epochs, batch_size=32, verbose=0)
    return model


def from_logits(labels, logits):
    import keras

    return keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)


def perceptron(*widths):
    return lambda layers: [*(layers.Dense(width, "relu") for width in widths[:-1]), layers.Dense(widths[-1])]


def with_scaling_folded(model, x):
    """The model for raw features, as an exporter leaves it that folds the standardization into the first layer."""
    kernel, bias, *rest = model.get_weights()
    kernel = kernel / x.std(0)[:, None]
    model.set_weights([kernel, bias - x.mean(0) @ kernel, *rest])
    return model


def standardized(x):
    return (x - x.mean(0)) / x.std(0)


@functools.cache
def digit_perceptron():
    x, y, *unseen = split("digits")
    return trained(perceptron(64, 32, 10), x, y, from_logits, 20), *unseen


def digit_logits(_):
    model, *unseen = digit_perceptron()
    return lambda x: {"y": model(x)}, *unseen


def digit_logits_with_offset(_):
    model, *unseen = digit_perceptron()
    return lambda x: {"y": model(x) - 900}, *unseen


def digit_labels(_):
    import tensorflow as tf

    model, *unseen = digit_perceptron()
    return lambda x: {"y": tf.argmax(model(x), -1, tf.int32)}, *unseen


def digit_margins(_):
    """Trained on the hinge loss, so that its scores are no logits."""
    x, y, *unseen = split("digits")
    model = trained(perceptron(64, 32, 10), x, np.eye(10)[y], "categorical_hinge", 25)
    return lambda x: {"y": model(x)}, *unseen


def digit_convolutions(_):
    def make(layers):
        parts = [layers.Conv2D(16, 3), layers.BatchNormalization(momentum=0.8), layers.ReLU()]
        return [layers.Reshape((8, 8, 1)), *parts, layers.Conv2D(32, 3, 2, activation="relu"), layers.Flatten(),
                layers.Dense(10, "softmax")]  # fmt: skip

    x, y, *unseen = split("digits")
    model = trained(make, x, y, "sparse_categorical_crossentropy", 10)
    return lambda x: {"y": model(x)}, *unseen


def digit_recurrent(_):
    def make(layers):
        return [layers.Reshape((8, 8)), layers.GRU(40, unroll=True), layers.Dense(10, "softmax")]

    x, y, unseen, labels = split("digits")
    model = trained(make, x / 16, y, "sparse_categorical_crossentropy", 20, 0.01)
    return lambda x: {"y": model(x)}, unseen / 16, labels


def tumours(_):
    import tensorflow as tf

    x, y, *unseen = split("breast_cancer", 0.25)
    model = trained(perceptron(64, 32, 1), standardized(x), y, binary_from_logits, 20)
    model = with_scaling_folded(model, x)
    return lambda x: {"y": tf.sigmoid(model(x))}, *unseen


def binary_from_logits(labels, logits):
    import keras

    return keras.losses.binary_crossentropy(labels, logits, from_logits=True)


def wines(_):
    x, y, *unseen = split("wine", 0.25)
    model = with_scaling_folded(trained(perceptron(96, 3), standardized(x), y, from_logits, 30), x)
    return lambda x: {"y": model(x)}, *unseen


def diabetes(_):
    x, y, unseen, labels = split("diabetes", 0.4)
    model = trained(perceptron(128, 1), standardized(x), standardized(y), "mse", 10, 0.003)
    model = with_scaling_folded(model, x)
    return lambda x: {"y": model(x) * y.std() + y.mean()}, unseen, labels[:, None]


def tumour_measures(_):
    """Predicts the worst area (hundreds), perimeter and concave points (about 0.1) from the other measures."""
    x, _, unseen, _ = split("breast_cancer", 0.4)
    known, wanted = x[:, :20], x[:, [23, 22, 27]]
    model = trained(perceptron(64, 32, 3), standardized(known), standardized(wanted), "mse", 30)
    inputs = (unseen[:, :20] - known.mean(0)) / known.std(0)
    return lambda x: {"y": model(x) * wanted.std(0) + wanted.mean(0)}, inputs, unseen[:, [23, 22, 27]]


def scenes(digits, labels, count):
    """Pictures with one digit in each half. A truth is a box's corners and its class."""
    random = np.random.default_rng(count)
    pictures, truths = np.zeros((count, CANVAS, CANVAS, 1), np.float32), np.zeros((count, 2, 5), np.float32)
    for picture, truth in zip(pictures, truths, strict=True):
        for half in range(2):
            top, left, index = random.integers([CANVAS - CELL, CELL, len(digits)]) + np.array([0, half * 16, 0])
            picture[top : top + CELL, left : left + CELL, 0] = digits[index].reshape(CELL, CELL) / 16
            truth[half] = top, left, top + CELL, left + CELL, labels[index]
    return pictures, truths


@functools.cache
def detector():
    """Gives the centres, the sizes and the class scores of a grid of 8 x 8 anchors."""
    import tensorflow as tf

    def make(layers):
        return [layers.Conv2D(16, 4, 2, "same", activation="relu"), layers.Conv2D(32, 4, 2, "same", activation="relu"),
                layers.Conv2D(48, 3, padding="same", activation="relu"), layers.Conv2D(14, 1)]  # fmt: skip

    def loss(target, raw):
        classes = tf.nn.sigmoid_cross_entropy_with_logits(target[..., 4:], raw[..., 4:])
        boxes = tf.reduce_max(target[..., 4:], -1, keepdims=True) * (raw[..., :4] - target[..., :4]) ** 2
        return tf.reduce_sum(classes, (1, 2, 3)) + 5 * tf.reduce_sum(boxes, (1, 2, 3))

    x, y, *unseen = split("digits")
    pictures, truths = scenes(x, y, 3000)
    targets = np.zeros((len(pictures), 8, 8, 14), np.float32)
    for target, truth in zip(targets, truths, strict=True):
        for top, left, _, _, label in truth.astype(int):
            cell = target[top // 4 + 1, left // 4 + 1]
            cell[:4], cell[4 + label] = (top % 4 / 4, left % 4 / 4, 1, 1), 1
    model, grid = trained(make, pictures, targets, loss, 30), np.float32(np.mgrid[:8, :8].reshape(2, -1).T)

    def anchors(x):
        raw = tf.reshape(model(x), (1, 64, 14))
        return (raw[..., :2] + grid) * 4, raw[..., 2:4] * CELL, tf.sigmoid(raw[..., 4:])

    return anchors, *scenes(*unseen, 500)


def suppressing_detector(_):
    import tensorflow as tf

    anchors, *unseen = detector()

    def detect(x):
        centres, sizes, scores = (each[0] for each in anchors(x))
        boxes, best = tf.concat([centres - sizes / 2, centres + sizes / 2], -1), tf.reduce_max(scores, -1)
        kept = tf.raw_ops.NonMaxSuppressionV4(
            boxes=boxes, scores=best, max_output_size=10, iou_threshold=0.5, score_threshold=-1.0,
            pad_to_max_output_size=True,
        )[0]  # fmt: skip
        found = {"boxes": boxes, "scores": best, "classes": tf.argmax(scores, -1, tf.int32)}
        return {name: tf.gather(each, kept)[None] for name, each in found.items()}

    return detect, *unseen


def raw_detector(_):
    import tensorflow as tf

    anchors, *unseen = detector()
    return lambda x: {"y": tf.concat(anchors(x), -1)}, *unseen


def photos(shared):
    """From -1 to 1. A file's number is its ImageNet class."""
    from PIL import Image

    paths = np.random.default_rng(0).permutation(sorted(shared.glob("images/*.jpg")))
    pixels = np.float32([Image.open(path).convert("RGB").resize((128, 128)) for path in paths])
    return pixels / 127.5 - 1, np.array([int(path.stem) for path in paths])


def mobilenet(shared):
    return shared / MOBILENET, *photos(shared)


def mobilenet_features(shared):
    return shared / "models/arm_mobilenet_v1_025/model.pb", *photos(shared)


def imagenet_head(shared, outputs):
    """The classifier that MobileNet's features were trained for, in float."""
    import h5py

    with h5py.File(shared / MOBILENET) as file:
        layer = file["model_weights/conv_preds"]
        kernel, bias = (layer[name][()] for name in layer.attrs["weight_names"])
    features = only(outputs)
    return {"y": features.reshape(len(features), -1, 256).mean(1) @ kernel[0, 0] + bias}


def manual():
    """The prose of Python's language reference."""
    lines = (line for text in pydoc_data.topics.topics.values() for line in text.splitlines())
    return " ".join(line.strip() for line in lines if len(line.split()) > 7 and not line.startswith("    "))


def windows(tokens, length, count):
    starts = np.random.default_rng(0).integers(len(tokens) - length - 1, size=count)
    rows = np.int32(tokens)[starts[:, None] + np.arange(length + 1)]
    return rows[:, :-1], rows[:, 1:]


def characters(_):
    def make(layers):
        convolutions = [layers.Conv1D(96, 3, padding="causal", activation="relu") for _ in range(2)]
        return [layers.Embedding(128, 32), *convolutions, layers.Dense(128)]

    text = list(manual().encode("ascii", "ignore"))
    model = trained(make, *windows(text[:-40000], 32, 16000), from_logits, 1, 0.01)
    return lambda x: {"y": model(x)}, *windows(text[-40000:], 32, 400)


def distilgpt2(_):
    """GPT-2's decoder in plain TensorFlow, on the published weights."""
    import tensorflow as tf
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    stored = load_file(hf_hub_download(GPT2, "model.safetensors"))
    weights = {name.removeprefix("transformer."): tf.Variable(array) for name, array in stored.items()}
    length, heads, width = 32, 12, 768

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def decode(x):
        x = tf.gather(weights["wte.weight"], x[0]) + weights["wpe.weight"][:length]
        future = np.triu(np.full((length, length), -1e4, np.float32), 1)
        for block in (f"h.{index}" for index in range(6)):
            mixed = tf.reshape(dense(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn"), (length, 3, heads, -1))
            query, key, value = tf.unstack(tf.transpose(mixed, (1, 2, 0, 3)))
            attended = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 8 + future) @ value
            x += dense(tf.reshape(tf.transpose(attended, (1, 0, 2)), (length, width)), f"{block}.attn.c_proj")
            hidden = tf.nn.gelu(dense(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc"), approximate=True)
            x += dense(hidden, f"{block}.mlp.c_proj")
        return {"y": tf.matmul(norm(x, "ln_f"), weights["wte.weight"], transpose_b=True)[None]}

    decode.weights = list(weights.values())
    tokens = Tokenizer.from_file(hf_hub_download(GPT2, "tokenizer.json")).encode(manual()).ids
    return decode, *windows(tokens, length, 48)


SUBJECTS = {
    "digit-logits": Subject(digit_logits, top1),
    "digit-offset": Subject(digit_logits_with_offset, top1),
    "digit-labels": Subject(digit_labels, same_label),
    "digit-convolutions": Subject(digit_convolutions, top1),
    "tumours": Subject(tumours, above_half),
    "diabetes": Subject(diabetes, explained_variance),
    "detector": Subject(suppressing_detector, f1_of_detections),
    "mobilenet": Subject(mobilenet, top1),
    "distilgpt2": Subject(distilgpt2, perplexity, samples=16),
    "digit-margins": Subject(digit_margins, top1, is_held_out=True),
    "digit-recurrent": Subject(digit_recurrent, top1, is_held_out=True),
    "wines": Subject(wines, top1, is_held_out=True, samples=40),
    "tumour-measures": Subject(tumour_measures, explained_variance, is_held_out=True),
    "raw-detector": Subject(raw_detector, f1_of_detections, is_held_out=True),
    "mobilenet-features": Subject(mobilenet_features, top1, is_held_out=True, head=imagenet_head),
    "characters": Subject(characters, perplexity, is_held_out=True),
}
