from support.onnx_models import Const, assert_node, floats


def test_add():
    assert_node("Add", [floats(2, 3), Const(floats(3))], dynamic=[0])
