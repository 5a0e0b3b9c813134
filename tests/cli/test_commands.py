import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import flatbuffers
import numpy as np
import pytest

from litesmith.cli.main import main
from litesmith.driver.input_specs import parse_input
from litesmith.exporters import tflite
from litesmith.ir import Type, dtypes, op_class
from support.rules import build
from support.small_models import EXAMPLE, EXAMPLE_SAMPLES, add_pass, model_file, swap_subtractions
from support.tflite_files import unpack


@pytest.fixture
def command(capsys):
    """Runs a command line, and gives its status, standard output and standard error."""

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def older(tmp_path):
    """An output path with a file at it. The test fails unless that is all that its folder holds in the end."""
    path = tmp_path / "out" / "model.tflite"
    path.parent.mkdir()
    path.write_bytes(b"older")
    yield path
    assert [(file.name, file.read_bytes()) for file in path.parent.iterdir()] == [("model.tflite", b"older")]


def difference(g):
    return g.sub(g.tanh(x := g.input(1, 4)), x)


def two_unknown_ops(g):
    x = g.input(4)
    return [g.op(op_class(name), x, type=Type(dtypes.F32, (4,))) for name in ("tf.Frobnicate", "tf.Twiddle")]


def test_convert_ends_with_a_summary_on_standard_error(command, tmp_path):
    status, out, err = command("convert", EXAMPLE, "-o", tmp_path / "m.tflite", "--time-passes")
    assert (status, out) == (0, "")
    for expected in (
        "image   float32[1, 24, 24, 1]",
        "scores  float32[1, 3]",
        "passed: largest error",
        "ops  tfl-optimize",
    ):
        assert expected in err
    assert command("convert", EXAMPLE, "-o", tmp_path / "m.tflite", "--quiet") == (0, "", "")


def test_convert_prints_json_and_the_ir(command, tmp_path):
    words = ("-o", tmp_path / "m.tflite", "--json", "--no-verify", "--print-after", "tfl-optimize")
    _, out, err = command("convert", EXAMPLE, *words)
    record = json.loads(out)
    assert record["size"] == (tmp_path / "m.tflite").stat().st_size
    assert (record["ok"], record["check"]["status"], record["ops"]["SOFTMAX"]) == (True, "skipped", 1)
    assert '"tfl.softmax"' in err


def test_a_failed_check_exits_3_and_leaves_the_older_file(command, tmp_path, older, monkeypatch):
    add_pass(monkeypatch, swap_subtractions)
    model = model_file(tmp_path, difference)
    status, out, err = command("convert", model, "-o", older, "--json")
    assert status == json.loads(out)["status"] == 3
    assert "broken-on-purpose" in err
    assert command("convert", model, "-o", tmp_path / "kept.tflite", "--keep-failed")[0] == 3
    assert (tmp_path / "kept.tflite").exists()


def test_an_inconclusive_check_warns_and_exits_0_unless_it_is_required(command, tmp_path, older):
    model = model_file(tmp_path, lambda g: g.relu(g.sub(g.input(3), 1000.0)))
    status, _, err = command("convert", model, "-o", tmp_path / "m.tflite", "--quiet")
    assert status == 0
    assert err.startswith("warning: the check is inconclusive") and "--sample" in err
    assert command("convert", model, "-o", older, "--require-check")[0] == 3


def test_all_blockers_come_in_one_message(command, tmp_path, older):
    model = model_file(tmp_path, two_unknown_ops)
    status, _, err = command("convert", model, "-o", older)
    assert status == 1
    assert "Frobnicate_0" in err and "Twiddle_1" in err
    status, out, _ = command("inspect", model, "--json")
    assert (status, [blocker["node"] for blocker in json.loads(out)["blockers"]]) == (0, ["Frobnicate_0", "Twiddle_1"])


