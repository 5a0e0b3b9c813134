import numpy as np
import pytest

from litesmith.errors import ConversionError
from support.converting import converted
from support.onnx_images import assert_on_images
from support.onnx_models import Const, assert_node, floats, imported, integers, node_model, op_names, run_in_reference

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
TARGETS = {
    "whole scales": [None, Const([1.0, 1, 2, 3])],
    "scales": [None, Const([1.0, 1, 0.7, 1.7])],
    "sizes": [None, None, Const([2, 1, 9])],
}


def assert_resizes(target, shape=(1, 2, 5, 6), **attrs):
    axes = {"axes": [1, 2, 3]} if target == "sizes" else {}
    return assert_on_images("Resize", shape, *TARGETS[target], tolerance=1e-4, **axes, **attrs)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, coordinates, target):
    assert_resizes(target, mode=mode, coordinate_transformation_mode=coordinates)


@pytest.mark.parametrize("target", ["whole scales", "scales"])
@pytest.mark.parametrize("rounding", ["round_prefer_ceil", "floor", "ceil"])
def test_nearest_roundings(rounding, target):
    assert_resizes(target, nearest_mode=rounding, coordinate_transformation_mode="asymmetric")


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("attrs", [{"antialias": 1}, {"exclude_outside": 1, "antialias": 1, "cubic_coeff_a": -0.5}])
def test_antialiasing(mode, attrs):
    assert_resizes("scales", mode=mode, **attrs)


def test_cubic_without_the_pixels_outside():
    assert_resizes("scales", mode="cubic", exclude_outside=1)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("shape", "scales"), [((2, 3, 5), [1, 1, 2.5]), ((1, 2, 3, 4, 3), [1, 1, 2, 0.5, 2])])
def test_other_ranks(mode, shape, scales):
    assert_on_images("Resize", shape, None, Const(np.float32(scales)), mode=mode)


@pytest.mark.parametrize(
    ("attrs", "builtin"),
    [
        ({"mode": "linear"}, "resize_bilinear"),
        ({"mode": "linear", "coordinate_transformation_mode": "pytorch_half_pixel"}, "resize_bilinear"),
        ({"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}, "resize_nearest_neighbor"),
    ],
)
def test_the_usual_upsampling_is_a_builtin(attrs, builtin):
    static, dynamic = assert_resizes("whole scales", **attrs)
    assert op_names(static) == ["transpose", builtin, "transpose"]
    assert builtin in op_names(dynamic)


def test_a_channels_last_image_is_not_transposed():
    module = assert_node("Resize", [floats(1, 4, 5, 3), None, Const([1.0, 2, 2, 1])], mode="linear")
    assert op_names(module) == ["resize_bilinear"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_operands_computed_at_run_time(mode):
    assert_node("Resize", [floats(1, 2, 4, 5), None, np.float32([1, 1, 1.5, 0.7])], mode=mode)
    assert_node("Resize", [floats(1, 2, 4, 5), None, None, np.array([1, 2, 7, 3])], mode=mode)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_keeping_the_aspect_ratio(policy):
    operands = [None, None, Const([7, 8])]
    assert_on_images("Resize", (1, 1, 4, 6), *operands, axes=[2, 3], keep_aspect_ratio_policy=policy, mode="linear")


def test_crop_and_resize():
    operands = [floats(1, 2, 5, 6), Const([0.2, -0.3, 1.2, 0.8]), None, Const([4, 5])]
    attrs = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    assert_node("Resize", operands, axes=[2, 3], mode="linear", oracle=run_in_reference, **attrs)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_opsets(mode):
    shape, nothing = (1, 2, 5, 6), Const(np.zeros(0, np.float32))
    assert_on_images("Upsample", shape, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)
    assert_on_images("Resize", shape, Const([1.0, 1, 0.6, 1.5]), mode=mode, opset=10)
    assert_node("Resize", [floats(*shape), nothing, nothing, Const([1, 2, 7, 4])], mode=mode, opset=11)


def test_half_pixels_as_tensorflow_takes_them():
    attrs = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor", "opset": 11}
    assert_on_images("Resize", (1, 2, 5, 6), Const(np.zeros(0, np.float32)), Const([1.0, 1, 0.6, 1.5]), **attrs)


def test_integers_are_picked_but_not_interpolated():
    operands = [integers(1, 2, 3, 4, low=0, dtype=np.uint8), None, Const([1.0, 1, 2, 2])]
    assert_node("Resize", operands)
    with pytest.raises(ConversionError, match="interpolated integers"):
        converted(imported(node_model("Resize", operands, mode="linear")[0]))
