import functools
import json
import zipfile

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import litesmith
from litesmith.cli.main import main
from litesmith.samples.labels import read_labels
from litesmith.samples.scalings import IMAGENET
from support import task_models as models
from support.small_models import model_file
from support.task_models import COLOURS, IMAGENET_FLAGS


def convert(folder, make, task="image-classifier", **keywords):
    return litesmith.convert(model_file(folder, make), task=task, **keywords)


def test_arrays_are_given_as_the_model_takes_them(tmp_path):
    photos = np.stack(models.photos(100))
    samples = IMAGENET.apply(photos, -1).transpose(0, 3, 1, 2)
    make = functools.partial(models.classifier, channels_first=True)
    result = convert(tmp_path, make, quantize="int8", calibration=samples, input_type="uint8", **IMAGENET_FLAGS)
    [tensor] = result.report.signatures[0].inputs
    assert (tensor.scale, tensor.zero_point) == (pytest.approx(1 / 255), 0)
    got = Interpreter(model_content=bytes(result)).get_signature_runner()(input_0=photos[:1])["output_0"]
    np.testing.assert_allclose(got, samples[:1].mean((2, 3)), atol=0.04)


def test_the_check_runs_the_source_between_the_adapters(tmp_path):
    make = functools.partial(models.segmenter, channels_first=True)
    litesmith.convert(model_file(tmp_path, make)).save(tmp_path / "first.tflite")
    check = litesmith.convert(tmp_path / "first.tflite", task="image-segmenter", **IMAGENET_FLAGS).report.check
    assert (check.status, check.reference) == ("passed", "LiteRT, on the source file")


def test_inspect_shows_the_metadata_and_photos_are_scaled_by_it(tmp_path, capsys):
    flags = {"image_mean": 127.5, "image_scale": 1 / 127.5, "labels": models.labels_file(tmp_path)}
    convert(tmp_path, models.classifier, **flags).save(path := tmp_path / "out.tflite")
    assert zipfile.ZipFile(path).read("labels.txt") == b"red\ngreen\nblue\n"
    assert main(["inspect", str(path)]) == 0
    printed = capsys.readouterr().out
    assert "input 'input_0': mean 127.5; deviation 127.5" in printed
    assert "output 'output_0': labels.txt (3 lines)" in printed
    assert "from -1 to 1: the file's metadata says so" in litesmith.convert(path, task="image-embedder").report.photos


def test_an_open_image_size_is_taken_from_the_flag(tmp_path):
    result = convert(tmp_path, lambda g: g.mean(g.input(None, None, None, 3), (1, 2)), image_size=(4, 6), image_scale=1)
    assert result.report.signatures[0].inputs[0].shape == (1, 4, 6, 3)


def two_inputs(g):
    return g.add(g.input(1, 4, 4, 3), g.input(1, 4, 4, 3))


@pytest.mark.parametrize(
    ("make", "task", "keywords", "message"),
    [
        (models.classifier, "image-classifier", {}, "does not tell how the pixels"),
        (two_inputs, "image-classifier", IMAGENET_FLAGS, "feeds one input"),
        (models.loudness, "image-classifier", IMAGENET_FLAGS, "feeds one image"),
        (lambda g: g.exp(g.input(1, None, None, 3)), "image-segmenter", IMAGENET_FLAGS, "needs fixed sizes"),
        (models.segmenter, "image-classifier", IMAGENET_FLAGS, "one row of numbers"),
        (models.classifier, "image-segmenter", IMAGENET_FLAGS, "a score for each pixel"),
        (models.classifier, "object-detector", IMAGENET_FLAGS, "boxes, classes, scores and count"),
        (lambda g: g.argmax(models.segmenter(g), 3), "image-segmenter", IMAGENET_FLAGS, "in float32 or quantized"),
        (models.loudness, "audio-classifier", {}, "needs the rate"),
        (lambda g: g.mean(g.input(1, 49, 10), 1), "audio-classifier", {"sample_rate": 8000}, "feeds a waveform"),
        (models.classifier, "image-classifier", {"quantize": "int8", "io_type": "int8"}, "takes no int8 input"),
        (models.detector, "object-detector", {"quantize": "int8", "io_type": "uint8"}, "takes no uint8 output"),
        (models.classifier, "image-classifier", {"to": "pb"}, "is for a .tflite file"),
    ],
)
def test_what_mediapipe_would_not_take_is_refused(tmp_path, make, task, keywords, message):
    with pytest.raises(litesmith.LitesmithError, match=message):
        convert(tmp_path, make, task, **keywords)


@pytest.mark.parametrize(
    ("make", "task"),
    [
        (models.classifier, "image-classifier"),
        (models.segmenter, "image-segmenter"),
        (models.detector, "object-detector"),
    ],
)
def test_too_few_labels_are_refused(tmp_path, make, task):
    with pytest.raises(litesmith.ConversionError, match="has 2 names, but the model has 3 classes"):
        convert(tmp_path, make, task, labels=models.labels_file(tmp_path, ["a", "b"]), **IMAGENET_FLAGS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"\xef\xbb\xbfred\r\ngreen \r\nblue\r\n\r\n"),
        ("a.txt", b"red\rgreen\rblue"),
        ("a.json", json.dumps(COLOURS).encode()),
        ("a.JSON", b'{"2": "blue", "0": "red", "1": "green"}'),
        ("a.json", b'{"blue": 2, "red": 0, "green": 1}'),
        ("config.json", b'{"hidden_size": 4, "id2label": {"0": "red", "1": "green", "2": "blue"}}'),
    ],
)
def test_labels_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_labels(tmp_path / name) == COLOURS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "red\n".encode("utf-16"), "not UTF-8"),
        ("a.txt", "red\n".encode("utf-16-le"), "not UTF-8"),
        ("a.txt", b"\n\n", "no labels"),
        ("a.json", b'{"0": "red", "2": "blue"}', "one name for each number"),
        ("a.json", b"[", "cannot be read"),
    ],
)
def test_labels_that_cannot_be_read(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(litesmith.ConversionError, match=message):
        read_labels(tmp_path / name)
