"""Writes transformers with a dynamic batch and length as SavedModels, with what TensorFlow computes at two sizes.

    python benchmarks/make_dynamic_transformers.py OUT_DIR [NAME...]

Needs tensorflow, tf-keras, transformers==4.49.0 and safetensors==0.4.5. `dynamic_transformers.py` reads OUT_DIR.
"""

import os
import sys
from pathlib import Path

import numpy as np

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased",
    "distilbert/distilgpt2",
    "openai/whisper-tiny",
]
SIZES = [(1, 16), (3, 41)]


def text_model(tf, model):
    def serve(input_ids, attention_mask):
        return {"hidden": model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state}

    rng = np.random.default_rng(0)
    calls = [
        {
            "input_ids": rng.integers(model.config.vocab_size, size=(batch, length), dtype=np.int32),
            "attention_mask": (np.arange(length) < length - 5 * np.arange(batch)[:, None]).astype(np.int32),
        }
        for batch, length in SIZES
    ]
    return serve, [tf.TensorSpec([None, None], tf.int32, key) for key in calls[0]], calls, model.variables


def speech_encoder(tf, model):
    encoder = model.get_encoder()

    def serve(features):
        return {"hidden": encoder(features).last_hidden_state}

    rng = np.random.default_rng(0)
    calls = [{"features": rng.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)} for batch in (1, 2)]
    return serve, [tf.TensorSpec([None, 80, 3000], tf.float32, "features")], calls, encoder.variables


def write(name, folder):
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow as tf
    import transformers

    model = transformers.TFAutoModel.from_pretrained(name)
    serve, specs, calls, variables = (speech_encoder if "whisper" in name else text_model)(tf, model)
    module = tf.Module()
    module.weights = list(variables)
    module.serve = tf.function(serve, input_signature=specs)
    tf.saved_model.save(module, str(folder / "saved_model"), signatures=module.serve)
    arrays = {}
    for index, inputs in enumerate(calls):
        outputs = serve(**{key: tf.constant(value) for key, value in inputs.items()})
        arrays |= {f"{index}/in/{key}": value for key, value in inputs.items()}
        arrays |= {f"{index}/out/{key}": value.numpy() for key, value in outputs.items()}
    np.savez(folder / "io.npz", **arrays)


if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        folder = Path(sys.argv[1], name.split("/")[-1])
        if not (folder / "io.npz").exists():
            write(name, folder)
