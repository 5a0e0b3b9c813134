"""Whole conversions for NPUs."""

import importlib.util
import sys

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tfl
from litesmith.driver.inspection import inspect
from litesmith.driver.npus import npu_use
from litesmith.driver.options import Options
from litesmith.errors import CheckError, ConversionError, UsageError
from litesmith.ir.text import print_module
from litesmith.quantize.lite.cells import unrolled_cells
from litesmith.runtime.devices import Compilation
from litesmith.targets import find_target
from support.converting import run_in_litert
from support.npu_probes import PROBES, in_integers
from support.paths import SHARED
from support.quantizing import layer_norm, model, normal_samples, ops_named, quantized
from support.rules import build

MODELS = SHARED / "models"
needs_vela = pytest.mark.skipif(importlib.util.find_spec("ethosu") is None, reason="Vela is not installed")


@pytest.fixture
def convert(tmp_path):
    def convert(make, **options):
        (path := tmp_path / "model.mlir").write_text(print_module(module := model(make), locations=True))
        usual = {"target": "ethos-u55", "quantize": "int8", "io_type": "int8", "calibration": normal_samples(module)}
        return litesmith.convert(path, **{k: v for k, v in (usual | options).items() if v is not None}).report

    return convert


def small_weights(g, *shape):
    return g.mul(g.weights(*shape), shape[-1] ** -0.5)


def lstm(g):
    recurrent, h, c = small_weights(g, 32, 8), None, None
    for row in g.unpack(g.fully_connected(g.input(6, 1, 4), small_weights(g, 32, 4))):
        i, f, new, o = g.split(row if h is None else g.add(row, g.fully_connected(h, recurrent)), 4, 1)
        gain = g.mul(g.sigmoid(i), g.tanh(new))
        c = gain if c is None else g.add(g.mul(g.sigmoid(f), c), gain)
        h = g.mul(g.sigmoid(o), g.tanh(c))
    return g.dense(h, 5)


def transformer(g):
    x = g.input(1, 6, 8)
    q, k, v = (g.fully_connected(x, small_weights(g, 8, 8)) for _ in range(3))
    x = layer_norm(g, g.add(x, g.matmul(g.softmax(g.matmul(q, k, adj_y=True)), v)))
    return g.op(tfl.Gelu, g.dense(x, 8))


def dilated(g):
    x = g.reshape(g.input(1, 64, 8), [1, 1, 64, 8])
    for dilation in (1, 8, 16):
        x = g.pad(x, [(0, 0), (0, 0), (2 * dilation, 0), (0, 0)])
        attrs = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "dilation_w_factor": dilation}
        x = g.relu(g.op(tfl.Conv2D, x, small_weights(g, 16, 1, 3, x.shape[3]), g.weights(16), **attrs))
    return g.max(g.reshape(x, [1, 64, 16]), 1)


def upsampler(g):
    x = layer_norm(g, g.conv(g.input(1, 9, 9, 3), 5, 8, stride=4))
    return g.op(tfl.ResizeBilinear, g.op(tfl.DepthToSpace, x, block_size=2), g.ints([9, 9]))


def lookup(g):
    return g.dense(g.sin(g.dense(g.input(2, 4), 8)))


@needs_vela
@pytest.mark.parametrize(
    ("make", "target"), [(lstm, "ethos-u55"), (transformer, "ethos-u65"), (upsampler, "ethos-u55"), (lstm, "ethos-u85")]
)
def test_vela_takes_every_op(convert, make, target):
    report = convert(make, target=target)
    found = report.as_dict()["npu"]
    assert (found["on_cpu"], found["ops_on_npu"]) == ([], sum(report.ops.values()))
    assert found["configuration"].startswith(f"Ethos_{target[-3:].upper()}_256")
    assert f"{found['cycles']:,} (" in str(report) and found["cycles"] > 0 and all(found["memory"].values())
    assert (report.target_check.status, report.target_check.ran_on, report.footprint) == ("passed", "Vela", {})


@needs_vela
@pytest.mark.slow
@pytest.mark.skipif(not MODELS.exists(), reason="needs the shared models")
@pytest.mark.parametrize("name", ["lstm_forecaster", "retail_transformer", "mlperf_streaming_ww"])
def test_vela_takes_every_op_of_a_real_model(name):
    (path,), arrays = (MODELS / name).glob("model.*"), np.load(MODELS / name / "io.npz")
    (inputs,) = (arrays[key] for key in arrays if key.startswith("1/in/"))
    options = {"quantize": "int8", "io_type": "int8", "calibration": [[x[None]] for x in inputs], "keep_failed": True}
    with pytest.warns(UserWarning):
        assert litesmith.convert(path, target="ethos-u55", **options).report.npu.on_cpu == []


