"""The cases beside the checkout, whose expected outputs were computed by TensorFlow and Keras."""

import importlib.util
import json

import pytest

from litesmith.cli.main import main
from support.paths import SHARED

CASES = sorted(path.parent for folder in ("models", "cases") for path in SHARED.glob(f"{folder}/*/case.json"))
CASES += [
    SHARED / "reported" / name
    for name in ("conv_unknown_channels", "numerics_float64_size", "numerics_nan_in_extremes", "ops_related_inputs")
    if SHARED.exists()
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def judge():
    spec = importlib.util.spec_from_file_location("check_cases", SHARED / "tools" / "check_cases.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.judge


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(folder, judge, tmp_path, monkeypatch, capsys):
    case, output = json.loads((folder / "case.json").read_text()), tmp_path / "model.tflite"
    monkeypatch.chdir(folder)
    status = main(["convert", case["model"], "-o", str(output), *case["flags"]])
    message = capsys.readouterr().err
    if case["expect"] == "refuse":
        assert (status, output.exists()) == (1, False)
        assert case["names"].lower() in message.lower()
    else:
        assert status == 0, message
        judge(folder, output)


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_every_target_takes_the_case_or_clearly_refuses_it(folder, tmp_path, monkeypatch, capsys):
    case = json.loads((folder / "case.json").read_text())
    monkeypatch.chdir(folder)
    for target in ("litert:2.14", "micro", "gpu", "nnapi"):
        words = ["convert", case["model"], "-o", str(tmp_path / "model.tflite"), "--target", target, "--no-verify"]
        assert main([*words, *case["flags"]]) in (0, 1, 2), capsys.readouterr().err
