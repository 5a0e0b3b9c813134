"""Each device rewrite: a match that keeps the numbers, and a near miss."""

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantize, quantized_constant
from litesmith.ir import Dense, Quantization, Type, dtypes, rewrite
from litesmith.passes.legalize.form import Forms
from litesmith.passes.upstream.tac import PREFERRED_FORMS
from litesmith.targets import find_target
from support.rules import UNCONDITIONAL, build, rule_tests, untested

RULES = Forms(dict.fromkeys((PREFERRED_FORMS["GPU"] + PREFERRED_FORMS["NNAPI"]).forms)).as_patterns(find_target())
rule = rule_tests(RULES)


def scale(step):
    return Quantization(dtypes.I8, (step,), (0,))


@rule("the operands are dynamic, or are quantized unlike the result")
def test_pack_by_concatenation(g, miss):
    x, y = g.input(2, 3), g.input(None if miss else 2, 3)
    return [g.pack([x, y], axis) for axis in (0, 1, -1)]


@rule(UNCONDITIONAL)
def test_square_the_difference(g):
    return g.squared_difference(g.input(2, 3), g.input(3))


@rule("a size is known only at run time")
def test_split_by_slices(g, miss):
    x = g.input(None, None if miss else 6)
    return g.split(x, 2, -1) + ([] if miss else g.split(x, [1, 5], 1))


@rule("the operands are not floats")
def test_add_the_negative(g, miss):
    dtype = dtypes.I32 if miss else dtypes.F32
    return g.op(tfl.Sub, g.input(2, 3, dtype=dtype), g.input(3, dtype=dtype), fused_activation_function="RELU")


@rule("it has a bias")
def test_add_a_zero_bias(g, miss):
    bias = g.weights(3) if miss else None
    return g.op(tfl.Conv2D, g.input(1, 4, 4, 2), g.weights(3, 1, 1, 2), bias, padding="SAME", stride_h=1, stride_w=1)


@rule("a size is known only at run time", "it has four axes or more")
def test_slice_in_four_axes(g, miss):
    shape = [(4, 5), (None, 5), (1, 1, 4, 5)][miss]
    return g.slice(g.input(*shape), [0, 0, 1, 2][-len(shape) :], [1, 1, -1, 2][-len(shape) :])


@rule("it has four axes or more")
def test_concatenation_in_four_axes(g, miss):
    lead = (1, 1) if miss else ()
    return g.concat([g.input(*lead, 2, 3), g.input(*lead, 4, 3)], -2)


@rule("a size is known only at run time")
def test_fully_connected_as_convolution(g, miss):
    return g.dense(g.input(None if miss else 2, 3, 4))


@rule("the weights are not plain floats")
def test_fully_connected_as_convolution__with_quantized_weights(g, miss):
    quant = Quantization(dtypes.I8, (0.1, 0.2), (0, 0), axis=0)
    weights = dequantize(g, quantized_constant(g, Dense.of([[1, -2, 3], [4, 5, -6]], dtypes.I8), quant))
    layout = "SHUFFLED4x16INT8" if miss else "DEFAULT"
    return g.op(tfl.FullyConnected, g.input(4, 3), weights, None, weights_format=layout)


@rule("it is no mean over height and width")
def test_spatial_mean_as_pooling(g, miss):
    x = g.input(None, 3, 4, 2)
    return [g.mean(x, [1, 3] if miss else [-2, 1], keep_dims=keeps) for keeps in (False, True)]


@rule("it keeps the scale")
def test_requantize_after_mean(g, miss):
    x = quantize(g, g.input(2, 8), scale(0.02))
    return g.op(tfl.Mean, x, g.ints([1]), type=Type(dtypes.I8, None, scale(0.02 if miss else 0.05)))


def test_a_form_for_floats_leaves_quantized_ops_alone():
    def make(g):
        x = quantize(g, g.input(2, 3), scale(0.1))
        return g.op(tfl.SquaredDifference, x, x, type=x.type.with_quant(scale(0.5)))

    assert not rewrite(build(make), RULES).fired


def test_a_layer_with_quantized_operands_stays_fully_connected():
    weights = Dense.of([[1, -2, 3], [4, 5, -6]], dtypes.I8)
    module = build(lambda g: g.fully_connected(g.input(4, 3), quantized_constant(g, weights, scale(0.1))))
    assert not rewrite(module, RULES).fired


def test_every_rule_is_tested():
    assert untested(RULES) == []
