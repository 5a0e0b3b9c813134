"""The ops of quantization-aware training: their meaning against TensorFlow, and their lowering in LiteRT."""

import numpy as np
import pytest

from litesmith.dialects import tf
from litesmith.ir import op_class
from litesmith.runtime.interpreter import Interpreter
from support.converting import converted, run_in_litert
from support.quantizing import ops_named, quantized, snr_of
from support.rules import TfGraph, build, op_names

X = np.random.default_rng(0).normal(0, 2, (40, 3)).astype(np.float32)
LOWS, HIGHS = [-1.3, -4.0, 0.5], [2.1, 0.3, 3.0]
GIVEN = {"range_given": True}

CASES = [
    ("FakeQuantWithMinMaxArgs", (), {"min": -1.3, "max": 2.1}, True),
    ("FakeQuantWithMinMaxArgs", (), {"min": -1.3, "max": 2.1, "num_bits": 12}, False),
    ("FakeQuantWithMinMaxVars", (0.7, 2.1), {}, True),
    ("FakeQuantWithMinMaxVars", (-1.3, 2.1), {"narrow_range": True}, True),
    ("FakeQuantWithMinMaxVars", (-1.3, 2.1), {"num_bits": 4}, True),
    ("FakeQuantWithMinMaxVars", (0.0, 0.0), {}, False),
    ("FakeQuantWithMinMaxVarsPerChannel", (LOWS, HIGHS), {}, True),
    ("FakeQuantWithMinMaxVarsPerChannel", (LOWS, HIGHS), {"num_bits": 5}, False),
    ("QuantizeAndDequantizeV2", (-1.3, 2.1), GIVEN, True),
    ("QuantizeAndDequantizeV2", (0.0, 2.1), GIVEN | {"signed_input": False, "round_mode": "HALF_UP"}, True),
    ("QuantizeAndDequantizeV2", (0.0, 0.0), {}, False),
    ("QuantizeAndDequantizeV3", (-3.0, 2.1, 6), {"narrow_range": True}, True),
    ("QuantizeAndDequantizeV3", (LOWS, HIGHS, 8), {"axis": 1, "narrow_range": False}, True),
    ("QuantizeAndDequantizeV3", (LOWS, HIGHS, 8), {"axis": 1, "range_given": False}, False),
    ("QuantizeAndDequantizeV4", (-1.3, 2.1), GIVEN, True),
]


def module_of(name, operands, attrs):
    def make(g):
        return g.op(op_class(f"tf.{name}"), g.input(*X.shape), *map(g.constant, operands), **attrs)

    return build(make, graph=TfGraph)


def interpret(module, *inputs):
    return Interpreter(module).call(module.entries[0], inputs)[0]


@pytest.mark.slow
def test_meanings_agree_with_tensorflow():
    raw_ops = pytest.importorskip("tensorflow").raw_ops
    for name, operands, attrs, _ in CASES:
        keys = ("inputs", "min", "max") if name.startswith("Fake") else ("input", "input_min", "input_max", "num_bits")
        want = getattr(raw_ops, name)(**dict(zip(keys, (X, *operands), strict=False)), **attrs)
        np.testing.assert_allclose(interpret(module_of(name, operands, attrs), X), want, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(("name", "operands", "attrs", "has_type"), CASES)
def test_lowering_keeps_the_numbers(name, operands, attrs, has_type):
    want = interpret(module_of(name, operands, attrs), X)
    module = converted(module_of(name, operands, attrs))
    assert ("quantize" in op_names(module)) == has_type
    np.testing.assert_allclose(run_in_litert(module, X)[0], want, atol=1e-5)


def fake_quant(g, x, low, high, **attrs):
    name = "tf.FakeQuantWithMinMaxVars" + ("PerChannel" if np.ndim(low) else "")
    return g.op(op_class(name), x, *g.alike(x, low, high)[1:], **attrs)


def test_a_range_that_is_an_input():
    def make(g):
        return fake_quant(g, g.input(*X.shape), g.input(), g.input())

    inputs = (X, np.array(-1.3, np.float32), np.array(2.1, np.float32))
    want = interpret(build(make, graph=TfGraph), *inputs)
    np.testing.assert_allclose(run_in_litert(converted(build(make, graph=TfGraph)), *inputs)[0], want, atol=1e-5)


def test_trained_ranges_are_kept_exactly_and_need_no_calibration():
    peaks = np.array([2.54, 5.08], np.float32)

    def make(g):
        x = fake_quant(g, g.input(1, 4, 4, 2), -3.2, 3.175)
        filter = fake_quant(g, g.weights(2, 2, 2, 2), -peaks, peaks, narrow_range=True)
        y = g.op(tf.Conv2D, x, filter, padding="VALID", strides=(1, 1, 1, 1))
        return g.reshape(fake_quant(g, g.relu(g.add(y, g.weights(2))), 0.0, 5.1), [1, 18])

    result = quantized(converted(build(make, graph=TfGraph)), "int8", calibration=None).module
    assert op_names(result) == ["quantize", "conv_2d", "reshape", "dequantize"]
    (conv,) = ops_named(result, "conv_2d")
    scales = [value.type.quant.scales for value in (conv.x, conv.filter, conv.result)]
    assert scales == [pytest.approx(each) for each in ((0.025,), (0.02, 0.04), (0.02,))]
    assert snr_of(result, build(make, graph=TfGraph)) > 50
