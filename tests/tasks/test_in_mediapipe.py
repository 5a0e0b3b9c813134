"""The files that --task writes, run in MediaPipe Tasks itself."""

import functools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import litesmith
from litesmith.samples.scalings import IMAGENET, SYMMETRIC
from support import task_models as models
from support.paths import ROOT
from support.small_models import EXAMPLE, EXAMPLE_SAMPLES, model_file
from support.task_models import COLOURS, HEIGHT, IMAGENET_FLAGS, WIDTH

pytestmark = pytest.mark.slow

PHOTO = models.halves((220, 30, 60), (40, 70, 200))
MODES = {
    "float": {},
    "int8": {"quantize": "int8"},
    "uint8": {"quantize": "int8", "input_type": "uint8"},
}
TOLERANCES = {"float": 1e-4, "int8": 0.04, "uint8": 0.04}


def in_mediapipe(task, paths, array):
    jobs = pickle.dumps([(task, str(path), array) for path in paths])
    done = subprocess.run([sys.executable, ROOT / "tests/support/mediapipe_worker.py"], input=jobs, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return pickle.loads(done.stdout)


def in_each_mode(folder, make, task, **keywords):
    """MediaPipe's result for the photo, by mode."""
    (photos := folder / "photos").mkdir()
    for number, photo in enumerate(models.photos(200)):
        Image.fromarray(photo).save(photos / f"{number}.png")
    for mode, flags in MODES.items():
        flags = flags and flags | {"calibration": photos}
        result = litesmith.convert(model_file(folder, make), task=task, **keywords, **flags)
        assert result.report.check.status == "passed"
        result.save(folder / f"{mode}.tflite")
    return dict(zip(MODES, in_mediapipe(task, [folder / f"{mode}.tflite" for mode in MODES], PHOTO), strict=True))


@pytest.mark.parametrize(("scaling", "channels_first"), [(IMAGENET, True), (SYMMETRIC, False)])
def test_a_classifier(tmp_path, scaling, channels_first):
    make = functools.partial(models.classifier, channels_first=channels_first)
    flags = {"labels": models.labels_file(tmp_path), "image_mean": scaling.mean, "image_scale": scaling.scale}
    wanted = dict(zip(COLOURS, scaling.apply(PHOTO, -1).mean((0, 1)), strict=True))
    for mode, scores in in_each_mode(tmp_path, make, "image-classifier", **flags).items():
        assert scores == pytest.approx(wanted, abs=TOLERANCES[mode]), mode


def test_an_embedder(tmp_path):
    for mode, embedding in in_each_mode(tmp_path, models.classifier, "image-embedder", **IMAGENET_FLAGS).items():
        np.testing.assert_allclose(embedding, IMAGENET.apply(PHOTO, -1).mean((0, 1)), atol=TOLERANCES[mode])


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_segmenter(tmp_path, channels_first):
    make = functools.partial(models.segmenter, channels_first=channels_first)
    powers = np.exp(3 * IMAGENET.apply(PHOTO, -1))
    flags = IMAGENET_FLAGS | {"labels": models.labels_file(tmp_path)}
    for mode, masks in in_each_mode(tmp_path, make, "image-segmenter", **flags).items():
        got = np.stack([masks[name] for name in COLOURS], -1)
        np.testing.assert_allclose(got, powers / powers.sum(-1, keepdims=True), atol=TOLERANCES[mode])


@pytest.mark.parametrize("in_pixels", [False, True])
def test_a_detector(tmp_path, in_pixels):
    make = functools.partial(models.detector, in_pixels=in_pixels)
    flags = IMAGENET_FLAGS | {"labels": models.labels_file(tmp_path)}
    for mode, found in in_each_mode(tmp_path, make, "object-detector", **flags).items():
        assert [each[0] for each in found] == ["blue", "red"], mode
        wanted = [(WIDTH // 2, 0, WIDTH // 2, HEIGHT), (0, 0, WIDTH // 2, HEIGHT)]
        np.testing.assert_allclose([each[1:] for each in found], wanted, atol=mode != "float")  # It rounds down.


def test_an_audio_classifier(tmp_path):
    flags = {"task": "audio-classifier", "sample_rate": 8000, "labels": models.labels_file(tmp_path, ["up", "down"])}
    litesmith.convert(model_file(tmp_path, models.loudness), **flags).save(tmp_path / "audio.tflite")
    [scores] = in_mediapipe("audio-classifier", [tmp_path / "audio.tflite"], np.float32([0.5, -0.25] * 400))
    assert scores == pytest.approx({"up": 0.25, "down": 0.125}, abs=1e-5)


def test_a_grey_saved_model_gives_tensorflows_scores(tmp_path):
    import tensorflow as tf

    pixels = np.uint8(np.load(EXAMPLE_SAMPLES)["image"][0].reshape(24, 24, 1).clip(0, 1) * 255)
    wanted = tf.saved_model.load(EXAMPLE).signatures["serving_default"](image=np.float32(pixels[None] / 255))["scores"]
    flags = {"task": "image-classifier", "image_scale": 1 / 255, "labels": models.labels_file(tmp_path)}
    litesmith.convert(EXAMPLE, **flags).save(tmp_path / "shapes.tflite")
    [scores] = in_mediapipe("image-classifier", [tmp_path / "shapes.tflite"], pixels.repeat(3, -1))
    np.testing.assert_allclose([scores[name] for name in COLOURS], wanted[0], atol=1e-4)
