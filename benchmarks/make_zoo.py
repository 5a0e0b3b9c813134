"""Write the full-size benchmark models as SavedModels, one process each.

    make_zoo.py OUT_DIR [NAME...]

A NAME is a class of keras.applications (seeded random weights, also saved as .keras) or a Hugging Face
model (trained weights). Needs tensorflow-cpu, tf-keras and pillow; the Hugging Face ones also need
transformers==4.49.0 and safetensors==0.4.5, which still load safetensors into TensorFlow models.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ZOO = [
    "MobileNetV2",
    "ResNet50",
    "EfficientNetB0",
    "ConvNeXtTiny",
    "DenseNet121",
    "InceptionV3",
    "MobileNetV3Large",
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-MiniLM-L6-v2",
    "microsoft/resnet-50",
    "google-bert/bert-base-uncased",
    "google/vit-base-patch16-224",
]
TOKENS = 128


def keras_application(name, folder):
    import keras

    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    options = {"include_preprocessing": False} if name.startswith("ConvNeXt") else {}
    model = getattr(keras.applications, name)(weights=None, classifier_activation=None, **options)
    # Fresh biases and batch norms are zeros and ones, which would hide a wrong fold.
    for weight in model.weights:
        if weight.name in ("bias", "beta"):
            weight.assign(rng.normal(0, 0.1, weight.shape))
        elif weight.name == "gamma":
            weight.assign(rng.uniform(0.5, 1.0, weight.shape))
    # Keep the signal from dying out with depth: statistics of a real batch, and layer scales as after training.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
        elif type(layer).__name__ == "LayerScale":
            layer.gamma.assign(rng.uniform(0.2, 0.6, layer.gamma.shape))
    shape = (1, *(size or 224 for size in model.input_shape[1:]))
    model(rng.normal(size=(4, *shape[1:])).astype("float32"), training=True)
    model.save(folder / "model.keras")
    spec = keras.InputSpec(shape=shape, dtype="float32", name="image")
    model.export(str(folder / "saved_model"), input_signature=[spec], verbose=False)


def hugging_face(name, folder):
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow as tf
    import transformers

    if hasattr(transformers.AutoConfig.from_pretrained(name), "vocab_size"):
        model = transformers.TFAutoModel.from_pretrained(name)
        specs = [tf.TensorSpec([1, TOKENS], tf.int32, key) for key in ("input_ids", "attention_mask")]

        def serve(input_ids, attention_mask):
            return {"hidden": model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state}
    else:
        model = transformers.TFAutoModelForImageClassification.from_pretrained(name)
        specs = [tf.TensorSpec([1, 224, 224, 3], tf.float32, "image")]

        def serve(image):
            return {"logits": model(pixel_values=tf.transpose(image, [0, 3, 1, 2])).logits}

        processor = transformers.AutoImageProcessor.from_pretrained(name, use_fast=False)
        scaling = {"mean": processor.image_mean, "std": processor.image_std}
        (folder / "preprocess.json").write_text(json.dumps(scaling))
    module = tf.Module()
    module.weights = list(model.variables)
    module.serve = tf.function(serve, input_signature=specs)
    tf.saved_model.save(module, str(folder / "saved_model"), signatures=module.serve)


if __name__ == "__main__":
    out, names = Path(sys.argv[1]), sys.argv[2:] or ZOO
    for name in names:
        folder = out / name.split("/")[-1]
        if (folder / "saved_model" / "saved_model.pb").exists():
            continue
        if len(names) > 1:
            subprocess.run([sys.executable, __file__, str(out), name], check=True)
        else:
            folder.mkdir(parents=True, exist_ok=True)
            (hugging_face if "/" in name else keras_application)(name, folder)
