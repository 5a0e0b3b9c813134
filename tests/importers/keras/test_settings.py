"""The importer is closed: each setting and call argument of the installed Kerases is read, harmless or refused."""

import inspect
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from litesmith import ConversionError
from litesmith.importers import keras as importer
from litesmith.importers import load
from litesmith.importers.keras.layers import BUILT_IN
from litesmith.importers.keras.operations import OPERATIONS
from litesmith.importers.keras.settings import SETTINGS
from litesmith.importers.live.keras_stock import is_stock
from support.end_to_end import assert_same, imported
from support.keras_models import saved

only_keras3 = pytest.mark.parametrize("keras", ["keras"], indirect=True)


def test_each_built_in_layer_has_its_settings():
    assert set(BUILT_IN) <= set(SETTINGS)


def test_each_setting_that_is_listed_as_read_is_named_by_a_lowering():
    folder = Path(importer.__file__).parent
    source = "".join(path.read_text() for path in folder.rglob("*.py") if path.name != "settings.py")
    assert {key for settings in SETTINGS.values() for key in settings.read} <= set(re.findall(r'"(\w+)"', source))


def built_in_layers(keras):
    """One layer of each class that converts."""
    L = keras.layers
    required = {"dims": (1,), "target_shape": (1,), "equation": "ab,bc->ac", "activation": "relu", "rate": 0.1}
    required |= {"layer": L.LSTM(1), "cell": L.LSTMCell(1), "cells": [L.LSTMCell(1)], "layers": [L.Dense(1)]}
    special = {
        "CategoryEncoding": {"num_tokens": 2},
        "Discretization": {"num_bins": 2},
        "InputLayer": {"shape" if keras.__name__ == "keras" else "input_shape": (1,)},
        "RandomPosterization": {"factor": 2},
    }
    for kind in BUILT_IN:
        if layer_class := getattr(L, kind, None):
            parameters = inspect.signature(layer_class.__init__).parameters.values()
            names = [p.name for p in parameters if p.default is p.empty and p.name not in ("self", "kwargs")]
            arguments = {name: required.get(name, 0.1 if name.endswith("factor") else 1) for name in names}
            yield kind, layer_class(**arguments | special.get(kind, {}))


@pytest.mark.slow
def test_each_key_of_get_config_and_each_constructor_argument_is_listed(keras):
    # These arguments leave no key: they set the weights, or they are restated as other keys.
    leave_no_key = {"self", "kwargs", "weights", "shape", "input_shape", "batch_size", "input_tensor"}
    leave_no_key |= {"flash_attention", "use_cudnn"}  # These choose a kernel.
    unlisted, never_written = {}, {}
    for kind, layer in built_in_layers(keras):
        written, settings = layer.get_config().keys(), SETTINGS[kind]
        keys = {*written, *inspect.signature(type(layer).__init__).parameters} - leave_no_key
        unlisted[kind] = sorted(key for key in keys if not settings.knows(key))
        never_written[kind] = settings.always - written
    assert len(unlisted) > 90
    assert {kind: keys for kind, keys in unlisted.items() if keys} == {}
    assert {kind: keys for kind, keys in never_written.items() if keys} == {}


@pytest.mark.slow
def test_each_argument_of_a_layers_call_is_taken(keras):
    untaken = {}
    for kind, layer in built_in_layers(keras):
        _, *names = [*inspect.signature(layer.call).parameters] or [None]
        taken = {"training", "mask", "args", "kwargs", *inspect.signature(BUILT_IN[kind].function).parameters}
        if set(names) - taken:
            untaken[kind] = set(names) - taken
    assert untaken in ({}, {"StackedRNNCells": {"constants"}})  # The RNN around it refuses those.


@pytest.mark.slow
@only_keras3
def test_each_setting_of_an_operation_is_taken(keras):
    classes = {kind.__name__.lower(): kind for kind in keras.Operation.__subclasses__() if ".ops." in kind.__module__}
    untaken = {}
    for name, function in OPERATIONS.items():
        if kind := classes.pop(name.replace("_", "").replace("normalization", "norm"), None):
            settings = set(inspect.signature(kind.__init__).parameters) - {"self", "name", "kwargs"}
            untaken[name] = settings - set(inspect.signature(function).parameters)
    assert len(untaken) > 120
    assert {name: keys for name, keys in untaken.items() if keys} == {}


@pytest.mark.slow
def test_each_built_in_layer_counts_as_stock(keras):
    assert [kind for kind, layer in built_in_layers(keras) if not is_stock(layer, keras)] == []


def edited(path, change=None, version=None):
    """The .keras file, with `change` applied to the entry of its last layer, or as if another release had saved it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(members["config.json"])
    if change:
        change(config["config"]["layers"][-1])
    if version:
        members["metadata.json"] = json.dumps({"keras_version": version})
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"config.json": json.dumps(config)}).items():
            archive.writestr(name, data)
    return path


@pytest.mark.slow
@only_keras3
def test_what_a_later_release_might_add_is_refused(keras, tmp_path):
    x = keras.Input((3, 4))
    for y, change, message in [
        (keras.layers.Dense(2)(x), lambda entry: entry["config"].update(gain=2), "its setting gain=2 does"),
        (keras.layers.GRU(2)(x), lambda entry: entry["config"].update(clip=1), "its setting clip=1 does"),
        (keras.layers.Dense(2)(x), lambda entry: entry["inbound_nodes"][0]["kwargs"].update(gain=2), "argument 'gain'"),
        (keras.ops.sum(x, 1), lambda entry: entry["config"].update(initial=2), "argument 'initial'"),
    ]:
        with pytest.raises(ConversionError, match=message):
            load(edited(saved(keras.Model(x, y), tmp_path / "m.keras"), change))


@pytest.mark.slow
@only_keras3
def test_values_that_do_not_convert_are_refused(keras, tmp_path):
    L, x = keras.layers, keras.Input((3, 2, 4))
    (rounded := L.Dense(2)).build((None, 4))
    rounded.quantize("int8")
    for given, y, message in [
        (x, L.TimeDistributed(rounded)(x), "without its scales"),
        (x, L.ReLU(dtype="int32")(x), "with the dtype int32"),
        (x, L.MultiHeadAttention(2, 4, dropout=0.5)(x, x, training=True), "training=True"),
    ]:
        with pytest.raises(ConversionError, match=message):
            load(saved(keras.Model(given, y), tmp_path / "m.keras"))


@pytest.mark.slow
@only_keras3
def test_operations_follow_the_release_that_saved_them(keras, tmp_path):
    x = keras.Input((3,))
    for y in (keras.ops.sparsemax(x), keras.layers.Activation("sparsemax")(x)):
        path = edited(saved(keras.Model(x, y), tmp_path / "m.keras"), version="3.15.0")
        # The two largest count, and their running sums are 1 and 1.5, so the threshold is (2.5 - 1) / 2.
        assert_same(imported(path)([np.float32([[1, 0.5, -2]])]), [np.float32([[0.25, 0, 0]])])
    x = keras.Input((5, 5, 3))
    even, uneven = (keras.Model(x, keras.ops.image.gaussian_blur(x, sigma=(1.0, s))) for s in (1.0, 2.0))
    load(edited(saved(even, tmp_path / "m.keras"), version="3.15.0"))
    with pytest.raises(ConversionError, match=r"before Keras 3\.16, this call of gaussian_blur"):
        load(edited(saved(uneven, tmp_path / "m.keras"), version="3.15.0"))
