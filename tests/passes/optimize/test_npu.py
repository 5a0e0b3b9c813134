import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Dense, Quantization, Type
from litesmith.ir.dtypes import I8, I32
from litesmith.passes.optimize.npu import FEWER_PASSES, dilation_folds
from litesmith.targets import find_target
from support.rules import rule_tests, untested

PATTERNS = FEWER_PASSES + dilation_folds(find_target("ethos-u55").npu)
rule = rule_tests(PATTERNS)


@rule("it reduces no axis of size 1 beside another")
def test_skip_axes_of_one(g, miss):
    return g.max(g.input(2 if miss else 1, 1, 9, 4), [0, 2])


@rule("the factor is not one positive number", "the result's type reaches past the activation's bounds")
def test_scale_the_weights_steps(g, miss):
    def constant(values, storage, scale):
        return quantized_constant(g, Dense.of(values, storage), Quantization(storage, (scale,), (0,)))

    def up_to(top):
        return Type(I8, None, Quantization(I8, (top / 255,), (-128,)))

    x = g.block.add_argument(Type(I8, (5, 4), Quantization(I8, (1 / 32,), (0,))))
    weights, bias = constant(np.arange(-6, 6).reshape(3, 4), I8, 1 / 4), constant([384, 0, 99], I32, 1 / 128)
    clamped = g.op(tfl.FullyConnected, x, weights, bias, fused_activation_function="RELU6", type=up_to(6))
    return g.op(tfl.Mul, clamped, constant(-64 if miss == 1 else 64, I8, 1 / 256), type=up_to(2 if miss == 2 else 1.5))


def along_width(g, x, filter, dilation, padding="VALID", stride=1):
    attrs = {"padding": padding, "stride_h": 1, "stride_w": stride, "dilation_w_factor": dilation}
    return g.op(tfl.Conv2D, x, filter, g.weights(32), **attrs)


@rule("it has two axes, or a stride", "its weights are computed at run time", "it would not save cycles")
def test_fold_dilation__causal(g, miss):
    x = g.pad(g.tanh(g.input(2, 1, 40, 8)), [(0, 0), (0, 0), (16, 0), (0, 0)])
    filter = (g.input if miss == 2 else g.weights)(32, 1, 3, 8)
    return along_width(g, x, filter, 4 if miss == 3 else 8, stride=2 if miss == 1 else 1)


@rule("it would not save cycles")
def test_fold_dilation__of_a_ragged_sequence(g, miss):
    return along_width(g, g.input(1, 1, 50, 8), g.weights(32, 1, 4, 8), 3 if miss else 11, "SAME")


@rule("it has two axes, or a stride")
def test_fold_dilation__depthwise_along_the_height(g, miss):
    return g.depthwise(g.tanh(g.input(1, 32, 1 + miss, 4)), (3, 1), dilation_h_factor=8)


def test_every_rule_is_tested():
    assert untested(PATTERNS) == []
