"""`litesmith place` as its users call it."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import Model
from flatbuffers import encode, number_types, packer, table

from litesmith.cli.main import main
from litesmith.exporters.tflite import tflite_bytes
from support.paths import ROOT
from support.rules import build

COSTS = ROOT / "tests/passes/partition/costs.toml"


def network(g):
    x = g.input(1, 16, 16, 8)
    for name in ("conv_a", "conv_b"):
        x = g.conv(x, outputs=16)
        x.name = name
    return g.dense(g.floor(g.mul(g.mean(g.tanh(x), [1, 2]), 5)))


@pytest.fixture
def place(tmp_path, capsys):
    (tmp_path / "model.tflite").write_bytes(tflite_bytes(build(network)))

    def run(*words, model=tmp_path / "model.tflite"):
        status = main(["place", str(model), *map(str, words)])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words else out, err

    return run


def run_in_litert(path, x):
    runner = Interpreter(str(path)).get_signature_runner()
    (name,) = runner.get_input_details()
    return next(iter(runner(**{name: x}).values()))


def devices_in_metadata(raw):
    """Reads the flatbuffer by upstream's schema: (operator index, device, costs) for the first subgraph."""

    def children(parent, slot):
        offset = parent.Offset(4 + 2 * slot)
        return [parent.Vector(offset) + 4 * index for index in range(parent.VectorLen(offset))]

    root = table.Table(raw, encode.Get(packer.uoffset, raw, 0))
    hardware = table.Table(raw, root.Indirect(root.Pos + root.Offset(4)))
    names = [hardware.String(position).decode() for position in children(hardware, 0)]
    graph = table.Table(raw, root.Indirect(children(root, 1)[0]))
    return [
        (
            op.GetSlot(4, 0, number_types.Int32Flags),
            names[op.GetSlot(6, 0, number_types.Uint8Flags)],
            op.GetVectorAsNumpy(number_types.Float32Flags, op.Offset(8)).tolist(),
        )
        for op in (table.Table(raw, graph.Indirect(position)) for position in children(graph, 0))
    ]


def test_without_an_output_it_shows_the_plan(place, tmp_path):
    status, out, _ = place("--devices", "GPU,CPU")
    assert status == 0 and "2 conv_2d" in out and "optimal" in out
    assert [path.name for path in tmp_path.iterdir()] == ["model.tflite"]


@pytest.mark.parametrize("flags", [["GPU,CPU"], ["NNAPI"], ["GPU,NNAPI,CPU", "--per-op"]])
def test_the_placed_file_computes_the_same_for_no_more_than_greedy(place, tmp_path, flags):
    status, plan, _ = place("--devices", *flags, "-o", output := tmp_path / "placed.tflite", "--json")
    assert status == 0 and plan["check"]["status"] == "passed"
    assert plan["cost"] <= plan["greedy_cost"] and plan["cost"] < plan["cpu_cost"]
    x = np.random.default_rng(0).normal(size=(1, 16, 16, 8)).astype(np.float32)
    np.testing.assert_allclose(run_in_litert(output, x), run_in_litert(tmp_path / "model.tflite", x), atol=1e-5)


def test_a_quantized_model_keeps_its_rounding_on_a_float_device(place, tmp_path):
    model, samples = tmp_path / "int8.tflite", ROOT / "examples/shapes.npz"
    quantize = ["--quantize", "int8", "--calibration", str(samples), "--quiet"]
    assert main(["convert", str(ROOT / "examples/shapes"), "-o", str(model), *quantize]) == 0
    ops = ["conv_2d", "depthwise_conv_2d", "fully_connected", "max_pool_2d", "mean", "add", "softmax", "reshape"]
    (device := tmp_path / "gpu.toml").write_text(
        'version = 2\nextends = "gpu"\n[ops]\n' + "".join(f'{op} = {{ types = "f32" }}\n' for op in ops)
    )
    status, plan, _ = place("--devices", device, "-o", output := tmp_path / "placed.tflite", "--json", model=model)
    assert status == 0 and [(p["device"], p["inference_type"]) for p in plan["partitions"]] == [(str(device), "FLOAT")]
    x = np.load(samples)["image"][0].reshape(1, 24, 24, 1)
    np.testing.assert_allclose(run_in_litert(output, x), run_in_litert(model, x), atol=2 / 256)


