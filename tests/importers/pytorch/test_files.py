"""`.pt2` files, without PyTorch: names, selections, targets, and files that are damaged or are something else."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import litesmith
from litesmith import ConversionError, UsageError
from litesmith.cli.main import main
from litesmith.importers import load

DATA = Path(__file__).with_name("data")
NETWORK, COUNTER = DATA / "network.pt2", DATA / "counter.pt2"
FIXED = {"image": (1, 3, 4, 4), "tokens": (1, 7)}


def recorded(model, call):
    """The inputs of a call by position, and what PyTorch gave by name."""
    with np.load(model.with_suffix(".npz")) as arrays:
        inputs, outputs = (
            {k.split("/")[2]: arrays[k] for k in arrays if k.startswith(f"{call}/{side}/")} for side in ("in", "out")
        )
    return list(inputs.values()), outputs


def runner_of(result):
    return Interpreter(model_content=bytes(result)).get_signature_runner()


def assert_as_recorded(run, model, call, names):
    inputs, expected = recorded(model, call)
    outputs = run(**dict(zip(names, inputs, strict=True)))
    assert outputs.keys() == expected.keys()
    for name, wanted in expected.items():
        np.testing.assert_allclose(outputs[name], wanted, atol=1e-5, strict=True)


def edited(path, edit, model=NETWORK, compression=zipfile.ZIP_STORED):
    """A copy of an archive. `edit` changes a dict of its members, in which JSON is parsed."""
    with zipfile.ZipFile(model) as archive:
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    members |= {name: json.loads(data) for name, data in members.items() if name.endswith(".json")}
    edit(members)
    with zipfile.ZipFile(path / "edited.pt2", "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(f"any name/{name}", data if isinstance(data, bytes) else json.dumps(data))
    return path / "edited.pt2"


def node(members, target):
    nodes = members["models/model.json"]["graph_module"]["graph"]["nodes"]
    return next(each for each in nodes if each["target"].startswith(f"torch.ops.aten.{target}."))


def weight(members, name="stem.0.weight"):
    return members["data/weights/model_weights_config.json"]["config"][name]


def test_inputs_and_outputs_keep_their_names_order_types_and_dynamic_sizes():
    [entry] = load(NETWORK).entries
    assert (entry.input_names, entry.output_names) == (["image", "tokens"], ["logits", "count"])
    assert [str(x.type) for x in entry.arguments] == ["tensor<?x3x4x4xf32>", "tensor<?x?xi64>"]
    result = litesmith.convert(NETWORK, require_check=True)
    for call in (0, 1):
        assert_as_recorded(runner_of(result), NETWORK, call, entry.input_names)


def test_a_buffer_that_is_written_keeps_its_value_from_call_to_call():
    run = runner_of(litesmith.convert(COUNTER, require_check=True))
    for call in range(3):
        assert_as_recorded(run, COUNTER, call, ["x"])


def test_neither_pytorch_nor_the_pickle_is_loaded(tmp_path):
    path = edited(tmp_path, lambda members: members.update({"data/sample_inputs/model.pt": b"no pickle"}))
    script = "import sys, litesmith; litesmith.convert(sys.argv[1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_an_archive_may_be_compressed_renamed_or_found_in_a_folder(tmp_path):
    path = edited(tmp_path, lambda members: None, compression=zipfile.ZIP_DEFLATED)
    assert load(tmp_path).entries[0].input_names == ["image", "tokens"]
    assert_as_recorded(runner_of(litesmith.convert(path.rename(tmp_path / "model.pt"))), NETWORK, 0, FIXED)


def test_each_program_of_a_package_is_a_signature(tmp_path):
    def add_second(members):
        members |= {name.replace("/model", "/second"): data for name, data in members.items() if "/model" in name}

    result = litesmith.convert(edited(tmp_path, add_second, COUNTER))
    interpreter = Interpreter(model_content=bytes(result))
    for key in ("model", "second"):  # Each has its own state.
        assert_as_recorded(interpreter.get_signature_runner(key), COUNTER, 0, ["x"])


def test_a_given_size_is_fixed_in_every_input_that_shares_it():
    result = litesmith.convert(NETWORK, inputs={"tokens": (1, 7)})
    assert [x["shape_signature"].tolist() for x in runner_of(result).get_input_details().values()] == [
        [1, 3, 4, 4],
        [1, 7],
    ]
    assert "SHAPE" not in map(str.upper, result.report.ops)
    assert_as_recorded(runner_of(result), NETWORK, 1, FIXED)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"image": (1, 3, 8, 8)}, "exported with the fixed size 4 on axis 2 of the input 'image'"),
        ({"image": (1, 3, -1, 4)}, "exported with the fixed size 4"),
        ({"tokens": (1, 21)}, "takes sizes from 4 to 20 on axis 1 of the input 'tokens', and not 21"),
        ({"image": (2, 3, 4, 4), "tokens": (3, 5)}, "the size 3 on axis 0 of the input 'tokens' does not fit"),
        ({"tokens": (5,)}, "has 2 axes"),
    ],
)
def test_a_shape_that_was_not_traced_is_refused(inputs, message):
    with pytest.raises(UsageError, match=message):
        litesmith.convert(NETWORK, inputs=inputs)


def test_a_model_is_cut_at_the_names_of_its_modules_and_nodes():
    (image, tokens), expected = recorded(NETWORK, 0)
    front = litesmith.convert(NETWORK, outputs=["stem.3/max_pool2d"])
    back = litesmith.convert(NETWORK, inputs=["stem.3/max_pool2d", "tokens"], outputs=["logits"], verify=False)
    logits = runner_of(back)(tokens=tokens, **runner_of(front)(image=image))["logits"]
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)


@pytest.mark.parametrize("target", ["litert:2.14", "micro", "gpu", "nnapi"])
def test_the_image_half_converts_for_each_target(target):
    result = litesmith.convert(NETWORK, inputs={"image": FIXED["image"]}, outputs=["stem.3/max_pool2d"], target=target)
    assert result.report.check.status == "passed"


@pytest.mark.parametrize("mode", ["fp16", "weights", "dynamic", "int8", "int16x8"])
def test_it_is_quantized(mode):
    random = np.random.default_rng(0)
    samples = [
        {"image": random.standard_normal((1, 3, 4, 4), "f4"), "tokens": random.integers(9, size=(1, 7))}
        for _ in range(20)
    ]
    calibration = {"calibration": samples} if mode.startswith("int") else {}
    result = litesmith.convert(NETWORK, inputs=FIXED, quantize=mode, **calibration)
    (image, tokens), expected = recorded(NETWORK, 1)
    error = runner_of(result)(image=image, tokens=tokens)["logits"] - expected["logits"]
    assert np.abs(error).max() < 0.1 * np.abs(expected["logits"]).max()


def test_the_imported_graph_can_be_printed_simplified_and_converted_from_text(tmp_path, capsys):
    assert main(["inspect", str(NETWORK)]) == 0
    assert "scaled_dot_product_attention" in capsys.readouterr().out
    assert main(["opt", str(NETWORK), "--canonicalize", "-o", str(tmp_path / "model.mlir")]) == 0
    assert '"aten.convolution"' in (tmp_path / "model.mlir").read_text()
    assert_as_recorded(runner_of(litesmith.convert(tmp_path / "model.mlir")), NETWORK, 0, FIXED)


def test_an_unknown_operator_is_reported_at_its_source_line_and_can_be_cut_away(tmp_path):
    path = edited(tmp_path, lambda members: node(members, "linear").update(target="torch.ops.aten.future.default"))
    with pytest.raises(ConversionError) as refusal:
        litesmith.convert(path)
    line = next(n for n, text in enumerate((DATA / "make.py").read_text().splitlines(), 1) if "self.head(" in text)
    assert str(refusal.value).startswith(f"make.py:{line}")
    assert "aten.future" in str(refusal.value) and "'head/linear'" in str(refusal.value)
    assert "run_decompositions" in str(refusal.value)
    assert litesmith.convert(path, outputs=["count"]).report.check.status == "passed"


def _add_argument(members):
    node(members, "conv2d")["inputs"].append({"name": "future", "arg": {"as_bool": True}})


def _declare_wrong_size(members):
    members["models/model.json"]["graph_module"]["graph"]["tensor_values"]["conv2d"]["sizes"][2] = {"as_int": 9}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (_add_argument, "aten.conv2d cannot be converted: litesmith does not know its argument 'future'"),
        (_declare_wrong_size, r"computes a tensor<\?x4x4x4xf32> where the file declares a tensor<\?x4x9x4xf32>"),
        (lambda m: m["models/model.json"]["schema_version"].update(major=9), "version 9 of the export schema"),
        (lambda m: m["models/model.json"].pop("graph_module"), "damaged: it lacks 'graph_module'"),
        (lambda m: m.update({"models/model.json": b"{"}), "damaged"),
        (lambda m: m.pop("models/model.json"), "holds no exported program"),
        (lambda m: m.update({"data/weights/model.pt": b""}), "keeps its weights in a pickle"),
        (lambda m: m.update(byteorder=b"big"), "big-endian"),
        (lambda m: weight(m).update(use_pickle=True), "'stem.0.weight' is a tensor subclass"),
        (lambda m: weight(m).update(path_name="../../elsewhere"), "damaged: it lacks"),
        (lambda m: weight(m)["tensor_meta"].update(storage_offset={"as_int": 1}), "does not fit in its storage"),
        (lambda m: weight(m)["tensor_meta"]["strides"][0].update(as_int=-27), "no count"),
        (lambda m: m.update({f"data/weights/{weight(m)['path_name']}": b""}), "meta device"),
        (lambda m: node(m, "conv2d")["inputs"][0]["arg"]["as_tensor"].update(name="later"), "before it is computed"),
    ],
)
def test_what_cannot_be_right_is_refused(edit, message, tmp_path):
    with pytest.raises(ConversionError, match=message):
        litesmith.convert(edited(tmp_path, edit))


def test_a_changed_weight_or_a_cut_file_is_noticed(tmp_path):
    data = NETWORK.read_bytes()
    with zipfile.ZipFile(NETWORK) as archive:
        weights = max((archive.read(name) for name in archive.namelist() if "/weight_" in name), key=len)
    for damaged, message in ((data.replace(weights, weights[::-1]), "checksum"), (data[:-99], "cannot be unpacked")):
        (tmp_path / "model.pt2").write_bytes(damaged)
        with pytest.raises(ConversionError, match=message):
            load(tmp_path / "model.pt2")


@pytest.mark.parametrize(
    ("members", "kind"), [(["m/data.pkl"], "from torch.save"), (["m/data.pkl", "m/constants.pkl"], "TorchScript")]
)
def test_a_pickle_or_torchscript_gets_the_lines_that_export_it(members, kind, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        for name in members:
            archive.writestr(name, "")
    with pytest.raises(ConversionError, match=rf"(?s){kind}.*torch\.export\.export\(.*\n.*torch\.export\.save\("):
        load(tmp_path / "model.pt")


def test_an_op_on_numbers_where_tensors_belong_is_refused(tmp_path):
    def edit(members):
        changed = node(members, "linear")
        changed["target"] = "torch.ops.aten.gt.Scalar"
        changed["inputs"] = [{"name": "self", "arg": {"as_unknown": 1}}, {"name": "other", "arg": {"as_int": 0}}]

    with pytest.raises(ConversionError, match="none of its operands is a tensor"):
        litesmith.convert(edited(tmp_path, edit))
