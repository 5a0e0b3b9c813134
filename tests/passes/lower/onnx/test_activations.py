import numpy as np
import pytest

from support.onnx_models import Const, assert_node, floats, op_names, run_in_reference

X = np.concatenate([floats(40, low=-6, high=6), np.float32([0, 1e-4, -1e-4, 30, -30, 200, -200])])


@pytest.mark.parametrize(
    ("op_type", "attrs"),
    [
        ("Softplus", {}),
        ("Softsign", {}),
        ("Mish", {}),
        ("LeakyRelu", {"alpha": 1.5}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("Elu", {"alpha": 0.4}),
        ("Selu", {}),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("Celu", {"alpha": 2.0}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("Shrink", {"bias": 0.2, "lambd": 1.0}),
        ("Swish", {"alpha": 1.7, "opset": 24}),
        ("Affine", {"alpha": 1.7, "beta": 0.3, "opset": 9}),
        ("ScaledTanh", {"alpha": 1.7, "beta": 0.3, "opset": 9}),
    ],
)
def test_activation(op_type, attrs):
    assert_node(op_type, [X], **attrs)


def test_celu_with_a_negative_alpha():
    assert_node("Celu", [X[:40]], alpha=-2.0, oracle=run_in_reference)


@pytest.mark.parametrize(
    ("op_type", "operands", "attrs", "builtin"),
    [
        ("Gelu", [X], {}, "gelu"),
        ("Gelu", [X], {"approximate": "tanh"}, "gelu"),
        ("HardSwish", [X], {}, "hard_swish"),
        ("LeakyRelu", [X], {}, "leaky_relu"),
        ("Elu", [X], {}, "elu"),
        ("PRelu", [floats(2, 3), Const(floats(3))], {}, "prelu"),
    ],
)
def test_an_activation_becomes_its_builtin(op_type, operands, attrs, builtin):
    assert op_names(assert_node(op_type, operands, dynamic=[0], **attrs)) == [builtin]


@pytest.mark.parametrize(("op_type", "builtin"), [("Gelu", "gelu"), ("HardSwish", "hard_swish")])
def test_an_activation_in_float16_becomes_its_builtin_too(op_type, builtin):
    module = assert_node(op_type, [X.astype(np.float16)], tolerance=2e-3)
    assert builtin in op_names(module)


def test_prelu_with_slopes_computed_at_run_time():
    assert_node("PRelu", [floats(2, 3, 4), floats(3, 1)])
