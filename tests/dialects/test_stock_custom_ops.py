"""The custom ops that LiteRT ships mean here what its kernels compute."""

import struct

import numpy as np
import pytest

from litesmith.dialects.tfl.custom import Custom
from litesmith.formats.tflite.custom_options import map_options
from litesmith.ir import Type, dtypes
from litesmith.runtime.interpreter import Interpreter
from support.converting import run_in_litert
from support.rules import build


def both_ways(module, *inputs):
    return Interpreter(module).call(module.entries[0], inputs), run_in_litert(module, *inputs)


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(("each", "background", "least"), [(1, 1, 0.2), (1, 0, 0.97), (2, 1, 0.5), (1, 1, 2.0)])
def test_detection_post_process(regular, each, background, least):
    options = {"max_detections": 12, "max_classes_per_detection": each, "num_classes": 3, "use_regular_nms": regular}
    options |= {"nms_score_threshold": least, "nms_iou_threshold": 0.3, "detections_per_class": 3}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    random = np.random.default_rng(0)
    anchors = random.uniform(0.2, 0.6, (40, 4)).astype("f4")
    inputs = random.normal(size=(1, 40, 6)).astype("f4"), random.random((1, 40, 3 + background), "f4")
    attrs = {"custom_code": "TFLite_Detection_PostProcess", "custom_option": map_options(options)}
    module = build(lambda g: g.results(Custom, *(g.input(*x.shape) for x in inputs), g.constant(anchors), **attrs))
    (*ours, count), (*theirs, their_count) = both_ways(module, *inputs)
    assert count == their_count
    rows = int(count[0]) * (1 if regular else each)  # The kernel leaves the others as they were.
    for got, want in zip(ours, theirs, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got[:, :rows], want[:, :rows], atol=1e-6)


@pytest.mark.parametrize("padding", [1, 2], ids=["SAME", "VALID"])
@pytest.mark.parametrize(("size", "strides"), [((2, 2), (2, 2)), ((4, 4), (2, 2)), ((3, 3), (2, 2)), ((3, 5), (1, 3))])
def test_convolution_2d_transpose_bias(padding, size, strides):
    attrs = {"custom_code": "Convolution2DTransposeBias", "custom_option": struct.pack("<3i", padding, *strides[::-1])}
    x = np.random.default_rng(0).normal(size=(1, 5, 6, 2)).astype("f4")
    module = build(
        lambda g: g.op(
            Custom, g.input(*x.shape), g.weights(3, *size, 2), g.weights(3), type=Type(dtypes.F32, None), **attrs
        )
    )
    (ours,), (theirs,) = both_ways(module, x)
    assert module.entries[0].body.results[0].shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", [dtypes.F32, dtypes.I32])
def test_a_stock_name_with_other_operands_is_opaque(dtype):
    attrs = {"custom_code": "Convolution2DTransposeBias", "custom_option": struct.pack("<3i", 1, 2, 2)}

    def make(g):
        operands = g.input(1, 5, 6, 2), g.weights(3, 2, 2, 2), g.input(3, dtype=dtype)
        return g.op(Custom, *operands, type=Type(dtypes.F32, None), **attrs)

    (result,) = build(make).entries[0].body.results
    is_stock = dtype is dtypes.F32
    assert result.producer.has_stock_kernel == is_stock
    assert result.type.dims == ((1, 10, 12, 3) if is_stock else None)
