import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import litesmith
from litesmith.exporters import tflite
from litesmith.importers import load
from litesmith.ir.cloning import clone
from support.small_models import EXAMPLE, EXAMPLE_SAMPLES, add_pass, model_file, swap_subtractions


def difference(g):
    return g.exp(g.sub(g.tanh(x := g.input(None, 4)), g.sin(x)))


def test_the_result_runs_in_litert(tmp_path):
    result = litesmith.convert(model_file(tmp_path, difference), inputs={"input_0": (2, 4)})
    result.save(tmp_path / "out.tflite")
    assert (tmp_path / "out.tflite").read_bytes() == bytes(result)
    assert result.report.size == len(bytes(result))
    assert result.report.check.status == "passed"
    assert result.report.signatures[0].inputs[0].shape == (2, 4)
    x = np.float32(np.arange(8).reshape(2, 4))
    got = Interpreter(model_content=bytes(result)).get_signature_runner()(input_0=x)["output_0"]
    np.testing.assert_allclose(got, np.exp(np.tanh(x) - np.sin(x)), rtol=1e-5)


def test_the_check_does_not_change_the_bytes():
    assert bytes(litesmith.convert(EXAMPLE)) == bytes(litesmith.convert(EXAMPLE, verify=False))


def test_a_broken_rewrite_is_refused_with_its_pass_and_node(tmp_path, monkeypatch):
    add_pass(monkeypatch, swap_subtractions)
    with pytest.raises(litesmith.CheckError) as refusal:
        litesmith.convert(model_file(tmp_path, difference))
    [problem] = refusal.value.problems
    assert "output 'output_0' is off by" in problem.message
    assert "the pass 'broken-on-purpose'" in problem.hint
    assert problem.at.name == "Sub_2"


def test_a_broken_writer_is_told_from_a_broken_pass(tmp_path, monkeypatch):
    def write_wrongly(module, file, write=tflite.write_tflite):
        swap_subtractions(wrong := clone(module))
        write(wrong, file)

    monkeypatch.setattr(tflite, "write_tflite", write_wrongly)
    with pytest.raises(litesmith.CheckError, match=r"(?s)at node 'Sub_2'.*every pass keeps the numbers"):
        litesmith.convert(model_file(tmp_path, difference))


@pytest.mark.parametrize("options", [{"to": "mlir"}, {"quantize": "fp16"}])
def test_a_broken_rewrite_is_refused_on_the_other_paths_too(tmp_path, monkeypatch, options):
    add_pass(monkeypatch, swap_subtractions)
    with pytest.raises(litesmith.CheckError, match="broken-on-purpose"):
        litesmith.convert(model_file(tmp_path, difference), **options)


def test_keep_failed_gives_the_file_and_says_that_it_failed(tmp_path, monkeypatch):
    add_pass(monkeypatch, swap_subtractions)
    report = litesmith.convert(model_file(tmp_path, difference), keep_failed=True).report
    assert (report.check.status, report.as_dict()["ok"]) == ("failed", False)


def test_a_sample_settles_what_generated_inputs_cannot(tmp_path):
    model = model_file(tmp_path, lambda g: g.relu(g.sub(g.input(3), 1000.0)))
    with pytest.warns(UserWarning, match="inconclusive: output 'output_0' is constant; give real inputs"):
        assert litesmith.convert(model).report.check.status == "inconclusive"
    with pytest.raises(litesmith.CheckError, match="inconclusive"):
        litesmith.convert(model, require_check=True)
    assert litesmith.convert(model, sample={"input_0": [0, 1001, 2000]}, require_check=True).report.check.runs == 1


@pytest.mark.parametrize(
    ("to", "name"), [("mlir", "m.mlir"), ("pb", "m.pb"), ("saved-model", "m"), ("tflite", "m.bin")]
)
def test_each_format_is_checked_and_can_be_read_again(tmp_path, to, name):
    result = litesmith.convert(EXAMPLE, to=to, require_check=True)
    result.save(tmp_path / name)
    [function] = load(tmp_path / name).entries
    assert (function.input_names, function.output_names) == (["image"], ["scores"])


@pytest.mark.parametrize(("options", "name"), [({"to": "cc"}, "shapes.cc"), ({"target": "micro"}, "shapes.cpp")])
def test_a_result_can_be_saved_as_c(tmp_path, options, name):
    result = litesmith.convert(EXAMPLE, verify=False, **options)
    result.save(tmp_path / name)
    assert result.report.footprint["arena"] > 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, "shapes.h", "shapes_ops.h"]


@pytest.mark.parametrize("mode", ["dynamic", "int16x8"])
def test_a_quantized_file_is_held_to_what_it_computes_in_litert(tmp_path, mode):
    model = model_file(tmp_path, lambda g: g.tanh(g.matmul(g.input(1, 64), g.weights(64, 64))))
    samples = {"calibration": np.random.default_rng(0).normal(size=(16, 64))} if mode == "int16x8" else {}
    quantized = bytes(litesmith.convert(model, quantize=mode, verify=False, **samples))
    assert litesmith.convert(quantized).report.check[:3] == ("passed", "", 0)
    assert litesmith.convert(quantized, to="mlir").report.check.status == "passed"


def test_quantization_takes_its_keywords():
    samples = np.load(EXAMPLE_SAMPLES)["image"]
    report = litesmith.convert(EXAMPLE, quantize="int8", calibration=samples, io_type="uint8").report
    assert report.signatures[0].inputs[0].dtype == "uint8"
    assert report.as_dict()["quantization"]


def test_one_name_stands_for_a_list_of_one():
    def summary(skip_layers):
        options = {"to": "saved-model", "quantize": "weights", "min_weights": 0, "verify": False}
        return litesmith.convert(EXAMPLE, skip_layers=skip_layers, **options).report.quantization.summary()

    assert summary("dense") == summary(["dense"]) != summary(None)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"to": "onnx"}, litesmith.UsageError),
        ({"verify": False, "require_check": True}, litesmith.UsageError),
        ({"tolerance": float("nan")}, litesmith.UsageError),
        ({"inputs": ["image=1,a"]}, litesmith.UsageError),
        ({"inputs": [(1, 24, 24, 1)]}, litesmith.UsageError),
        ({"inputs": {"image": (1.5, 24, 24, 1)}}, litesmith.UsageError),
        ({"inputs": {"image": 24}}, litesmith.UsageError),
        ({"calibration": EXAMPLE_SAMPLES}, litesmith.UsageError),
        ({"quantise": "int8"}, TypeError),
    ],
)
def test_options_that_make_no_sense_are_refused(options, error):
    with pytest.raises(error):
        litesmith.convert(EXAMPLE, **options)


def test_a_conversion_imports_no_framework_and_no_heavy_library():
    heavy = {"tensorflow", "keras", "jax", "h5py", "PIL", "ai_edge_litert", "matplotlib", "tqdm", "ml_dtypes"}
    script = (
        "import sys, litesmith; assert 'numpy' not in sys.modules; litesmith.convert(sys.argv[1]); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, EXAMPLE], capture_output=True, text=True, check=True)
    assert not heavy & set(done.stdout.split())
