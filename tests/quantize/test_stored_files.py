"""Statistics and recipes outlive the graph that they were made on, and are refused for another model.

The files of format 1 under data/ were written by release 0.1.0, from the first 16 samples beside them.
"""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tfl
from litesmith.errors import ConversionError
from litesmith.importers import load
from litesmith.ir import Dense, Location, Pass, dtypes, run_passes
from litesmith.passes.optimize import fusion, speed
from litesmith.passes.optimize.rounds import optimize
from litesmith.quantize.fingerprint import Fingerprint
from litesmith.quantize.lite.restore import restore_statistics
from litesmith.quantize.statistics_file import Entry, Origin, StatisticsFile
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.metrics import snr_db
from support.converting import run_in_litert
from support.paths import ROOT
from support.quantizing import builder_for, layer_norm, model, ops_named, quantized

DATA = Path(__file__).parent / "data"
RELEASED = DATA / "release_0_1"
EXAMPLES = ROOT / "examples"
MODELS = ["attention", "features", "residual"]


def converted(name, folder, **options):
    """The quantized module of a stored model, and its SNR on the samples that calibration did not see."""
    path, samples = RELEASED / name / "model.keras", np.load(RELEASED / name / "samples.npy")[16:]
    litesmith.convert(path, quantize="int8", verify=False, **options).save(folder / "model.tflite")
    source, result = load(path), load(folder / "model.tflite")
    want = [Interpreter(source).call(source.entries[0], [x])[0] for x in samples]
    return result, snr_db(np.stack(want), np.stack([run_in_litert(result, x)[0] for x in samples]))


def with_speed_rewrites(monkeypatch):
    as_in_float = [Pass(each.name, lambda module, run=each, **_: run(module)) for each in speed.PASSES]
    monkeypatch.setattr(speed, "PASSES", as_in_float)


def with_fewer_fusions(monkeypatch):
    monkeypatch.setattr(fusion, "input_fusions", lambda _: fusion.INPUT_FUSIONS.only())
    rules = optimize.function.__globals__["GENERAL"].without(fusion.move_scale_to_its_layer, fusion.fuse_activation)
    monkeypatch.setattr("litesmith.passes.optimize.rounds.GENERAL", rules)


@pytest.mark.filterwarnings("ignore:the statistics lack")
@pytest.mark.parametrize("change", [lambda _: None, with_speed_rewrites, with_fewer_fusions])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_stored_statistics_give_as_good_a_file_after_the_optimizer_has_changed(
    tmp_path, monkeypatch, name, version, change
):
    statistics, recipe = RELEASED / name / "statistics.npz", RELEASED / name / "recipe.json"
    if version == 2:
        converted(name, tmp_path, statistics=statistics, save_statistics=(statistics := tmp_path / "new.npz"))
    change(monkeypatch)
    _, calibrated = converted(name, tmp_path, calibration=np.load(RELEASED / name / "samples.npy")[:16], recipe=recipe)
    assert converted(name, tmp_path, statistics=statistics, recipe=recipe)[1] > calibrated - 1


def test_tensors_that_the_file_lacks_stay_in_float_unless_there_are_samples(tmp_path, monkeypatch):
    with_speed_rewrites(monkeypatch)
    statistics, samples = RELEASED / "residual" / "statistics.npz", np.load(RELEASED / "residual" / "samples.npy")
    with pytest.warns(UserWarning, match="the statistics lack"):
        converted("residual", tmp_path, statistics=statistics, save_statistics=tmp_path / "gaps.npz")
    with pytest.warns(UserWarning, match="the statistics lack"):
        result, _ = converted("residual", tmp_path, statistics=tmp_path / "gaps.npz")
    assert dtypes.F32 in {op.result.dtype for op in ops_named(result, "depthwise_conv_2d")}
    result, _ = converted("residual", tmp_path, statistics=statistics, calibration=samples[:16])
    assert {op.result.dtype for op in ops_named(result, "depthwise_conv_2d")} == {dtypes.I8}


def test_the_released_statistics_and_recipe_of_the_example_give_a_good_file():
    result = litesmith.convert(
        EXAMPLES / "shapes",
        statistics=DATA / "shapes_statistics_v1.npz",
        recipe=DATA / "shapes_recipe_v1.json",
        sample=EXAMPLES / "shapes.npz",
    )
    assert result.report.quantization.fidelity.snr_db > 20


@pytest.mark.parametrize("file", ["shapes_serving_statistics_v1.npz", "shapes_serving_statistics_v2.npz"])
def test_stored_statistics_for_serving(monkeypatch, file):
    monkeypatch.setattr("litesmith.quantize.statistics_file.__version__", "99.0")  # Its importer may differ.
    options = {"to": "saved-model", "quantize": "int8", "statistics": DATA / file}
    result = litesmith.convert(EXAMPLES / "shapes", sample=EXAMPLES / "shapes.npz", **options)
    assert len(result.report.quantization.float_ops) == 2  # The depthwise convolutions.
    assert result.report.quantization.fidelity.snr_db > 20
    with pytest.raises(ConversionError, match="another model"):
        litesmith.convert(RELEASED / "residual" / "model.keras", **options)


def retrained(module):
    for op in module.walk():
        if op.results and (data := op.result.constant) is not None and data.dtype.is_float and len(data.shape) > 1:
            op.attrs["value"] = op.result.constant = Dense.of(data.array()[::-1] * np.float32(1.1))


