import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantize, quantized_constant
from litesmith.ir import Dense, Quantization, dtypes, op_class
from litesmith.passes.optimize.rounded_weights import ROUNDED_WEIGHTS, ROUNDING_LAST
from support.rules import rule_tests, untested

RULES = ROUNDED_WEIGHTS + ROUNDING_LAST
rule = rule_tests(RULES)
PER_CHANNEL = Quantization(dtypes.I8, (0.02, 0.03, 0.01), (0, 0, 0), axis=0, narrowed=(-127, 127))


@rule("the scales lie along an axis, or the op before needs the type for its own result")
def test_rearrange_before_rounding(g, miss):
    x = g.input(2, 3)
    rounded = dequantize(g, quantize(g, g.exp(x) if miss else x, Quantization(dtypes.I8, (0.05,), (3,))))
    return g.transpose(rounded, [1, 0])


@rule("the range lies along an axis")
def test_rearrange_before_fake_quant(g, miss):
    kind = op_class("tf.FakeQuantWithMinMaxVars" + "PerChannel" * miss)
    top = g.exp(g.input(3) if miss else g.input())
    return g.transpose(g.op(kind, g.input(3, 3), g.neg(top), top), [1, 0])


@rule("the axis with the scales may not survive")
def test_rearrange_weights_before_rounding(g, miss):
    rounded = dequantize(g, quantize(g, g.weights(3, 4), PER_CHANNEL))
    return g.reshape(rounded, [4, 3]) if miss else g.transpose(rounded, [1, 0])


@rule("the weights have no symmetric scale for each output channel")
def test_fold_scale_into_rounded_weights(g, miss):
    quant = Quantization(dtypes.I8, (0.02,), (0,)) if miss else PER_CHANNEL
    filter = dequantize(g, quantize(g, g.weights(3, 2, 2, 2), quant))
    convolved = g.op(tfl.Conv2D, g.input(1, 4, 4, 2), filter, g.weights(3), padding="SAME", stride_h=1, stride_w=1)
    return g.mul(convolved, [1.5, -2.0, 0.25])


@rule("a factor is 0, or is negative while the range of the integers is not symmetric")
def test_fold_scale_into_rounded_weights__that_are_stored(g, miss):
    stored = Dense.of(np.arange(-127, 125, 21).reshape(3, 4), dtypes.I8)
    filter = dequantize(g, quantized_constant(g, stored, PER_CHANNEL._replace(narrowed=None) if miss else PER_CHANNEL))
    return g.div(g.fully_connected(g.input(2, 4), filter), [1.5, -2.0, 0.25])


@rule("the weights have no symmetric scale for each output channel")
def test_fold_scale_into_rounded_weights__with_one_scale(g, miss):
    stored = Dense.of(np.arange(-127, 125, 21).reshape(3, 4), dtypes.I8)
    quant = Quantization(dtypes.I8, (0.02,), (miss,), narrowed=(-127, 127))
    return g.mul(g.fully_connected(g.input(2, 4), dequantize(g, quantized_constant(g, stored, quant))), [1.5, -2, 0.25])


@rule("it would not fold into the bias")
def test_unround_shift_after_layer(g, miss):
    shift = quantize(g, g.weights(2, 3) if miss else g.weights(3), Quantization(dtypes.I8, (0.25,), (3,)))
    return g.add(dequantize(g, shift), g.dense(g.input(2, 4)))


def test_every_rule_has_a_test():
    assert untested(RULES) == []
