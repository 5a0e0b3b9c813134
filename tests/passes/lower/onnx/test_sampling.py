import numpy as np
import pytest

from support.onnx_models import Const, assert_model, assert_node, floats, node_model, run_in_reference


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    attrs = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners, "tolerance": 1e-4}
    dynamic = {"x0": [0, 2, 3], "x1": [0, 1, 2]} if align_corners else ()
    assert_node("GridSample", [floats(2, 3, 4, 5), floats(2, 6, 7, 2, low=-3, high=3)], dynamic=dynamic, **attrs)


def test_grid_sample_of_a_volume_and_in_an_older_opset():
    assert_node("GridSample", [floats(2, 2, 3, 4, 5), floats(2, 2, 3, 4, 3)])
    assert_node("GridSample", [floats(1, 2, 4, 5), Const(floats(1, 3, 4, 2))], opset=16, mode="bilinear")


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [Const([2, 3, 4, 5]), np.array([2, 3, 4, 5]), Const([2, 1, 3, 2, 5])])
def test_affine_grid(size, align_corners):
    axes = len(size.data) - 2
    assert_node("AffineGrid", [floats(2, axes, axes + 1), size], align_corners=align_corners)


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("attrs", [{"opset": 16}, {"opset": 16, "mode": "max"}, {"opset": 10}])
def test_roi_align(ratio, attrs):
    regions = np.float32([[1, 2, 15, 9], [-4, -3, 6, 5], [3, 3, 3.5, 3.5], [10, 8, 30, 22], [4, 4, 4, 4]])
    operands = [floats(2, 3, 7, 9), regions, np.array([0, 1, 1, 0, 1])]
    attrs = attrs | {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": ratio}
    model, inputs = node_model("RoiAlign", operands, dynamic={"x0": [0, 2, 3], "x1": [0], "x2": [0]}, **attrs)
    assert_model(model, *(inputs | {"x1": regions[:count], "x2": inputs["x2"][:count]} for count in (5, 0, 2)))


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (1, 2), (2, 2)])
def test_deformable_convolution(group, offset_group):
    taps = 6 * offset_group
    operands = [floats(2, 4, 5, 6), Const(floats(6, 4 // group, 2, 3)), floats(2, 2 * taps, 3, 4), Const(floats(6))]
    attrs = {"group": group, "offset_group": offset_group, "strides": [2, 1], "dilations": [1, 2], "pads": [1] * 4}
    dynamic = dict.fromkeys(("x0", "x2", "x4"), (0, 2, 3)) if group == 1 else ()
    operands.append(floats(2, taps, 3, 4))
    assert_node("DeformConv", operands, dynamic=dynamic, oracle=run_in_reference, tolerance=1e-4, **attrs)
