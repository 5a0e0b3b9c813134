"""Samples that are scaled in another way than the model's training data."""

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tf
from litesmith.driver.api import Result
from litesmith.driver.options import Options
from litesmith.driver.sources import Imported
from litesmith.quantize import QuantizeOptions
from support.paths import SHARED
from support.photo_models import normalizing_convolution, photos
from support.rules import TfGraph, build

PIXELS = photos(24).astype(np.float32)


def findings(module, calibration, **options):
    quantize = QuantizeOptions("int8", calibration=calibration)
    return Result(Imported("m", module), Options(quantize=quantize, **options)).report.quantization


def symmetric_model():
    return normalizing_convolution(photos(64, seed=1) / 127.5 - 1, "fused")


@pytest.mark.parametrize("to", ["tflite", "saved-model"])
def test_a_grossly_wrong_scaling_is_refused_and_the_right_one_named(to):
    with pytest.raises(litesmith.CheckError, match=r"want pixels from -1 to 1, but they are from 0 to 255\n.*1/127.5"):
        findings(symmetric_model(), PIXELS, to=to)
    assert findings(symmetric_model(), PIXELS, to=to, keep_failed=True).status == "wrong-samples"
    assert findings(symmetric_model(), PIXELS / 127.5 - 1, to=to).status == "passed"


def test_a_mildly_wrong_scaling_is_named_and_not_passed():
    with pytest.warns(UserWarning, match="want pixels from -1 to 1, but they are from 0 to 1"):
        assert findings(symmetric_model(), PIXELS / 255).status == "inconclusive"


def test_one_stray_sample_is_no_wrong_scaling():
    samples = PIXELS / 127.5 - 1
    samples[0] *= 40
    assert findings(symmetric_model(), samples, keep_failed=True).status in ("passed", "collapsed")


def test_pixels_that_the_model_would_scale_a_second_time():
    def rescaling(g):
        return g.conv(g.mul(g.input(1, 16, 16, 3), 1 / 255))

    with pytest.raises(litesmith.CheckError, match="want pixels from 0 to 255, but they are from 0 to 1"):
        findings(build(rescaling, graph=TfGraph), PIXELS / 255)
    assert findings(build(rescaling, graph=TfGraph), PIXELS).status == "passed"


def test_features_that_the_model_would_standardize_a_second_time():
    mean, spread = np.float32([900, 500, 80, 300]), np.float32([400, 300, 30, 100])

    def normalizing(g):
        return g.op(tf.MatMul, g.div(g.sub(g.input(1, 4), g.constant(mean)), g.constant(spread)), g.weights(4, 8))

    standard = np.random.default_rng(0).normal(size=(64, 4))
    with pytest.raises(litesmith.CheckError, match="standardized already"):
        findings(build(normalizing, graph=TfGraph), standard)
    assert findings(build(normalizing, graph=TfGraph), standard * spread + mean).status == "passed"


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared models")
@pytest.mark.parametrize("model", ["tinymaix_mobilenet_128/model.h5", "arm_mobilenet_v1_025/model.pb"])
def test_real_mobilenets_tell_their_scaling(model):
    from litesmith.importers import Selection, load
    from litesmith.samples.opening import open_samples
    from litesmith.samples.options import DataOptions

    with pytest.warns(UserWarning, match="README"):
        opened = open_samples(SHARED / "images", DataOptions(), load(SHARED / "models" / model, Selection()))
    assert opened.note.startswith("pixels from -1 to 1: the statistics of 'conv1_bn")


def channels_first_onnx_model(folder, nodes, constants):
    import onnx

    from support.onnx_models import model_of

    nodes = [onnx.helper.make_node(kind, names.split(), [result]) for kind, names, result in nodes]
    onnx.save(model_of(nodes, {"x": PIXELS[:1].transpose(0, 3, 1, 2)}, ["y"], constants), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("turned", [[], ["x"]])
def test_an_onnx_batch_norm_tells_the_scaling(tmp_path, turned):
    training = photos(64, seed=1) / 127.5 - 1
    moments = {"mean": np.float32(training.mean((0, 1, 2))), "variance": np.float32(training.var((0, 1, 2)))}
    nodes = [("BatchNormalization", "x ones ones mean variance", "y")]
    model = channels_first_onnx_model(tmp_path, nodes, moments | {"ones": np.ones(3, np.float32)})
    samples = PIXELS if turned else PIXELS.transpose(0, 3, 1, 2)
    with pytest.raises(litesmith.CheckError, match="want pixels from -1 to 1, but they are from 0 to 255"):
        litesmith.convert(model, quantize="int8", calibration=samples, channels_last=turned)


def test_onnx_arithmetic_tells_the_scaling(tmp_path):
    nodes = [("Sub", "x half", "centred"), ("Div", "centred half", "y")]
    model = channels_first_onnx_model(tmp_path, nodes, {"half": np.float32(127.5)})
    with pytest.raises(litesmith.CheckError, match="want pixels from 0 to 255, but they are from 0 to 1"):
        litesmith.convert(model, quantize="int8", calibration=PIXELS.transpose(0, 3, 1, 2) / 255)
