import numpy as np
import pytest

from support.onnx_images import assert_on_images
from support.onnx_models import Const, assert_node, floats, integers, run_in_reference

MODES = ["constant", "reflect", "edge", "wrap"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pads", [[0, 0, 1, 1, 0, 0, 1, 0], [0, 0, 2, 0, 0, 0, 3, 2], [0, 0, -1, 2, 0, 0, 1, -1]])
def test_pad(mode, pads):
    assert_on_images("Pad", (1, 2, 4, 5), Const(pads), Const(1.5), mode=mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pads", [[1, 2, 0, 3], [-1, 2, 1, -1]])
def test_pads_computed_at_run_time(mode, pads):
    assert_node("Pad", [integers(4, 5, dtype=np.int32), np.array(pads)], mode=mode)


def test_wrapping_more_than_once():
    assert_node("Pad", [floats(2, 3), Const([7, 4]), None, Const([-1])], mode="wrap", oracle=run_in_reference)


def test_pads_were_attributes():
    assert_node("Pad", [floats(2, 3)], opset=10, pads=[1, 0, 0, 2], value=2.0)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space(mode):
    assert_on_images("DepthToSpace", (1, 12, 2, 3), blocksize=2, mode=mode)


def test_space_to_depth():
    x = floats(2, 3, 4, 6)
    assert_node("SpaceToDepth", [x], blocksize=2, dynamic=[0, 2, 3])
    assert_node("SpaceToDepth", [x], blocksize=2, mode="CRD", opset=28, oracle=run_in_reference)
