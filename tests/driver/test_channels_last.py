import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import litesmith
from litesmith.dialects import tf
from litesmith.importers import Selection, load
from litesmith.samples.expectations import Expectations
from support.small_models import model_file

MIXING = np.float32([[1, 2], [-3, 0.5], [0.25, -1]])
MEAN, DEVIATION = np.float32([120, 115, 100]), np.float32([58, 57, 56])
NAMES = ["input_0", "output_0"]


def mixing(g, *sizes):
    x = g.div(g.sub(g.input(*sizes or (1, 3, 5, 5)), MEAN[:, None, None]), DEVIATION[:, None, None])
    attrs = {"strides": (1, 1, 1, 1), "padding": "VALID", "data_format": "NCHW"}
    return g.op(tf.Conv2D, x, g.constant(MIXING[None, None]), **attrs)


def expected(pixels):
    return (pixels - MEAN) / DEVIATION @ MIXING


def run(result, pixels):
    return Interpreter(model_content=bytes(result)).get_signature_runner()(input_0=pixels)["output_0"]


def pixels(*shape):
    return np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)


def test_both_ends_turn_and_no_transpose_is_left(tmp_path):
    result = litesmith.convert(model_file(tmp_path, mixing), channels_last=NAMES)
    np.testing.assert_allclose(run(result, x := pixels(1, 5, 5, 3)), expected(x), atol=1e-4)
    assert not any("transpose" in name.lower() for name in result.report.ops)


def test_what_is_not_named_keeps_its_layout(tmp_path):
    result = litesmith.convert(model_file(tmp_path, mixing), channels_last="input_0")
    np.testing.assert_allclose(run(result, x := pixels(1, 5, 5, 3)), expected(x).transpose(0, 3, 1, 2), atol=1e-4)


def test_shapes_are_given_as_the_source_has_them(tmp_path):
    result = litesmith.convert(model_file(tmp_path, mixing), inputs=["input_0=-1,3,-1,7"], channels_last=NAMES)
    np.testing.assert_allclose(run(result, x := pixels(2, 4, 7, 3)), expected(x), atol=1e-4)


@pytest.mark.parametrize("keywords", [{}, {"quantize": "int8", "io_type": "int8"}])
def test_the_source_runtime_gets_its_own_layout(tmp_path, keywords):
    samples = [{"input_0": each} for each in pixels(40, 1, 3, 5, 5)]
    keywords = keywords and keywords | {"calibration": samples}
    litesmith.convert(model_file(tmp_path, mixing), **keywords).save(tmp_path / "first.tflite")
    report = litesmith.convert(tmp_path / "first.tflite", channels_last=NAMES).report
    assert (report.check.status, report.check.reference) == ("passed", "LiteRT, on the source file")
    assert report.signatures[0].outputs[0].shape == (1, 5, 5, 2)


@pytest.mark.parametrize("names", [[], ["input_0"]])
def test_photos_follow_the_layout(tmp_path, names):
    (folder := tmp_path / "photos").mkdir()
    photos = pixels(24, 5, 5, 3).astype(np.uint8)
    for index, photo in enumerate(photos):
        Image.fromarray(photo).save(folder / f"{index}.png")
    model = model_file(tmp_path, mixing)
    result = litesmith.convert(model, channels_last=names, quantize="int8", calibration=folder)
    x = np.float32(photos[:1])
    got = run(result, x if names else x.transpose(0, 3, 1, 2).copy())
    np.testing.assert_allclose(got, expected(x).transpose(0, 3, 1, 2), atol=0.2)


def test_the_leading_arithmetic_is_read_through_the_transpose(tmp_path):
    module = load(model_file(tmp_path, mixing), Selection(channels_last=["input_0"]))
    factor, offset = Expectations(module).standardization("serving_default", "input_0")
    np.testing.assert_allclose(factor, 1 / DEVIATION[None, None, None], rtol=1e-6)
    np.testing.assert_allclose(offset, -(MEAN / DEVIATION)[None, None, None], rtol=1e-6)


@pytest.mark.parametrize(
    ("make", "name", "message"),
    [
        (mixing, "image", "no input or output named 'image'"),
        (lambda g: g.exp(g.input(3, 5, 5)), "input_0", "cannot tell which axis of 'input_0'"),
    ],
)
def test_what_cannot_be_turned_is_refused(tmp_path, make, name, message):
    with pytest.raises(litesmith.UsageError, match=message):
        litesmith.convert(model_file(tmp_path, make), channels_last=name)