@pytest.mark.parametrize(
    "words",
    [
        ["frobnicate"],
        ["convert", EXAMPLE],
        ["compare", EXAMPLE],
        ["convert", EXAMPLE, "-o", "m.tflite", "--print-after", "no-such-pass"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--quantize", "fp16", "--min-weights", "5"],
        ["convert", EXAMPLE, "-o", "m.onnx"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--no-such-flag"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--input", "image=1,24,24,1:float33"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--input", "image=1,24,24,1:(2,3"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--signature", "other"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--target", "toaster"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--op-set", "xla"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--plugin", "missing.py"],
        ["convert", EXAMPLE, "-o", "m.tflite", "--report", "missing/m.html"],
        ["--output_file=m.tflite", f"--graph_def_file={EXAMPLE}", "--input_shapes=1,2"],
    ],
)
def test_wrong_usage_exits_2(command, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    status, _, err = command(*words)
    assert (status, err[:7], os.listdir()) == (2, "error: ", [])


@pytest.mark.parametrize(
    "line",
    [
        "convert hub/m/saved_model.pb -o hub/m/saved_model.pb",
        "convert hub/m -o hub/m/saved_model.pb",
        "convert hub/m/saved_model.pb --to saved-model -o hub/m",
        "convert hub --to saved-model -o hub/m",
        "run hub/m -o hub/m/saved_model.pb",
        "--saved_model_dir=hub/m --output_file=hub/m/saved_model.pb",
    ],
)
def test_a_model_is_not_replaced_by_what_is_made_of_it(command, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLE, "hub/m")
    status, _, err = command(*line.split())
    assert status == 2 and " the model hub/m" in err
    assert (tmp_path / "hub/m/saved_model.pb").read_bytes() == (EXAMPLE / "saved_model.pb").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_folder_whose_name_is_not_utf_8(command, tmp_path):
    (folder := tmp_path / os.fsdecode("caf\u00e9".encode("latin-1"))).mkdir()
    status, out, _ = command("convert", EXAMPLE, "-o", folder / "m.tflite", "--json")
    assert (status, json.loads(out)["check"]["status"]) == (0, "passed")
    assert command("convert", folder / "m.tflite", "-o", folder / "m.mlir", "--quiet")[0] == 0


def test_a_bug_is_one_line_and_exits_70(command, older, monkeypatch):
    add_pass(monkeypatch, lambda module: 1 / 0)
    status, _, err = command("convert", EXAMPLE, "-o", older)
    assert (status, len(err.splitlines())) == (70, 1)
    assert "broken-on-purpose" in err
    assert "Traceback" in command("convert", EXAMPLE, "-o", older, "--debug")[2]


def test_a_full_disk_is_one_line(command, older, monkeypatch):
    def fill_the_disk(module, file):
        file.write(b"half a file")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tflite, "write_tflite", fill_the_disk)
    assert command("convert", EXAMPLE, "-o", older) == (
        1,
        "",
        f"error: cannot write {older}: No space left on device\n",
    )


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_is_one_line(tmp_path, older, number):
    plugin = tmp_path / "stall.py"
    plugin.write_text(
        "import signal, time\nfrom litesmith.exporters import tflite\n"
        # A background job inherits an ignored SIGINT; this is the handler that it would have in a terminal.
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "tflite.write_tflite = lambda module, file: (file.write(b'half'), print(flush=True), time.sleep(60))\n"
    )
    words = [sys.executable, "-m", "litesmith", "convert", EXAMPLE, "-o", older, "--plugin", plugin, "--quiet"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (130, "interrupted\n")


def test_inspect_counts_multiply_adds(command, tmp_path):
    model = model_file(tmp_path, lambda g: g.matmul(g.conv(g.input(None, 6, 6, 2), outputs=5), g.weights(5, 7)))
    record = json.loads(command("inspect", model, "--json")[1])
    assert record["multiply_adds"] == 4 * 4 * 5 * (3 * 3 * 2) + 4 * 4 * 7 * 5
    assert record["weight_bytes"] == 4 * (3 * 3 * 2 * 5 + 5 * 7)
    assert "input_0   float32[?, 6, 6, 2]" in command("inspect", model)[1]


def test_each_command_finds_a_model_in_an_archive(command, tmp_path):
    archive = shutil.make_archive(tmp_path / "shapes", "gztar", EXAMPLE)
    assert json.loads(command("inspect", archive, "--json")[1])["format"] == "saved-model"
    assert json.loads(command("compare", archive, EXAMPLE, "--json")[1])["outputs"][0]["error"] == 0


def test_run_gives_the_same_for_the_source_and_the_file(command, tmp_path):
    model, x = model_file(tmp_path, difference), np.arange(12.0).reshape(3, 4)
    np.save(tmp_path / "x.npy", x)
    command("convert", model, "-o", tmp_path / "m.tflite", "--no-verify")
    for path, engine in ((model, "the reference interpreter"), (tmp_path / "m.tflite", "LiteRT")):
        record = json.loads(command("run", path, "--sample", tmp_path / "x.npy", "--json", "-o", tmp_path / "y.npz")[1])
        assert record["engine"] == engine
        printed = [call["output_0"]["values"] for call in record["calls"]]
        for got in (printed, np.load(tmp_path / "y.npz")["output_0"]):
            np.testing.assert_allclose(got, (np.tanh(x) - x)[:, None], atol=1e-5)
    assert command("run", model)[1].startswith("output_0  float32[1, 4]\n")


def test_a_file_with_no_signature_keeps_each_output_under_its_own_name(command, tmp_path):
    model = unpack(tflite.tflite_bytes(build(lambda g: [g.neg(x := g.input(2)), g.abs(x)])))
    [graph], model.signatureDefs = model.subgraphs, None
    graph.tensors[graph.outputs[0]].name, graph.tensors[graph.outputs[1]].name = "output_1", "output_0"
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (tmp_path / "m.tflite").write_bytes(builder.Output())
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    [outputs] = json.loads(command("run", tmp_path / "m.tflite", "--sample", tmp_path / "x.npy", "--json")[1])["calls"]
    assert {name: output["values"] for name, output in outputs.items()} == {"output_1": [-1, -2], "output_0": [1, 2]}


def test_compare_points_at_the_layer_that_differs(command, tmp_path, monkeypatch):
    model = model_file(tmp_path, lambda g: g.sin(difference(g)))
    add_pass(monkeypatch, swap_subtractions)
    command("convert", model, "-o", tmp_path / "m.tflite", "--no-verify")
    status, out, _ = command("compare", model, tmp_path / "m.tflite", "--json")
    record = json.loads(out)
    layers = {layer["name"]: layer for layer in record["layers"]}
    assert status == 0
    assert record["outputs"][0]["cosine"] == pytest.approx(-1)
    assert layers["Sub_1"]["own_error"] == layers["Sin_2"]["accumulated_error"] == pytest.approx(2)
    assert layers["Sin_2"]["own_snr_db"] == "inf"
    status, out, _ = command("compare", model, tmp_path / "m.tflite", "--tolerance", "0.1")
    assert status == 3
    assert "The largest error of its own is at 'Sub_1' (SUB)" in out


def test_compare_takes_a_quantized_file_with_integer_inputs(command, tmp_path):
    words = ("--quantize", "int8", "--io-type", "int8", "--calibration", EXAMPLE_SAMPLES, "--no-verify")
    command("convert", EXAMPLE, "-o", tmp_path / "q.tflite", *words)
    record = json.loads(command("compare", EXAMPLE, tmp_path / "q.tflite", "--sample", EXAMPLE_SAMPLES, "--json")[1])
    assert record["samples"] == len(np.load(EXAMPLE_SAMPLES)["image"])
    assert record["outputs"][0]["top1_agreement"] > 0.9
    assert any(15 < float(layer["own_snr_db"]) < 70 for layer in record["layers"])


def test_a_quantized_saved_model_records_tensors_that_compare_reads(command, tmp_path):
    words = ("--to", "saved-model", "--quantize", "int8", "--calibration", EXAMPLE_SAMPLES, "--skip-op", "MatMul")
    status, out, _ = command(
        "convert", EXAMPLE, "-o", tmp_path / "m", *words, "--dump-tensors", tmp_path / "d", "--json"
    )
    assert (status, json.loads(out)["check"]["status"]) == (0, "passed")
    layers = json.loads(command("compare", tmp_path / "d", "--json")[1])["layers"]
    assert layers and all(15 < layer["snr_db"] < 70 and "dense" not in layer["name"] for layer in layers)


def test_the_flags_of_tflite_convert(command, tmp_path):
    command("convert", EXAMPLE, "-o", tmp_path / "m.pb", "--no-verify")
    status, out, err = command(
        f"--output_file={tmp_path / 'm.tflite'}",
        f"--graph_def_file={tmp_path / 'm.pb'}",
        *("--input_arrays=image", "--input_shapes=1,24,24,1", "--output_arrays=scores"),
        *("--enable_v1_converter", "--allow_custom_ops=false", "--json"),
    )
    assert (status, json.loads(out)["check"]["status"]) == (0, "passed")
    assert err == "warning: --enable_v1_converter has no effect in litesmith\n"
    assert (tmp_path / "m.tflite").stat().st_size == json.loads(out)["size"]


def test_tflite_convert_can_keep_a_file_that_made_up_ranges_have_ruined(command, tmp_path):
    words = (f"--saved_model_dir={EXAMPLE}", f"--output_file={tmp_path / 'm.tflite'}", "--inference_type=UINT8")
    words += ("--default_ranges_min=0", "--default_ranges_max=0.01")
    assert (command(*words)[0], os.listdir(tmp_path)) == (3, [])
    assert (command(*words, "--keep-failed")[0], os.listdir(tmp_path)) == (3, ["m.tflite"])


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(("typed", "flag"), [("convert --req", "--require-check"), ("opt --list", "--list-passes")])
def test_bash_completes_flags(command, typed, flag):
    probe = f'COMP_WORDS=(litesmith {typed}); COMP_CWORD=2; _shtab_litesmith; echo "${{COMPREPLY[@]}}"'
    script = f"{command('completion', 'bash')[1]}\n{probe}"
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout.split() == [flag]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x=1,-1,3", ("x", (1, -1, 3), None)),
        ("node:1=[2, ?]:int64", ("node:1", (2, -1), dtypes.I64)),
        ("keep_prob=", ("keep_prob", (), None)),
        ("flag=:bool", ("flag", (), dtypes.BOOL)),
        ("a=b=4:i8", ("a=b", (4,), dtypes.I8)),
        ("inner/node", ("inner/node", None, None)),
    ],
)
def test_input_specs(text, expected):
    assert parse_input(text) == expected
