"""`--trust-code` loads a file with Keras; without it, nothing in a file is run."""

import runpy

import numpy as np
import pytest

import litesmith
from litesmith import ConversionError
from litesmith.cli.main import main
from litesmith.importers.keras.registry import PLUG_IN_NAMES
from support.end_to_end import Converted, assert_same
from support.keras_models import randomize, saved

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(size=(2, 4)).astype(np.float32)
CODE = """
import {keras} as keras
import tensorflow as tf

class Gain(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=shape[-1:])

    def call(self, x):
        return x * self.gain

def bent(x):
    return x + tf.sin(x)

def build(is_bent):
    squashing = keras.layers.Lambda(lambda x: (open({mark!r}, "w").close(), tf.tanh(x) * 2)[1])
    layers = [keras.layers.Dense(3, bent if is_bent else None), Gain(), squashing]
    return keras.Sequential([keras.Input((4,)), *layers])
"""


@pytest.fixture(autouse=True)
def forget_plug_ins():
    yield
    PLUG_IN_NAMES.clear()


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_custom_layers_activations_and_lambdas(keras, tmp_path, capsys, suffix):
    code, mark, out = tmp_path / "code.py", tmp_path / "ran", tmp_path / "m.tflite"
    code.write_text(CODE.format(keras=keras.__name__, mark=str(mark)))
    is_bent = (keras.__name__, suffix) != ("tf_keras", "h5")  # It cannot load its own file with such an activation.
    model = randomize(runpy.run_path(str(code))["build"](is_bent))
    wanted, path = model(X), saved(model, tmp_path / f"m.{suffix}")
    mark.unlink()
    command = ["convert", str(path), "-o", str(out)]
    assert main([*command, "--plugin", str(code)]) == 1
    assert "--trust-code" in capsys.readouterr().err
    assert not mark.exists()

    assert main([*command, "--trust-code"]) == 1
    assert "--plugin FILE.py" in capsys.readouterr().err
    assert main([*command, "--trust-code", "--plugin", str(code), "--require-check"]) == 0, capsys.readouterr().err
    assert f"Keras {keras.__version__}" in capsys.readouterr().err
    assert mark.exists()
    assert_same(Converted(out)([X]), [wanted])


def test_the_other_commands_and_an_importable_module(keras, tmp_path, monkeypatch, capsys):
    name = f"layers_for_{keras.__name__}"
    (tmp_path / f"{name}.py").write_text(CODE.format(keras=keras.__name__, mark=str(tmp_path / "ran")))
    monkeypatch.syspath_prepend(tmp_path)
    model = randomize(keras.Sequential([keras.Input((4,)), __import__(name).Gain()]))
    path, out = saved(model, tmp_path / "m.keras"), tmp_path / "m.tflite"
    litesmith.convert(path, trust_code=True, require_check=True).save(out)
    assert_same(Converted(out)([X]), [model(X)])
    for command in (["inspect", path], ["run", path], ["compare", path, out]):
        assert main([*map(str, command), "--trust-code"]) == 0, capsys.readouterr().err


@pytest.mark.parametrize("keras", ["keras"], indirect=True)
def test_an_export_that_still_augments_is_named(keras, tmp_path):
    import tensorflow as tf

    def augmenting(**options):
        return keras.Sequential([keras.Input((4, 4, 3)), keras.layers.RandomFlip(**options), keras.layers.Dense(2)])

    model = augmenting()
    model.export(tmp_path / "active", verbose=False)
    with pytest.raises(ConversionError, match=r"(?s)still applies random augmentation .random_flip.*training=False"):
        litesmith.convert(tmp_path / "active")

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x, training=False), [tf.TensorSpec((None, 4, 4, 3))])
    archive.write_out(tmp_path / "remedy", verbose=False)
    images = np.arange(96, dtype=np.float32).reshape(2, 4, 4, 3)
    assert_same(Converted(tmp_path / "remedy")([images]), [model.predict(images, verbose=0)])

    augmenting(name="mirror").export(tmp_path / "renamed", verbose=False)
    with pytest.warns(UserWarning, match=r"draws random numbers at '.*mirror"):
        litesmith.convert(tmp_path / "renamed", verify=False)
