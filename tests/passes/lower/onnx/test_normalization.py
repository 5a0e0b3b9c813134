import numpy as np
import pytest
from onnx.helper import make_node

from support.onnx_images import assert_on_images
from support.onnx_models import Const, assert_model, assert_node, floats, model_of, op_names


def parameters(count, *shape):
    return [Const(floats(*shape, low=0.5, seed=seed)) for seed in range(count)]


@pytest.mark.parametrize("shape", [(3, 4), (2, 4, 5), (2, 4, 3, 5)])
def test_batch_norm(shape):
    assert_on_images("BatchNormalization", shape, *parameters(4, 4), epsilon=0.01)


def test_batch_norm_by_the_batchs_own_statistics():
    assert_on_images("BatchNormalization", (2, 4, 3, 5), *parameters(4, 4), training_mode=1, momentum=0.8, outputs=3)


def test_batch_norm_with_a_parameter_for_each_element():
    assert_node("BatchNormalization", [floats(2, 4, 3), *parameters(4, 4, 3)], opset=7, spatial=0)


@pytest.mark.parametrize("shape", [(2, 6, 5), (1, 6, 3, 4)])
def test_instance_and_group_norm(shape):
    assert_on_images("InstanceNormalization", shape, *parameters(2, 6))
    assert_on_images("GroupNormalization", shape, *parameters(2, 6), num_groups=2)


def test_group_norm_had_parameters_for_each_group():
    x, (scale, bias) = floats(2, 6, 4), parameters(2, 2)
    groups = x.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    wanted = (normal * scale.data[:, None] + bias.data[:, None]).reshape(x.shape)
    assert_node("GroupNormalization", [x, scale, bias], opset=18, num_groups=2, oracle=lambda *_: [wanted])


@pytest.mark.parametrize(("shape", "transposes"), [([0, 2, -1], 2), ([0, 3, -1], 4)])
def test_a_group_norm_that_pytorch_exported_keeps_the_layout_unless_groups_cut_channels(shape, transposes):
    nodes = [
        make_node("Conv", ["x", "w"], ["a"]),
        make_node("Reshape", ["a", "groups"], ["b"]),
        make_node("InstanceNormalization", ["b", "v", "v"], ["c"]),
        make_node("Shape", ["a"], ["shape"]),
        make_node("Reshape", ["c", "shape"], ["d"]),
        make_node("Conv", ["d", "w"], ["y"]),
    ]
    inputs, constants = {"x": floats(2, 4, 4, 6)}, {"w": floats(4, 4, 2, 2), "groups": shape, "v": floats(shape[1])}
    module = assert_model(model_of(nodes, inputs, ["y"], constants, dynamic=[0]), inputs, tolerance=1e-4)
    assert op_names(module).count("transpose") == transposes


@pytest.mark.parametrize(("axis", "shape"), [(-1, (5,)), (1, (4, 5))])
def test_layer_and_rms_norm(axis, shape):
    x = floats(2, 4, 5) + 3
    assert_node("LayerNormalization", [x, *parameters(2, *shape)], axis=axis, outputs=3, dynamic=[0])
    assert_node("LayerNormalization", [x, *parameters(1, *shape)], axis=axis, epsilon=0.1)
    assert_node("RMSNormalization", [x, *parameters(1, *shape)], axis=axis, dynamic=[0])


@pytest.mark.parametrize("p", [1, 2])
def test_lp_norm_keeps_zeros(p):
    assert_node("LpNormalization", [floats(3, 4) * np.float32([1, 0, 1e-9, 1])], p=p, axis=0)


def test_mean_variance_norm():
    assert_on_images("MeanVarianceNormalization", (2, 3, 4, 5))


def test_local_response_norm():
    assert_on_images("LRN", (1, 6, 3, 4), size=3, alpha=0.5, beta=0.6, bias=2.0)


def test_an_even_local_response_norm_reaches_further_ahead():
    x = floats(1, 4, 3)
    sums = x**2 + np.pad(x[:, 1:] ** 2, [(0, 0), (0, 1), (0, 0)])
    assert_node("LRN", [x], size=2, alpha=1.0, oracle=lambda *_: [x / (1 + sums / 2) ** 0.75])


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("settings", [{}, {"axis": 1}, {"opset": 11}, {"opset": 11, "axis": 2}])
def test_softmax(op_type, settings):
    assert_on_images(op_type, (2, 3, 4), **settings)
