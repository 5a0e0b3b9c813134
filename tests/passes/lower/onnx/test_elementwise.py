"""Arithmetic, comparison, logic, bits and casts, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from litesmith.errors import ConversionError
from support.converting import converted
from support.onnx_models import Const, assert_node, floats, imported, integers, node_model, run_in_reference

SPECIAL = np.array([-np.inf, -2.5, -0.0, 0.5, 1.5, np.inf, np.nan], np.float32)
DOMAINS = {
    (-3, 3): "Abs Neg Sign Floor Ceil Round Exp Erf Sin Cos Atan Sinh Cosh Tanh Asinh Sigmoid Relu Identity",
    (-0.9, 0.9): "Tan Asin Acos Atanh",
    (1.1, 9): "Reciprocal Sqrt Log Acosh",
}


@pytest.mark.parametrize(("op", "low", "high"), [(op, *span) for span, ops in DOMAINS.items() for op in ops.split()])
def test_functions(op, low, high):
    assert_node(op, [floats(3, 5, low=low, high=high)], opset=21, dynamic=True)


@pytest.mark.parametrize("op", ["Expm1", "Log1p"])
def test_functions_of_the_newest_opset(op):
    assert_node(op, [floats(7, low=-0.5) / 100], opset=29, oracle=run_in_reference, tolerance=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
@pytest.mark.parametrize(
    "op", ["Add", "Sub", "Mul", "Div", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Max", "Min"]
)
def test_pairs_broadcast(op, dtype):
    assert_node(op, [integers(4, 1, 6, dtype=dtype), np.array([[-4], [3]], dtype)], dynamic=[0])


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
@pytest.mark.parametrize("count", [1, 3])
def test_any_number_of_operands(op, count):
    assert_node(op, [floats(2, 3), Const(floats(3)), floats(2, 1)][:count])


@pytest.mark.parametrize("op", ["And", "Or", "Xor", "Not"])
def test_logic(op):
    assert_node(op, [np.array([[True], [False]]), np.array([True, False])][: 2 - (op == "Not")])


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("op", ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"])
def test_bits(op, dtype):
    assert_node(op, [integers(9, dtype=dtype), integers(9, dtype=dtype, seed=1)][: 2 - (op == "BitwiseNot")])


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts(direction):
    assert_node("BitShift", [np.array([1, 200, 255], np.uint8), np.array([0, 3, 7], np.uint8)], direction=direction)
    signed = [np.array([-7, -7, 7, -7, 7], np.int32), np.array([1, 32, 40, -1, 30], np.int32)]
    assert_node("BitShift", signed, direction=direction, opset=28, oracle=run_in_reference)


@pytest.mark.parametrize(("dtype", "fmod"), [(np.int32, 0), (np.int64, 0), (np.int64, 1), (np.float32, 1)])
def test_remainders(dtype, fmod):
    assert_node("Mod", [np.array([-7, 7, -7, 7, 6], dtype), np.array([3, -3, -3, 3, 3], dtype)], fmod=fmod)


@pytest.mark.parametrize("base", [np.float32, np.int32, np.int64])
@pytest.mark.parametrize("exponent", [np.float32, np.int64])
def test_powers(base, exponent):
    assert_node("Pow", [np.array([-3, 7, 10, 7, 0, 10], base), np.array([3, 10, 4, 0, 2, 0.5], exponent)])


@pytest.mark.parametrize("signs", [{}, {"detect_negative": 0}, {"detect_positive": 0}])
def test_infinities(signs):
    assert_node("IsInf", [SPECIAL], **signs)


def test_nan():
    assert_node("IsNaN", [SPECIAL])


@pytest.mark.parametrize("limits", [(-1.0, 1.0), (None, 0.5), (0.0, None), (None, None), (1.0, -1.0)])
def test_clip(limits):
    assert_node("Clip", [floats(9), *(limit if limit is None else Const(limit) for limit in limits)])
    assert_node("Clip", [floats(9), *limits])


def test_clip_with_attributes():
    assert_node("Clip", [floats(9)], opset=7, max=0.5)


def test_where():
    assert_node("Where", [floats(2, 1) > 0, floats(3), Const(7.0)], dynamic=[0])


@pytest.mark.parametrize("to", ["BOOL", "INT8", "INT32", "INT64", "FLOAT16", "DOUBLE", "FLOAT"])
def test_casts(to):
    assert_node("Cast", [np.array([-2.7, -0.2, 0, 0.6, 100.5], np.float32)], to=getattr(TensorProto, to))


def test_cast_like():
    assert_node("CastLike", [floats(4) * 5, Const(np.zeros(1, np.int32))])


def test_bit_cast():
    assert_node("BitCast", [floats(4)], to=TensorProto.INT32, opset=26, oracle=run_in_reference)


def test_a_cast_to_strings_is_refused():
    with pytest.raises(ConversionError, match="LiteRT cannot cast"):
        converted(imported(node_model("Cast", [floats(4)], to=TensorProto.STRING)[0]))
