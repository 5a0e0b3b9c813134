import json

import numpy as np
import pytest
from PIL import Image

import litesmith
from litesmith.cli.main import main
from litesmith.verify.accuracy import Accuracy, wilson_interval
from support import task_models
from support.small_models import model_file
from support.task_models import IMAGENET_FLAGS

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(200, 3)))
LABELS = X.argmax(1)
LABELS[:20] = (LABELS[:20] + 1) % 3  # So the model is right on 90 %.


def largest(g):
    return g.matmul(g.input(None, 3), np.eye(3, dtype=np.float32))


def accuracy(tmp_path, labelled, make=largest, **keywords):
    return litesmith.convert(model_file(tmp_path, make), eval=labelled, **keywords).report.as_dict()["accuracy"]


def test_the_intervals_are_the_published_ones():
    assert wilson_interval(81, 263) == pytest.approx((25.53, 36.62), abs=0.01)  # Newcombe, 1998.
    assert wilson_interval(0, 20) == pytest.approx((0, 16.11), abs=0.01)
    margin = 196 * np.sqrt((0.08 + 0.02 - 0.06**2) / 100)
    assert Accuracy(98, 90, lost=7, gained=1).drop_interval == pytest.approx((6 - margin, 6 + margin), abs=0.01)


@pytest.mark.parametrize(
    "labels", [LABELS, np.eye(3)[LABELS], np.float32(LABELS[:, None]), np.array(list("abc"))[LABELS]]
)
def test_labels_in_an_npz(tmp_path, labels):
    np.savez(tmp_path / "data.npz", input_0=X, labels=labels)
    assert accuracy(tmp_path, tmp_path / "data.npz")["float"] == 90


def test_a_table_whose_classes_are_in_the_order_of_the_labels_file(tmp_path):
    rows = [f"{a},{b},{c},{task_models.COLOURS[label]}" for (a, b, c), label in zip(X, LABELS, strict=True)]
    (tmp_path / "data.csv").write_text("\n".join(["a,b,c,colour", *rows]))
    assert accuracy(tmp_path, tmp_path / "data.csv", labels=task_models.labels_file(tmp_path))["float"] == 90
    with pytest.warns(UserWarning, match="no better on the labelled samples than guessing"):
        accuracy(tmp_path, tmp_path / "data.csv")  # Sorted, blue would be the first.


@pytest.mark.parametrize("shift", [lambda g, x: x, lambda g, x: g.sigmoid(x)])
def test_one_score_is_a_logit_or_a_probability(tmp_path, shift):
    def first_is_positive(g):
        return shift(g, g.matmul(g.input(None, 3), np.float32([[1], [0], [0]])))

    assert accuracy(tmp_path, (X, X[:, 0] > 0), first_is_positive)["float"] == 100


def test_a_folder_for_each_class_through_a_task(tmp_path):
    for number in range(30):
        colour = np.eye(3)[number % 3] * 150 + number
        (folder := tmp_path / "photos" / task_models.COLOURS[number % 3 if number else 1]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(task_models.halves(colour, colour)).save(folder / f"{number}.png")
    flags = IMAGENET_FLAGS | {"labels": task_models.labels_file(tmp_path), "task": "image-classifier"}
    found = accuracy(tmp_path, tmp_path / "photos", task_models.classifier, quantize="dynamic", **flags)
    assert (found["samples"], found["float"], found["drop"]) == (30, pytest.approx(100 * 29 / 30), 0)


def near_ties(tmp_path, every=30):
    """Some samples are closer than int8 can tell. The later class is right, and a tie gives the earlier."""
    x = np.float32(np.random.default_rng(1).normal(size=(600, 3)))
    x[::every, :2] = x[::every].max(1, keepdims=True) + np.float32([0.1, 0.102])
    np.savez(tmp_path / "data.npz", input_0=x, labels=x.argmax(1))
    np.savez(tmp_path / "calibration.npz", input_0=X)
    files = ["--eval", tmp_path / "data.npz", "--calibration", tmp_path / "calibration.npz"]
    return list(map(str, ["convert", model_file(tmp_path, largest), "-o", tmp_path / "out.tflite", *files]))


def test_the_guard_holds_a_file_to_the_drop(tmp_path, capsys):
    command = [*near_ties(tmp_path), "--quantize", "int8"]
    assert main([*command, "--max-accuracy-drop", "1"]) == 3
    assert "misses the goal of at most 1 points of accuracy lost" in capsys.readouterr().err
    assert not (tmp_path / "out.tflite").exists()


def test_a_large_drop_is_a_collapse_without_any_goal(tmp_path, capsys):
    assert main([*near_ties(tmp_path, every=5), "--quantize", "int8"]) == 3
    assert "has collapsed" in capsys.readouterr().err


def test_auto_adds_bits_until_the_drop_is_met(tmp_path, capsys):
    assert main([*near_ties(tmp_path), "--quantize", "auto", "--max-accuracy-drop", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["accuracy"]["drop"] <= 1
    assert report["quantization"]["status"] == "passed"


def test_too_few_samples_cannot_show_that_the_drop_is_met(tmp_path):
    keywords = {"quantize": "fp16", "eval": (X[:50], LABELS[:50]), "max_accuracy_drop": 1}
    findings = litesmith.convert(model_file(tmp_path, largest), **keywords).report.quantization
    assert findings.status == "inconclusive"
    assert "50 labelled samples cannot rule out" in findings.caveat


@pytest.mark.parametrize(
    ("labelled", "keywords", "message"),
    [
        ((X, LABELS[:10]), {}, "200 samples, but 10 labels"),
        ((X, LABELS + 1), {}, "go from 1 to 3, but the model has classes 0 to 2"),
        ((X, LABELS / 2), {}, "no whole numbers"),
        ((X, np.array(["a", "b", "a"])[LABELS]), {}, "has 2 classes"),
        ((X, np.array(["1", "2", "10"])[LABELS]), {}, "sorted as numbers or as text"),
        ((X, LABELS), {"verify": False}, "contradict"),
        (None, {"quantize": "dynamic", "max_accuracy_drop": 1}, "need labelled data"),
    ],
)
def test_what_cannot_be_measured_is_refused(tmp_path, labelled, keywords, message):
    with pytest.raises(litesmith.LitesmithError, match=message):
        accuracy(tmp_path, labelled, **keywords)
