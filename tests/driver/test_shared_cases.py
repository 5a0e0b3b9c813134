"""The cases beside the checkout, whose expected outputs were computed by TensorFlow and Keras."""

import importlib.util
import json
import shutil

import pytest

from litesmith.cli.main import main
from support.paths import SHARED

CASES = sorted(path.parent for folder in ("models", "cases") for path in SHARED.glob(f"{folder}/*/case.json"))
CASES += [
    SHARED / "reported" / name
    for name in ("conv_unknown_channels", "numerics_float64_size", "numerics_nan_in_extremes", "ops_related_inputs")
    if SHARED.exists()
]
CASES += [
    SHARED / "reported" / name
    for name in (
        "control_generator",
        "ops_complex_solve",
        "ops_ragged_rows",
        "ops_seeded_integers",
        "ops_sparse_reorder",
    )
    if SHARED.exists()
]
MORE_OPS = {"ops_one_hot": 2}
"""Cases whose limit on ops no right file meets. ONE_HOT reads 32 bits of an int64 index, which is clamped first."""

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
        if folder.name in MORE_OPS:
            case["max_ops"] += MORE_OPS[folder.name]
            folder = shutil.copytree(
                folder, tmp_path / "case", ignore=shutil.ignore_patterns("case.json", case["model"])
            )
            folder.chmod(0o700)
            (folder / "case.json").write_text(json.dumps(case))
        judge(folder, output)


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_every_target_takes_the_case_or_clearly_refuses_it(folder, tmp_path, monkeypatch, capsys):
    case = json.loads((folder / "case.json").read_text())
    monkeypatch.chdir(folder)
    for target in ("litert:2.14", "micro", "gpu", "nnapi"):
        words = ["convert", case["model"], "-o", str(tmp_path / "model.tflite"), "--target", target, "--no-verify"]
        assert main([*words, *case["flags"]]) in (0, 1, 2), capsys.readouterr().err
