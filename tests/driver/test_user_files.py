"""No command destroys a file of the user's, or writes this computer's folders into a file."""

import os
import shutil
from pathlib import Path

import pytest

import litesmith
from litesmith.cli.main import main
from litesmith.driver.private_paths import shareable
from support.small_models import EXAMPLE, EXAMPLE_SAMPLES

QUANTIZE = "convert model -o q.tflite --quantize int8 --no-repair --calibration samples.npz"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLE, "model")
    shutil.copytree(EXAMPLE, "work")
    shutil.copy(EXAMPLE_SAMPLES, "samples.npz")
    Path("work/.git").mkdir()
    Path("photos").mkdir()
    Path("board.toml").write_text('version = 1\nextends = "litert"\n')
    for name in ("work/.git/HEAD", "net.h", "other_ops.h", "notes.html", "settings.json", "plugin.py"):
        Path(name).write_text("# mine")
    os.symlink("model.tflite", "link.tflite")
    assert main(["convert", "model", "-o", "model.tflite", "--no-verify", "--quiet"]) == 0
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("convert model --to saved-model -o work", "it holds .git/HEAD, which would be lost"),
        ("convert model -o net.cc", "net.h, which litesmith did not write"),
        ("convert model -o other.cc", "other_ops.h, which litesmith did not write"),
        ("convert model -o a.tflite --report notes.html", "notes.html, which litesmith did not write"),
        ("convert model -o a.tflite --report a.tflite", "would replace the output"),
        ("convert model -o model/variables/a.tflite", "would be written inside the model"),
        ("convert model/saved_model.pb -o model/a.tflite", "would be written inside the model"),
        ("convert model.tflite -o link.tflite", "would replace the model"),
        ("convert model --to tflite -o board.toml --target board.toml", "would replace --target"),
        ("convert model --to tflite -o plugin.py --plugin plugin.py", "would replace --plugin"),
        ("convert model --to saved-model -o photos --sample photos/a.npz", "would replace --sample"),
        ("convert model -o photos/q.tflite --quantize int8 --calibration photos", "inside --calibration"),
        (f"{QUANTIZE} --save-statistics samples.npz", "would replace --calibration"),
        (f"{QUANTIZE} --save-statistics x --save-recipe x", "would replace --save-recipe"),
        (f"{QUANTIZE} --save-recipe settings.json", "settings.json, which litesmith did not write"),
        ("inspect model.tflite --report model.tflite", "would replace the model"),
        ("compare model model.tflite --report model.tflite", "would replace the model"),
        ("run model.tflite --sample samples.npz -o samples.npz", "would replace --sample"),
        ("place model.tflite --devices GPU,CPU -o model.tflite", "would replace the model"),
        ("place model.tflite --devices GPU,CPU -o p.tflite --metadata net.h", "which litesmith did not write"),
        ("opt model.tflite -o model.tflite", "would replace the model"),
    ],
)
def test_a_command_that_would_destroy_a_file_is_refused(project, capsys, line, message):
    before = contents(project)
    assert main(line.split()) in (1, 2)
    assert message in capsys.readouterr().err
    assert contents(project) == before


@pytest.mark.parametrize(
    "line",
    [
        "convert model --to saved-model -o served",
        "convert model -o board.cc",
        f"{QUANTIZE} --save-statistics s.npz --save-recipe r.json",
        "place model.tflite --devices GPU,CPU -o p.tflite --metadata p.rtmeta",
        pytest.param("inspect model --report r.html", marks=pytest.mark.slow),
    ],
)
def test_its_own_files_are_replaced_and_keep_their_permissions(project, line):
    before = contents(project)
    assert main(line.split()) == 0
    modes = {path: 0o700 if path.is_dir() else 0o600 for path in contents(project).keys() - before.keys()}
    for path, mode in modes.items():
        path.chmod(mode)
    assert modes and main(line.split()) == 0
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes


def test_a_result_may_lie_beside_a_model_that_was_found_in_a_folder(project):
    shutil.copytree(EXAMPLE, "hub/1")
    assert main(["convert", "hub", "-o", "hub/a.tflite", "--no-verify"]) == 0


def test_python_protects_the_same_files(project):
    before = contents(project)
    with pytest.raises(litesmith.UsageError, match="would replace --calibration"):
        litesmith.convert("model", quantize="int8", calibration="samples.npz", save_statistics="samples.npz")
    result = litesmith.convert("model.tflite", verify=False)
    for name in ("model.tflite", "net.cc"):
        with pytest.raises(litesmith.UsageError, match="would replace"):
            result.save(name)
    assert contents(project) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "convert {0}/model.mlir -o {0}/out/a.mlir --target {0}/board.toml --report {0}/out/r.html",
        "convert {0}/model.mlir -o {0}/out/a.tflite",
        "convert {0}/model.mlir -o {0}/out/a.cc",
        "convert {0}/model --to saved-model -o {0}/out/a --op-set stablehlo --quantize weights --min-weights 1",
        "inspect {0}/blocked.mlir --target {0}/board.toml --report {0}/out/r.html",
        "compare {0}/model {0}/model.tflite --report {0}/out/r.html",
        "place {0}/model.tflite --devices GPU,CPU -o {0}/out/p.tflite --report {0}/out/r.html",
    ],
)
def test_no_file_holds_an_absolute_path(project, monkeypatch, line):
    for name, op in (("model", "tf.Relu"), ("blocked", "tf.Unheard")):
        Path(f"{name}.mlir").write_text(
            "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
            f'  %0 = "{op}"(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("node"("{project}/train.py":3:1))\n'
            '  %1 = "tf.Tanh"(%0) : (tensor<4xf32>) -> tensor<4xf32>\n'
            "  return %1 : tensor<4xf32>\n}\n"
        )
    Path("out").mkdir()
    monkeypatch.chdir("work")
    assert main(line.format(project).split()) == 0
    written = [content for content in contents(project / "out").values() if content]
    assert written and not any(project.name.encode() in content for content in written)


def test_a_path_is_shortened_to_what_others_can_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [f"{tmp_path}/src/net.py", "/home/someone/net.py", "C:\\Users\\someone\\net.py", "src/net.py", "micro"]
    assert list(map(shareable, paths)) == ["src/net.py", "net.py", "net.py", "src/net.py", "micro"]