def test_measured_costs_decide_and_reach_the_metadata(place, tmp_path):
    output, metadata = tmp_path / "placed.tflite", tmp_path / "placed.rtmeta"
    status, plan, _ = place(
        "--devices", "NPU", "--costs", COSTS, "--per-op", "-o", output, "--metadata", metadata, "--json"
    )
    first, second = (256 * (2 * 16 * 9 * depth + 16) for depth in (8, 16))
    crossing = 40 + 0.001 * 4 * 256 * 16
    assert status == 0 and plan["cost"] == pytest.approx(10 + 1e-5 * (first + second) + crossing + 5 * 2)
    operators = devices_in_metadata(metadata.read_bytes())
    assert [each[:2] for each in operators] == list(enumerate(["NPU"] * 2 + ["CPU"] * 5))
    assert (operators[2][2], operators[4][2]) == ([500, 2], [-1, 2])
    model = Model.GetRootAs(output.read_bytes())
    stored = {model.Metadata(i).Name(): model.Metadata(i).Buffer() for i in range(model.MetadataLength())}
    assert model.Buffers(stored[b"rtmeta"]).DataAsNumpy().tobytes() == metadata.read_bytes()


def test_a_target_file_is_a_device(place, tmp_path):
    device = tmp_path / "dsp.toml"
    device.write_text('version = 1\n[costs]\nconv_2d = 0.001\n[ops]\nconv_2d = { types = "f32" }\n')
    status, plan, err = place("--devices", device, "--json")
    assert status == 0, err
    assert [each["ops"] for each in plan["partitions"] if each["device"] == str(device)] == [{"conv_2d": 2}]


def test_ops_can_be_kept_on_the_cpu(place, tmp_path):
    status, _, _ = place("--devices", "GPU", "--keep-on-cpu", "conv", "--metadata", metadata := tmp_path / "x.rtmeta")
    assert status == 0 and [each[1] for each in devices_in_metadata(metadata.read_bytes())[:3]] == ["CPU", "CPU", "GPU"]


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("version = 1", "version = 2", 2, "expected `version = 1`, but found 2"),
        ("fixed = 40", "fixed = -1", 2, "'fixed' has to be a number that is not negative"),
        ("per_byte", "per_bit", 2, "unknown key 'per_bit'"),
        ("tanh", "TanH", 2, "there is no op 'TanH'"),
        ("devices.NPU", "devices.TPU", 2, "there is no device 'NPU'"),
        ("[transfer]", "[transfer", 2, "this is not TOML"),
        ('"*" = 2', "", 1, "has no cost for"),
    ],
)
def test_a_bad_cost_file_gets_one_message_and_no_output(place, tmp_path, old, new, status, message):
    (costs := tmp_path / "costs.toml").write_text(COSTS.read_text().replace(old, new))
    found, _, err = place("--devices", "NPU", "--costs", costs, "-o", tmp_path / "placed.tflite")
    assert found == status and message in err and not (tmp_path / "placed.tflite").exists()


def test_a_model_that_is_not_converted_is_refused(place):
    status, _, err = place("--devices", "GPU", model=ROOT / "examples/shapes")
    assert status == 1 and "litesmith convert" in err


def test_a_name_that_asks_for_another_format_is_refused(tmp_path, capsys):
    (model := tmp_path / "model.tflite").write_bytes(tflite_bytes(build(network)))
    assert main(["place", str(model), "--devices", "GPU", "-o", str(tmp_path / "placed.mlir")]) == 2
    assert "writes a .tflite file" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [model]
