import numpy as np
import pytest

from support.onnx_models import Const, assert_model, assert_node, floats, node_model


def boxes_and_scores(batch, classes, count):
    return [floats(batch, count, 4, low=0.1, high=1), floats(batch, classes, count, low=0, high=1).round(1)]


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize("shape", [(1, 1, 30), (2, 3, 20)])
def test_suppression(shape, center_point_box):
    limits = [Const([4]), Const([0.3]), Const([0.4])]
    assert_node("NonMaxSuppression", [*boxes_and_scores(*shape), *limits], center_point_box=center_point_box)


@pytest.mark.parametrize("classes", [1, 3])
def test_any_number_of_boxes_and_no_limit(classes):
    limits, dynamic = [Const([np.iinfo(np.int64).max]), Const([0.3])], {"x0": [1], "x1": [2]}
    model, _ = node_model("NonMaxSuppression", [*boxes_and_scores(1, classes, 9), *limits], dynamic=dynamic)
    calls = [dict(zip(("x0", "x1"), boxes_and_scores(1, classes, count), strict=True)) for count in (9, 0, 25)]
    assert_model(model, *calls)


def test_limits_computed_at_run_time_may_keep_nothing():
    limits = [np.array([3]), np.float32([0.5]), np.float32([0.2])]
    model, inputs = node_model("NonMaxSuppression", [*boxes_and_scores(2, 2, 9), *limits])
    assert_model(model, inputs, inputs | {"x2": np.array([0])}, inputs | {"x4": np.float32([2])})
