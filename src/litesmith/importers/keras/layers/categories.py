"""Layers that turn tokens into indices, by a vocabulary or a hash, and indices into vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.registry import UNSUPPORTED_HINT, lowering
from litesmith.importers.keras.tensor import Tensor, as_value, tf_op
from litesmith.importers.keras.vocabularies import LOOKUPS, vocabulary_of
from litesmith.ir import dtypes

_MASKED = -2
"""The index of the mask token where indices are encoded, which drops it."""

_CROSS_SEED, _CROSS_FACTOR = 0xDECAFCAFFE, 0xC6A4A7935BD1E995 - (1 << 64)


@lowering("CategoryEncoding")
def category_encoding(layer: Layer, x: Tensor, count_weights: Tensor | None = None) -> Tensor:
    return _encoded(layer, x, layer.config["num_tokens"], count_weights)


@lowering("Discretization")
def discretization(layer: Layer, x: Tensor) -> Tensor:
    boundaries = layer.config.get("bin_boundaries")
    if boundaries is None:
        raise ConversionError("the file does not hold the bins that this Discretization learned", hint=UNSUPPORTED_HINT)
    bins = ops.digitize(ops.cast(x, "float32"), np.asarray(boundaries, np.float32))
    if layer.config.get("output_mode", "int") != "int":
        return _encoded(layer, bins, len(boundaries) + 1)
    return ops.cast(bins, "int64") if layer.version < (3, 0) or layer.dtype == "int64" else bins


@lowering("IntegerLookup", "StringLookup")
def lookup(layer: Layer, x: Tensor) -> Tensor:
    config, vocabulary = layer.config, vocabulary_of(layer.spec)
    tokens, start, mask_token = vocabulary.tokens, vocabulary.start, vocabulary.mask_token
    dtype = dtypes.STRING if layer.spec.kind == "StringLookup" else dtypes.I64
    buckets, mode = config.get("num_oov_indices", 1), config.get("output_mode", "int")
    entries = dict(enumerate(tokens[start:], start))
    if mask_token is not None:
        entries[0 if mode == "int" else _MASKED] = mask_token
    indices, keys = np.array(list(entries), np.int64), np.array(list(entries.values()), dtype.numpy)
    if config.get("invert"):
        unknown = np.array(vocabulary.oov_token, dtype.numpy)
        found = layer.tables.find(ops.cast(x, "int64"), indices, keys, unknown, layer.path)
        return found if dtype is dtypes.STRING else ops.cast(found, config.get("vocabulary_dtype", "int64"))
    x = Tensor(as_value(x, dtype))
    found = layer.tables.find(x, keys, indices, np.array(start - 1 if buckets == 1 else -1, np.int64), layer.path)
    if buckets > 1:
        is_hashed = dtype is dtypes.STRING or config.get("oov_method") == "farmhash"
        bucket = _hashed(layer, x, buckets) if is_hashed else x % buckets
        found = ops.where(found == -1, bucket + (start - buckets), found)
    if mode == "int":
        return found
    depth = config["max_tokens"] if config.get("pad_to_max_tokens") else len(tokens)
    encoded = _encoded(layer, found, depth)
    return encoded if vocabulary.idf_weights is None else encoded * vocabulary.idf_weights


@lowering("Hashing")
def hashing(layer: Layer, x: Tensor) -> Tensor:
    bins, mask_value = layer.config["num_bins"], layer.config.get("mask_value")
    if mask_value is None or bins == 1:
        return _bins_or_encoded(layer, _hashed(layer, x, bins))
    indices = _hashed(layer, x, bins - 1) + 1
    return _bins_or_encoded(layer, ops.where(x == mask_value, 0, indices))


@lowering("HashedCrossing")
def hashed_crossing(layer: Layer, features: Sequence[Tensor]) -> Tensor:
    """As TensorFlow's SparseCross, which chains the integers themselves into a 64-bit word."""

    word, bins = ops.cast(_CROSS_SEED, "int64"), layer.config["num_bins"]
    for feature in features:
        mixed = _folded(_integers(layer, feature) * _CROSS_FACTOR) * _CROSS_FACTOR
        word = ops.bitwise_xor(ops.bitwise_xor(word, _CROSS_FACTOR), mixed) * _CROSS_FACTOR
        word = _folded(_folded(word) * _CROSS_FACTOR)
    return _bins_or_encoded(layer, (word % bins + ops.cast(word < 0, "int64") * ((1 << 64) % bins)) % bins)


def _folded(word: Tensor) -> Tensor:
    """`word ^ (word >> 47)`, with the word read as unsigned."""
    high = ops.view(ops.expand_dims(word, -1), "int32")[..., 1]
    return ops.bitwise_xor(word, ops.cast(ops.right_shift(high, 15) % (1 << 17), "int64"))


def _integers(layer: Layer, x: Tensor) -> Tensor:
    if x.value.dtype is dtypes.STRING:
        raise ConversionError(
            f"this {layer.spec.kind} hashes strings, and no builtin operator reads the bytes of a string",
            hint=f"compute its result in the app, and cut the model there with --input {layer.name}=SHAPE",
        )
    return ops.cast(x, "int64")


def _hashed(layer: Layer, x: Tensor, bins: int) -> Tensor:
    (text,) = tf_op("AsString", (x if x.dtype == "int32" else _integers(layer, x)).value)
    if (salt := layer.config.get("salt")) is None:
        return tf_op("StringToHashBucketFast", text.value, num_buckets=bins)[0]
    return tf_op("StringToHashBucketStrong", text.value, num_buckets=bins, key=ops.per_axis(salt, 2))[0]


def _bins_or_encoded(layer: Layer, indices: Tensor) -> Tensor:
    if layer.config.get("output_mode", "int") == "int":
        return ops.cast(indices, "int64" if layer.version < (2, 7) else layer.dtype)
    return _encoded(layer, indices, layer.config["num_bins"])


def _encoded(layer: Layer, indices: Tensor, depth: int, weights: Tensor | None = None) -> Tensor:
    mode = layer.config.get("output_mode", "multi_hot")
    is_lookup = layer.spec.kind in LOOKUPS
    dtype = layer.dtype if not is_lookup else "int64" if layer.version >= (3, 0) and mode != "tf_idf" else "float32"
    if mode == "one_hot":
        keeps_last_axis = layer.spec.kind == "CategoryEncoding" and (3, 0) <= layer.version < (3, 4)
        is_column = indices.ndim > 1 and indices.shape[-1] == 1 and not keeps_last_axis
        return ops.one_hot(ops.squeeze(indices, -1) if is_column else indices, depth, dtype=dtype)
    hits = ops.one_hot(indices, depth, dtype=dtype)
    if mode in ("count", "tf_idf"):
        return ops.sum(hits if weights is None else hits * ops.expand_dims(weights, -1), int(indices.ndim > 1))
    return ops.amax(hits, int(indices.ndim > 1))