@pytest.mark.parametrize("name", MODELS)
def test_format_1_is_refused_for_other_weights_and_for_other_layers(tmp_path, monkeypatch, name):
    with pytest.raises(ConversionError, match="another model"):
        converted(name, tmp_path, statistics=DATA / "shapes_statistics_v1.npz")
    monkeypatch.setattr(speed, "PASSES", [*speed.PASSES, Pass("retrain", lambda module, **_: retrained(module))])
    with pytest.raises(ConversionError, match="another model"):
        converted(name, tmp_path, statistics=RELEASED / name / "statistics.npz")


def network(g, change=""):
    x, kernel = g.input(2 if change == "batch" else 1, 8), np.random.default_rng(0).normal(size=(8, 8))
    kernel[-1, -1] += 1e-6 * (change == "weight")
    if change == "dead op":
        g.tanh(x)
    hidden = g.fully_connected(x, g.constant(np.float32(kernel)))
    hidden = g.op(tfl.LeakyRelu, hidden, alpha=0.2 if change == "attribute" else 0.1)
    return g.sub(x, hidden) if change == "wiring" else g.sub(hidden, x)


@pytest.mark.parametrize("change", ["weight", "attribute", "wiring", "batch", "dead op"])
def test_format_2_is_for_one_model(tmp_path, change):
    quantized(model(network), "int8", save_statistics=tmp_path / "s.npz").save_extras()
    other = model(lambda g: network(g, change))
    if change in ("batch", "dead op"):
        assert quantized(other, "int8", calibration=None, statistics=tmp_path / "s.npz").describe().float_ops == ()
    else:
        with pytest.raises(ConversionError, match="another model"):
            quantized(other, "int8", calibration=None, statistics=tmp_path / "s.npz")


def test_another_release_may_import_the_same_weights_as_other_ops(tmp_path, monkeypatch):
    quantized(model(network), "int8", save_statistics=tmp_path / "s.npz").save_extras()
    monkeypatch.setattr("litesmith.quantize.statistics_file.__version__", "99.0")
    options = {"calibration": None, "statistics": tmp_path / "s.npz"}
    respelled = model(lambda g: g.mul(network(g), 1))
    assert quantized(respelled, "int8", **options).describe().float_ops == ()
    with pytest.raises(ConversionError, match="its weights differ"):
        quantized(model(lambda g: network(g, "weight")), "int8", **options)


def test_the_fingerprint_is_the_same_in_another_process_and_folder(tmp_path):
    shutil.copytree(EXAMPLES / "shapes", tmp_path / "copy")
    code = "from litesmith.importers import load; from litesmith.quantize.fingerprint import Fingerprint"
    code += "; print(Fingerprint(load('copy')).of_module)"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == Fingerprint(load(EXAMPLES / "shapes")).of_module


@pytest.mark.parametrize("damage", [lambda s: s.scaled(10), lambda s: s.scaled(0.1), lambda s: s.of_channels([0, 1])])
def test_a_stored_tensor_whose_scale_or_layout_changed_is_not_used(damage):
    draft = builder_for(model(network)).model
    (layer,) = ops_named(draft.module, "fully_connected")
    stored = draft.statistics | {layer.result: damage(draft.statistics[layer.result])}
    entries = [Entry("", Origin.of(value), found) for value, found in stored.items()]
    known, unmeasured = restore_statistics(draft.module, StatisticsFile("s.npz", 2, "", entries, is_proven=True))
    assert unmeasured == {layer.result}
    assert all(found is draft.statistics[value] for value, found in known.items())


def test_an_unchanged_graph_keeps_all_its_statistics_when_it_is_matched_by_origin():
    draft = builder_for(model(lambda g: g.dense(layer_norm(g, g.dense(g.input(2, 8), 8))))).model
    entries = [Entry("", Origin.of(value), found) for value, found in draft.statistics.items()]
    known, _ = restore_statistics(draft.module, StatisticsFile("s.npz", 2, "", entries, is_proven=True))
    assert all(known[value] is found for value, found in draft.statistics.items())


def precisions_by(tmp_path, rule):
    """Of a node `block` that is two ops, and of a layer into which the node `scale` is folded."""
    module = model(lambda g: g.mul(g.dense(g.tanh(g.dense(g.input(1, 8), 8)), 4), 2))
    names = iter(["block", "block", "head", "scale"])
    for op in module.walk():
        op.location = Location(next(names)) if op.operands and op.results else op.location
    run_passes(module, [optimize])
    (tmp_path / "r.json").write_text(json.dumps({"version": 1, "mode": "int8", "layers": [rule | {"mode": "int16x8"}]}))
    with warnings.catch_warnings(action="error"):
        outcome = quantized(module, "int8", recipe=tmp_path / "r.json", save_recipe=tmp_path / "saved.json")
    outcome.save_extras()
    return [op.result.dtype.bits for op in outcome.module.walk() if isinstance(op, (tfl.Affine, tfl.Tanh))]


@pytest.mark.parametrize(
    ("rule", "bits"),
    [
        ({"layer": "head"}, [8, 8, 16]),
        ({"layer": "scale"}, [8, 8, 16]),
        ({"layer": "block#2"}, [8, 16, 8]),
        ({"layer": "block#1", "op": "TANH"}, [8, 16, 8]),
        ({"layer": "block#3"}, [16, 16, 8]),
        ({"layer": "head#2"}, [8, 8, 16]),
    ],
)
def test_a_recipe_finds_its_layers_by_their_origin(tmp_path, rule, bits):
    assert precisions_by(tmp_path, rule) == bits


def test_a_saved_recipe_says_which_op_of_a_node_it_means(tmp_path):
    precisions_by(tmp_path, {"layer": "block#2"})
    assert json.loads((tmp_path / "saved.json").read_text())["layers"][0]["op"] == "TANH"
    with pytest.raises(ConversionError, match="nothing in the model matches"):
        precisions_by(tmp_path, {"layer": "head", "op": "TANH"})