@needs_vela
def test_a_dilated_network_takes_fewer_cycles_than_the_file_for_a_cpu(convert, tmp_path):
    (board := tmp_path / "board.toml").write_text('version = 2\nextends = "ethos-u55"\nnative_dilation = 99')
    folded, plain = (convert(dilated, target=target).npu.compilation.cycles for target in ("ethos-u55", board))
    assert folded < 0.8 * plain


@needs_vela
def test_what_the_cpu_runs_is_named(convert):
    report = convert(lookup, io_type=None)
    reasons = {group.operator: group.reason for group in report.npu.on_cpu}
    assert reasons["QUANTIZE"] == "the input is float; give --input-type int8"
    assert reasons["DEQUANTIZE"] == "the output is float; give --output-type int8"
    assert reasons["GATHER"] == "the NPU has no GATHER operator"
    assert "GATHER at 'sin_0'" in str(report) and "without the CPU's ops" in str(report)


@needs_vela
def test_a_setting_that_vela_refuses_is_one_message(convert, tmp_path):
    (board := tmp_path / "board.toml").write_text('version = 2\nextends = "ethos-u55"\n[vela]\nmemory_mode = "Nowhere"')
    with pytest.raises(CheckError, match=r"Vela cannot compile the file: .*Nowhere"):
        convert(PROBES["dense"], target=board)


def test_without_vela_the_targets_file_decides(convert, tmp_path, monkeypatch):
    (tmp_path / "ethosu.py").write_text("raise ImportError")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    summary = str(convert(PROBES["dense"]))
    assert "Vela is not installed" in summary and "its compiler was not run" in summary and "cycles" not in summary


def test_the_compiler_has_the_last_word():
    declined = Compilation("Vela 9", "", 0, 0.0, {}, {"TANH": 1}, {"TANH": "too warm"})
    (group,) = npu_use(in_integers(PROBES["tanh"]), find_target("ethos-u55"), declined).on_cpu
    assert str(group) == "TANH: Vela 9 declines it: too warm"
    assert not npu_use(in_integers(PROBES["neg"]), find_target("ethos-u55"), declined._replace(on_cpu={})).on_cpu


def test_the_edge_tpu_gets_its_own_forms_and_is_marked_as_not_run(convert):
    report = convert(lambda g: g.op(tfl.HardSwish, layer_norm(g, g.dense(g.input(1, 6, 8), 8))), target="edgetpu")
    assert report.npu.on_cpu == [] and "its compiler was not run" in str(report)
    assert not report.ops.keys() & {"HARD_SWISH", "FULLY_CONNECTED"}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"quantize": None, "io_type": None, "calibration": None}, ConversionError, "computes in integers"),
        ({"quantize": "dynamic", "io_type": None}, UsageError, "computes in float"),
        ({"max_ram": "1M"}, UsageError, "lays out the memory"),
        ({"to": "cc"}, UsageError, "through the NPU's compiler"),
    ],
)
def test_what_an_npu_has_no_use_for_is_refused(convert, options, error, message):
    with pytest.raises(error, match=message):
        convert(PROBES["dense"], **options)


def test_inspect_judges_a_float_model_as_it_will_be_quantized(tmp_path):
    (path := tmp_path / "model.mlir").write_text(print_module(build(lambda g: g.sin(upsampler(g)))))
    found, _ = inspect(path, Options(target="ethos-u55"))
    assert [group["operator"] for group in found.as_dict()["npu"]["on_cpu"]] == ["SIN"]


def test_an_unrolled_cell_has_16_bits_and_its_output_keeps_all_8():
    module = model(lstm)
    result = quantized(module, "int8", target="ethos-u55", output_type="int8").module
    assert {op.result.dtype.bits for op in ops_named(result, "tanh")} == {16}
    outputs = [run_in_litert(result, *sample)[0] for sample in normal_samples(module)]
    assert np.ptp(np.array(outputs, int)) > 250


def test_only_layers_that_feed_themselves_are_cells():
    def twins(g):
        shared = g.weights(3, 4)
        return g.add(*(g.tanh(g.fully_connected(g.input(1, 4), shared)) for _ in range(2)))

    module = build(lambda g: g.tanh(lstm(g)))
    (after,) = {op for op in module.walk() if op.operands and op.results} - unrolled_cells(module)
    assert after.result in module.entries[0].body.results
    assert not unrolled_cells(build(twins))
