"""Lookups, hashes, and the cut at a TextVectorization."""

import json

import numpy as np
import pytest

import litesmith
from litesmith import ConversionError, UsageError
from litesmith.cli.main import main
from litesmith.importers import load
from support.end_to_end import Converted, assert_same
from support.keras_models import saved

pytestmark = pytest.mark.slow

WORDS = np.array([["red", "grün", ""], ["blue", "red", "mauve"]], object)
NUMBERS = np.int64([[7, -1, 1 << 40], [0, 7, 12]])
MODES = ("int", "one_hot", "multi_hot", "count", "tf_idf")
EXTREMES = [
    0,
    -(1 << 63),
    (1 << 63) - 1,
    *(sign * (10**n - d) for n in range(1, 19) for d in (0, 3) for sign in (1, -1)),
]


def check_on(keras, folder, x, layers, suffixes=("keras",)):
    import tensorflow as tf

    given = keras.Input(x.shape[1:], dtype="string" if x.dtype == object else x.dtype.name)
    model = keras.Model(given, [layer(given) for layer in layers])
    for suffix in suffixes:
        got = Converted(saved(model, folder / f"model.{suffix}"))([x.astype(str) if x.dtype == object else x])
        assert_same(got, model(tf.constant(x)))


@pytest.mark.parametrize("kind", ["IntegerLookup", "StringLookup"])
def test_adapted_vocabularies(keras, tmp_path, kind):
    x, mask = (WORDS, "blue") if kind == "StringLookup" else (NUMBERS, 12)
    layers = [getattr(keras.layers, kind)(output_mode=mode) for mode in MODES if mode != "one_hot"]
    layers += [getattr(keras.layers, kind)(mask_token=mask, output_mode=mode) for mode in ("int", "count")]
    layers += [getattr(keras.layers, kind)(max_tokens=9, pad_to_max_tokens=True, output_mode="tf_idf")]
    for layer in layers:
        layer.adapt(np.concatenate([x[:1], x[:1, ::-1], x[:, :2].reshape(1, 4)[:, 1:]]).tolist())
    check_on(keras, tmp_path, x, layers)


def test_listed_vocabularies(keras, is_keras3, tmp_path):
    L, words = keras.layers, ["grün", "red"]
    layers = [L.StringLookup(vocabulary=words, mask_token=""), L.StringLookup(vocabulary=words, output_mode="one_hot")]
    layers += [L.StringLookup(vocabulary=words, output_mode="tf_idf", idf_weights=[0.5, 2.0])]
    layers += [L.StringLookup(vocabulary=np.array(words))] if is_keras3 else []  # Keras 2 cannot save that.
    check_on(keras, tmp_path, WORDS[:, :1], layers, ("keras", "h5") if is_keras3 else ("keras",))


def test_inverted_string_lookup(keras, tmp_path):
    x = keras.Input((4,), dtype="int64")
    model = keras.Model(x, keras.layers.StringLookup(vocabulary=["a", "ß"], mask_token="", invert=True)(x))
    ids = np.int64([[3, 0, 1, 9]])
    (words,) = Converted(saved(model, tmp_path / "m.keras"))([ids])
    assert words.tolist() == model(ids).numpy().tolist()


def test_an_adapted_layer_that_models_share(keras, tmp_path):
    (lookup := keras.layers.IntegerLookup()).adapt(NUMBERS[0])
    inner = [keras.Sequential([keras.Input((3,), dtype="int64"), lookup]) for _ in range(2)]
    check_on(keras, tmp_path, NUMBERS, inner)


def test_hashes_of_integers(keras, is_keras3, tmp_path):
    L = keras.layers
    layers = [L.Hashing(1_000_003), L.Hashing(1 << 40, salt=[3, 1 << 62]), L.Hashing(7, 0, 5, output_mode="one_hot")]
    layers += [lambda x: L.HashedCrossing(1009)([x, x // 3]), lambda x: L.HashedCrossing(5, "one_hot")([x, -x])]
    if is_keras3:
        layers += [
            L.IntegerLookup(vocabulary=[10], num_oov_indices=9, oov_method="farmhash", salt=s) for s in (None, 4)
        ]
    check_on(keras, tmp_path, np.int64(EXTREMES)[:, None], layers)
    check_on(keras, tmp_path, NUMBERS.astype(np.int32), [L.Hashing(97), L.Hashing(5, output_mode="count")], ["h5"])


def test_hashes_of_strings_are_refused(keras, tmp_path):
    L, x = keras.layers, keras.Input((1,), dtype="string")
    for layer in (L.Hashing(4, name="h"), L.StringLookup(vocabulary=["a"], num_oov_indices=2, name="h")):
        with pytest.raises(ConversionError, match=r"(?s)hashes strings.*--input h"):
            load(saved(keras.Model(x, layer(x)), tmp_path / "m.keras"))


def test_a_vocabulary_that_keras_stored_wrongly_is_refused(keras, tmp_path):
    (lookup := keras.layers.StringLookup()).adapt(["two\nlines", "one"])
    x = keras.Input((1,), dtype="string")
    with pytest.raises(ConversionError, match="4 tokens in the file, and had 3"):
        load(saved(keras.Model(x, lookup(x)), tmp_path / "m.keras"))


def test_a_cut_at_text_vectorization(keras, tmp_path, capsys):
    import tensorflow as tf

    L, texts = keras.layers, tf.constant([["the café is open"], ["closed, the bar"]])
    (words := L.TextVectorization(output_sequence_length=5, name="words")).adapt(["The café is open.", "the end"])
    layers = [words, L.Embedding(8, 4, mask_zero=True), L.GlobalAveragePooling1D(), L.Dense(2)]
    model = keras.Sequential([keras.Input((1,), dtype="string"), *layers])
    path, out, beside = saved(model, tmp_path / "m.keras"), tmp_path / "out.tflite", tmp_path / "out.vocabulary.json"
    assert main(["convert", str(path), "-o", str(out)]) == 1
    assert "add --input words" in capsys.readouterr().err
    assert not beside.exists()

    assert main(["convert", str(path), "-o", str(out), "--input", "words", "--require-check"]) == 0
    assert str(beside) in capsys.readouterr().err
    assert_same(Converted(out)([words(texts).numpy()]), [model(texts)])
    described = json.loads(beside.read_text("utf-8"))["layers"]["words"]
    assert described["vocabulary"] == words.get_vocabulary()
    assert (described["standardize"], described["output_sequence_length"]) == ("lower_and_strip_punctuation", 5)

    result = litesmith.convert(model, inputs=["words"], require_check=True)
    result.save(tmp_path / "live.tflite")
    assert (tmp_path / "live.vocabulary.json").read_bytes() == beside.read_bytes()
    beside.write_text("the user's own")
    with pytest.raises(UsageError, match="did not write"):
        result.save(out)
