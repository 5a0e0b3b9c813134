"""Input features of unlike scales survive every mode, wherever the source keeps their standardization."""

from pathlib import Path

import numpy as np
import pytest

import litesmith
from litesmith.importers import load
from litesmith.ir import dtypes, rewrite
from litesmith.passes.optimize.fusion import input_fusions
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.metrics import snr_db
from support.converting import tflite_bytes
from support.quantizing import model, ops_named, snr_of
from support.rules import assert_keeps_numbers, op_names

MEAN = np.tile(np.float32([1000, 500, 20, 3, 0.5, 0.1, 40, 9e6]), 8)
SPREAD = np.tile(np.float32([400, 300, 10, 1, 0.002, 0.05, 12, 2e6]), 8)
WEIGHTS = np.random.default_rng(0).normal(size=(32, 64)).astype(np.float32) / 8
CLUSTERED = np.rint(WEIGHTS * 8).clip(-3, 3) / 8

FORMS = {
    "normalization": lambda g, x: g.fully_connected(g.div(g.sub(x, MEAN), SPREAD), g.constant(WEIGHTS)),
    "batch norm": lambda g, x: g.fully_connected(g.add(g.mul(x, 1 / SPREAD), -MEAN / SPREAD), g.constant(WEIGHTS)),
    "folded": lambda g, x: g.fully_connected(x, g.constant(WEIGHTS / SPREAD), g.constant(-WEIGHTS @ (MEAN / SPREAD))),
}


def rows(count, seed, mean=MEAN, spread=SPREAD):
    return [[np.float32(mean + spread * row)] for row in np.random.default_rng(seed).uniform(-2, 2, (count, 1, 64))]


def converted(module, folder, **options):
    (folder / "float.tflite").write_bytes(tflite_bytes(module))
    litesmith.convert(folder / "float.tflite", verify=False, **options).save(folder / "quantized.tflite")
    return load(folder / "quantized.tflite")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", ["fp16", "weights", "dynamic", "int8", "int16x8"])
def test_features_of_unlike_scales(tmp_path, form, mode):
    module = model(lambda g: FORMS[form](g, g.input(1, 64)))
    result = converted(module, tmp_path, quantize=mode, calibration=rows(64, 0) if "int" in mode else None)
    # With no samples, nothing tells a folded feature's mean, which is 250 times the spread of one of them.
    assert snr_of(result, module, rows(8, 1)) > (30 if form != "folded" or "int" in mode else 3)


@pytest.mark.parametrize("mode", ["weights", "dynamic"])
def test_folded_scales_are_taken_out_of_the_weights_with_no_samples(tmp_path, mode):
    module = model(lambda g: g.fully_connected(g.input(1, 64), g.constant(WEIGHTS / SPREAD)))
    assert snr_of(converted(module, tmp_path, quantize=mode), module, rows(8, 1, mean=0)) > 35


@pytest.mark.parametrize("count", [0, 64])
def test_a_batch_norm_between_layers_does_not_swamp_the_weights(tmp_path, count):
    gains = np.where(np.arange(64) % 8, 1, 1e-3).astype(np.float32)

    def network(g):
        hidden = g.relu(g.fully_connected(g.input(1, 64), g.constant(np.tile(WEIGHTS, (2, 1)) * gains[:, None])))
        return g.fully_connected(g.mul(hidden, 1 / gains), g.constant(WEIGHTS))

    result = converted(model(network), tmp_path, quantize="weights", calibration=rows(count, 0, 0, 1) or None)
    assert snr_of(result, model(network), rows(8, 1, 0, 1)) > 35


def test_an_integer_only_model_standardizes_in_16_bits(tmp_path):
    spread = np.geomspace(1, 300, 64, dtype=np.float32)
    module = model(lambda g: g.fully_connected(g.mul(g.input(1, 64), 1 / spread), g.constant(WEIGHTS)))
    result = converted(module, tmp_path, quantize="int8", calibration=rows(64, 0, 0, spread), integer_only=True)
    assert [op.result.dtype for op in ops_named(result, "mul")] == [dtypes.I16]
    assert snr_of(result, module, rows(8, 1, 0, spread)) > 30


def test_a_step_that_the_samples_show_to_be_harmless_is_folded(tmp_path):
    module = model(lambda g: g.fully_connected(g.add(g.mul(g.input(1, 64), 1 / SPREAD), 5), g.constant(WEIGHTS)))
    result = converted(module, tmp_path, quantize="int8", calibration=rows(64, 0, 0, 1))
    assert op_names(result) == ["quantize", "fully_connected", "dequantize"]
    assert snr_of(result, module, rows(8, 1, 0, 1)) > 30


@pytest.mark.parametrize(
    ("step", "weights", "rounding", "reason"),
    [
        (lambda g, x: g.mul(x, np.linspace(1, 2, 64, dtype="float32")), WEIGHTS, "calibrated", None),
        (lambda g, x: g.add(g.mul(x, 1 / 127.5), -1), CLUSTERED, "uncalibrated", None),
        (lambda g, x: g.mul(x, 1 / SPREAD), WEIGHTS, "none", None),
        (lambda g, x: g.mul(g.dense(x, 64), 1 / SPREAD), WEIGHTS, "calibrated", None),
        (lambda g, x: g.mul(g.dense(x, 64), 1 / SPREAD), WEIGHTS, "uncalibrated", "unlike size"),
        (lambda g, x: g.mul(g.tanh(x), 1 / SPREAD), WEIGHTS, "calibrated", "unlike size"),
        (lambda g, x: g.mul(g.sub(x, 100), 0.5), WEIGHTS, "calibrated", "far from zero"),
        (lambda g, x: g.mul(x, np.linspace(1, 2, 64, dtype="float32")), CLUSTERED, "calibrated", "their clusters"),
    ],
)
def test_fold_input_step_before_rounding(step, weights, rounding, reason):
    module = model(lambda g: g.fully_connected(step(g, g.input(1, 64)), g.constant(weights)))
    done = assert_keeps_numbers(module, lambda module: rewrite(module, input_fusions(rounding)))
    assert ("mul" in op_names(module)) is (reason is not None)
    assert reason is None or any(reason in why for why in done.skipped.values())


@pytest.mark.parametrize("mode", ["weights", "dynamic", "int8"])
def test_a_saved_model_keeps_its_normalization_apart(tmp_path, mode):
    folder = Path(__file__).parents[1] / "data" / "release_0_1" / "features"
    samples = np.load(f"{folder}/samples.npy")
    options = {"quantize": mode, "calibration": samples, "min_weights": 0, "verify": False}
    for name, keywords in (("float", {}), ("quantized", options)):
        litesmith.convert(f"{folder}/model.keras", to="saved-model", **keywords).save(tmp_path / name)
    want, got = (
        np.stack([Interpreter(load(tmp_path / name)).run({"x": x})["out"] for x in samples[:7]])
        for name in ("float", "quantized")
    )
    assert snr_db(want, got) > 30
