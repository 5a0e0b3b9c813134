"""Each device rewrite: a match that keeps the numbers, and a near miss."""

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantize, quantized_constant
from litesmith.ir import Dense, Quantization, Type, dtypes
from litesmith.passes.legalize.form import Forms
from litesmith.passes.upstream.tac import PREFERRED_FORMS
from litesmith.targets import find_target
from support.rules import rule_tests, untested

RULES = Forms(dict.fromkeys((PREFERRED_FORMS["GPU"] + PREFERRED_FORMS["NNAPI"]).forms)).as_patterns(find_target())
rule = rule_tests(RULES)


def scale(step):
    return Quantization(dtypes.I8, (step,), (0,))


@rule
def test_pack_by_concatenation(g, miss):
    x, y = g.input(None if miss else 2, 3), g.input(2, 3)
    return [g.pack([x, y], axis) for axis in (0, 1, -1)]


@rule
def test_square_the_difference(g, miss):
    x, y = g.input(2, 3), g.input(3)
    if miss:
        return g.op(
            tfl.SquaredDifference, *(quantize(g, v, scale(0.1)) for v in (x, y)), type=x.type.with_quant(scale(0.5))
        )
    return g.squared_difference(x, y)


@rule
def test_split_by_slices(g, miss):
    x = g.input(None, None if miss else 6)
    return g.split(x, 2, -1) + ([] if miss else g.split(x, [1, 5], 1))


@rule
def test_add_the_negative(g, miss):
    dtype = dtypes.I32 if miss else dtypes.F32
    return g.op(tfl.Sub, g.input(2, 3, dtype=dtype), g.input(3, dtype=dtype), fused_activation_function="RELU")


@rule
def test_add_a_zero_bias(g, miss):
    bias = g.weights(3) if miss else None
    return g.op(tfl.Conv2D, g.input(1, 4, 4, 2), g.weights(3, 1, 1, 2), bias, padding="SAME", stride_h=1, stride_w=1)


@rule
def test_slice_in_four_axes(g, miss):
    return g.slice(g.input(None if miss else 4, 5), [1, 2], [-1, 2])


@rule
def test_concatenation_in_four_axes(g, miss):
    lead = (1, 1) if miss else ()
    return g.concat([g.input(*lead, 2, 3), g.input(*lead, 4, 3)], -2)


@rule
def test_fully_connected_as_convolution(g, miss):
    return g.dense(g.input(None if miss else 2, 3, 4))


@rule
def test_fully_connected_as_convolution__with_quantized_weights(g, miss):
    quant = Quantization(dtypes.I8, (0.1, 0.2), (0, 0), axis=0)
    weights = quantized_constant(g, Dense.of([[1, -2, 3], [4, 5, -6]], dtypes.I8), quant)
    return g.fully_connected(g.input(4, 3), weights if miss else dequantize(g, weights))


@rule
def test_spatial_mean_as_pooling(g, miss):
    x = g.input(None, 3, 4, 2)
    return [g.mean(x, [1, 3] if miss else [-2, 1], keep_dims=keeps) for keeps in (False, True)]


@rule
def test_requantize_after_mean(g, miss):
    x = quantize(g, g.input(2, 8), scale(0.02))
    return g.op(tfl.Mean, x, g.ints([1]), type=Type(dtypes.I8, None, scale(0.02 if miss else 0.05)))


def test_every_rule_is_tested():
    assert untested(RULES) == []
