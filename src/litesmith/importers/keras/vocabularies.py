"""The vocabularies of lookup layers: listed in their settings, or adapted and stored with their weights."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras.config import MALFORMED_CONFIG, LayerSpec, decode
from litesmith.ir import Array, Dense, dtypes

LOOKUPS = ("IntegerLookup", "StringLookup", "TextVectorization")

_TEXT_SETTINGS = (
    "standardize", "split", "ngrams", "output_mode", "output_sequence_length", "max_tokens", "pad_to_max_tokens",
    "num_oov_indices", "mask_token", "salt",
)  # fmt: skip


class Vocabulary(NamedTuple):
    """A lookup layer's tokens by index, as integers or as bytes."""

    tokens: list[Any]
    start: int
    """The index of the first ordinary token. The mask token and the out-of-vocabulary buckets come before it."""

    mask_token: Any
    oov_token: Any
    idf_weights: Array | None


def stored_vocabulary(content: bytes) -> Dense:
    """A vocabulary file as a weight, so that it follows its layer wherever that is shared."""
    lines = content.split(b"\n")
    if len(lines) > 1 and all(line.endswith(b"\r") for line in lines[:-1]):  # It was written on Windows.
        lines = content.split(b"\r\n")
    return Dense.of(np.array(lines, object))


def vocabulary_of(spec: LayerSpec) -> Vocabulary:
    config, is_text = spec.config, spec.kind == "TextVectorization"
    is_int = config.get("output_mode", "int") == "int"

    def token(item: Any) -> Any:
        if item is None or spec.kind == "IntegerLookup":
            return None if item is None else int(item)
        return item if isinstance(item, bytes) else str(item).encode()

    mask_token = token("" if is_text and is_int else config.get("mask_token"))
    oov_token = token(config.get("oov_token", -1 if spec.kind == "IntegerLookup" else "[UNK]"))
    TABLE_ELEMENTS.check(buckets := config.get("num_oov_indices", 1))
    special = [mask_token] * (mask_token is not None and is_int) + [oov_token] * buckets
    listed = [token(item) for item in _listed(spec)]
    tokens = listed if listed[: len(special)] == special else special + listed
    if config.get("vocabulary_size") not in (None, len(tokens)) and not config.get("pad_to_max_tokens"):
        raise ConversionError(
            f"its vocabulary has {len(tokens)} tokens in the file, and had {config['vocabulary_size']} in Keras",
            hint="a token with a line break in it cannot be stored; pass the vocabulary to the layer as a list",
        )
    weights = (
        _idf_weights(spec, len(tokens), len(tokens) - len(listed)) if config.get("output_mode") == "tf_idf" else None
    )
    return Vocabulary(tokens, len(special), mask_token, oov_token, weights)


def _listed(spec: LayerSpec) -> list[Any]:
    for weight in spec.weights:
        if weight.dtype is dtypes.STRING:
            lines: list[bytes] = weight.array().tolist()
            for line in lines:
                line.decode()  # Keras writes the file in the system's encoding, and looks tokens up in UTF-8.
            return lines
    listed = decode(spec.config.get("vocabulary"))
    if listed is None or isinstance(listed, str):
        raise ConversionError(
            "the file does not hold this layer's vocabulary",
            hint="pass the vocabulary to the layer as a list, or save the adapted model as a .keras file with Keras 3",
        )
    return list(listed.tolist() if isinstance(listed, np.ndarray) else listed)


def _idf_weights(spec: LayerSpec, count: int, added: int) -> Array:
    """One weight for each index. Listed ones lack those of the `added` special tokens, which get the mean."""
    stored = [weight.array() for weight in spec.weights if weight.dtype.is_float]
    if stored:
        return stored[0]
    listed = np.array(decode(spec.config["idf_weights"]), np.float32)
    spare = spec.config["max_tokens"] - count if spec.config.get("pad_to_max_tokens") else 0
    TABLE_ELEMENTS.check(spare)
    return np.pad(listed, (added, spare), constant_values=(listed.mean(), 0))


def text_lookups_in(cut: LayerSpec) -> dict[str, dict[str, Any]]:
    """Describes the string lookups of a layer that is cut off, by name, so that an app can do their work."""
    described = {}
    for spec in cut.walk():
        if spec.kind in ("StringLookup", "TextVectorization"):
            try:
                vocabulary = vocabulary_of(spec)
            except (ConversionError, *MALFORMED_CONFIG) as error:
                cause = error.problems[0].message if isinstance(error, ConversionError) else error
                warnings.warn(f"the vocabulary of '{spec.name}' is not written: {cause}", stacklevel=2)
                continue
            settings = {key: spec.config[key] for key in _TEXT_SETTINGS if key in spec.config}
            described[spec.name] = {"class": spec.kind, **{key: _plain(value) for key, value in settings.items()}}
            described[spec.name]["vocabulary"] = [(token or b"").decode() for token in vocabulary.tokens]
            if vocabulary.idf_weights is not None:
                described[spec.name]["idf_weights"] = vocabulary.idf_weights.tolist()
    return described


def _plain(setting: Any) -> Any:
    """A setting as plain JSON. A function of the user's is called "custom"."""
    value = decode(setting)
    return "custom" if isinstance(value, dict) else value
