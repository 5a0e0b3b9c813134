import numpy as np
import pytest
from onnx.helper import make_node

from support.onnx_images import assert_on_images
from support.onnx_models import Const, assert_model, assert_node, floats, integers, model_of, op_names

WINDOWS = [
    ((1, 2, 6, 7), {"kernel_shape": [2, 2], "strides": [2, 2]}),
    ((1, 2, 6, 7), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 2, 6, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((1, 2, 5, 6), {"kernel_shape": [2, 3], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ((1, 2, 6, 7), {"kernel_shape": [3, 4], "strides": [2, 1], "auto_pad": "SAME_UPPER"}),
    ((1, 2, 6, 7), {"kernel_shape": [3, 4], "strides": [2, 1], "auto_pad": "SAME_LOWER"}),
    ((1, 2, 7, 7), {"kernel_shape": [2, 3], "strides": [2, 1], "dilations": [2, 2], "pads": [1, 0, 1, 2]}),
    ((2, 3, 9), {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}),
    ((1, 2, 4, 5, 6), {"kernel_shape": [2, 3, 3], "strides": [2, 1, 2], "pads": [0, 1, 1, 0, 1, 1]}),
]


@pytest.mark.parametrize(("shape", "window"), WINDOWS)
@pytest.mark.parametrize(
    ("op_type", "attrs"), [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
)
def test_pool(op_type, attrs, shape, window):
    assert_on_images(op_type, shape, **attrs, **window)


@pytest.mark.parametrize(("p", "case"), [(1, 1), (2, 2), (3, 6)])
def test_lp_pool(p, case):
    assert_on_images("LpPool", WINDOWS[case][0], p=p, **WINDOWS[case][1])


@pytest.mark.parametrize(("case", "order"), [(1, 0), (3, 1), (6, 0), (7, 0), (8, 1)])
def test_places_of_maxima(case, order):
    shape, window = WINDOWS[case]
    assert_on_images("MaxPool", shape, outputs=2, storage_order=order, **window)
    assert_node("MaxPool", [integers(*shape, low=0, high=3, dtype=np.float32)], outputs=2, **window)


def test_max_pool_of_integers():
    assert_node("MaxPool", [integers(1, 2, 6, 6, low=-128, high=-9, dtype=np.int8)], **WINDOWS[1][1])


def test_zeros_pad_a_max_pool_only_after_a_relu():
    for before, pad in (("Relu", "pad"), ("Neg", "padv2")):
        nodes = [make_node(before, ["x"], ["a"]), make_node("MaxPool", ["a"], ["y"], **WINDOWS[1][1])]
        inputs = {"x": floats(1, 2, 6, 6, low=-0.5)}
        assert pad in op_names(assert_model(model_of(nodes, inputs, ["y"]), inputs))


@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 3, 4, 5)])
@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pool(op_type, shape):
    assert_on_images(op_type, shape, opset=20)


def test_unpool_with_overlapping_windows():
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    nodes = [make_node("MaxPool", ["x"], ["a", "i"], **window), make_node("MaxUnpool", ["a", "i"], ["y"], **window)]
    inputs = {"x": floats(2, 2, 7, 5)}
    assert_model(model_of(nodes, inputs, ["y"], dynamic=[0, 2, 3]), inputs)


def test_unpool_counts_its_indices_in_the_given_shape():
    operands = [floats(1, 1, 2, 2), Const([[[[5, 7], [13, 15]]]]), Const([1, 1, 5, 5])]
    assert_node("MaxUnpool", operands, kernel_shape=[2, 2], strides=[2, 2])
