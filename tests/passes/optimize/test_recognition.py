import math

import pytest

from litesmith.dialects import tf, tfl
from litesmith.ir import dtypes, rewrite
from litesmith.passes.optimize.activations import ACTIVATIONS, GELU
from litesmith.passes.optimize.normalizations import NORMALIZATIONS
from litesmith.passes.optimize.rounds import optimize
from support.rules import TfGraph, assert_keeps_numbers, build, op_names, rule_tests, untested

PATTERNS = GELU + ACTIVATIONS + NORMALIZATIONS
rule = rule_tests(PATTERNS)
tf_rule = rule_tests(PATTERNS, TfGraph)


@tf_rule("the formula is not GELU's")
def test_recognise_gelu__erf(g, miss):
    x = g.input(16)
    return g.mul(x, g.add(g.mul(g.erf(g.div(x, 1.41 if miss else math.sqrt(2))), 0.5), 0.5))


@tf_rule("the formula is not GELU's")
def test_recognise_gelu__erfc(g, miss):
    x = g.input(16)
    return g.mul(g.mul(0.5, x), g.op(tf.Erfc, g.mul(x if miss else g.neg(x), math.sqrt(0.5))))


@rule("the formula is not GELU's")
def test_recognise_gelu__tanh(g, miss):
    x = g.input(16)
    inner = g.mul(g.mul(x, 0.7978845608), g.add(1, g.mul(g.mul(x, x), 0.045 if miss else 0.044715)))
    return g.mul(g.mul(x, g.add(g.tanh(inner), 1)), 0.5)


@rule("the formula is not hard swish's")
def test_recognise_hard_swish(g, miss):
    x = g.input(32)
    return g.mul(x, g.div(g.relu6(g.add(x, 2 if miss else 3)), 6))


@rule("the formula is not hard swish's")
def test_recognise_hard_swish__gate_from_another_tensor(g, miss):
    x = g.input(32)
    return g.mul(x, g.op(tfl.Relu0To1, g.add(g.mul(g.input(32) if miss else x, 1 / 6), 0.5)))


@rule("no builtin has these bounds")
def test_recognise_relu(g, miss):
    return g.maximum(g.minimum(g.input(32), 1), -2 if miss else -1)


@rule("it is no plain clamp to a constant that keeps the shape")
def test_recognise_relu__constant_that_broadcasts(g, miss):
    return g.maximum(g.input(1, 8), g.full([1 + miss, 8], 0, dtypes.F32))


@rule("the slope is not between 0 and 1")
def test_recognise_leaky_relu(g, miss):
    x = g.input(16)
    return g.maximum(g.mul(x, 1.5 if miss else 0.1), x)


@rule("the slope is between 0 and 1, or the op is quantized")
def test_avoid_unusual_slope(g, miss):
    slopes = [0, 0.3, 1] if miss else [1.5, -0.5]
    return [g.leaky_relu(x, slope) for x in (g.input(16), g.input(4, 4)) for slope in slopes]


@rule("the other term is no constant times the negative part of x")
def test_recognise_prelu(g, miss):
    x = g.input(2, 4, 3)
    return g.add(g.relu(x), g.mul(g.weights(3), g.relu(g.neg(g.input(2, 4, 3) if miss else x))))


@rule("one operand broadcasts the other to a larger shape")
def test_recognise_prelu__by_magnitude(g, miss):
    x = g.input(1, 4, 3)
    return g.sub(g.relu(x), g.mul(g.weights(1 + miss, 1, 3), g.sub(x, g.abs(x))))


@rule("it does not reduce just the last axis of the same tensor, and keep that axis")
def test_recognise_softmax(g, miss):
    powers = g.exp(g.input(3, 3))
    return g.div(powers, g.sum(powers, -1, keep_dims=not miss))


@rule("it does not reduce just the last axis of the same tensor, and keep that axis")
def test_drop_shift_before_softmax(g, miss):
    x = g.input(3, 3)
    return g.softmax(g.sub(x, g.max(x, 0 if miss else 1, keep_dims=True)))


@rule("the offset is not one small number")
def test_drop_offset_before_softmax(g, miss):
    return g.softmax(g.add(g.input(2, 3), -1e9 if miss else 1e-9))


@rule("the softmax has a temperature")
def test_recognise_log_softmax(g, miss):
    return g.log(g.op(tfl.Softmax, g.input(2, 3), beta=1.0 + miss))


@rule("the axes differ")
def test_drop_softmax_before_arg_max(g, miss):
    return g.argmax(g.softmax(g.input(4, 5)), 0 if miss else -1)


def l2_normalized(g, axes, epsilon):
    x = g.input(2, 3)
    return g.mul(x, g.rsqrt(g.maximum(g.sum(g.square(x), axes, keep_dims=True), epsilon)))


@rule("it is not the norm of each row of x, in at most four axes")
def test_recognise_l2_normalization__axes(g, miss):
    return l2_normalized(g, [1, 0] if miss else [1], 1e-12)


@rule("epsilon is too far from the kernel's")
def test_recognise_l2_normalization__epsilon(g, miss):
    return l2_normalized(g, [1], 0.0 if miss else 1.0)


@rule("the mean is added, not subtracted")
def test_centre_before_scaling(g, miss):
    x, k = g.input(2, 3), g.input(2, 3)
    return g.add(g.mul(x, k), (g.add if miss else g.sub)(g.weights(3), g.mul(g.mean(x, 1, keep_dims=True), k)))


@rule("the axes differ")
def test_drop_mean_of_deviations(g, miss):
    x = g.input(3, 3)
    deviation = g.sub(x, g.mean(x, 0 if miss else 1, keep_dims=True))
    return g.sub(g.mean(g.square(deviation), 1, keep_dims=True), g.square(g.mean(deviation, 1, keep_dims=True)))


@rule("integers may overflow to negative numbers")
def test_drop_relu_of_square(g, miss):
    x, y = (g.input(4, 3, dtype=dtypes.I32 if miss else dtypes.F32) for _ in range(2))
    return [g.relu(g.mean(g.mul(x, x), 1)), g.relu(g.squared_difference(x, y))]


@rule("the model does not compute the same difference in floats anyway")
def test_square_the_deviation(g, miss):
    x, y = g.input(4), g.input(4)
    return [g.squared_difference(x, y), (g.add if miss else g.sub)(x, y)]


@rule("the factor is not one rsqrt for each row")
def test_scale_by_constant_last(g, miss):
    return g.mul(g.input(2, 3), g.mul(g.rsqrt(g.exp(g.input(3) if miss else g.input(2, 1))), g.weights(3)))


def test_a_relu_of_a_mean_of_products_stays():
    module = build(lambda g: g.relu(g.mean(g.mul(g.input(4, 3), g.input(4, 3)), 1)))
    assert not rewrite(module, PATTERNS).fired


def test_every_rule_has_a_test():
    assert untested(PATTERNS) == []


@pytest.mark.parametrize("batch", [2, None])
def test_layer_norm_of_tf_nn_moments_takes_its_short_form(batch):
    def layer_norm(g):
        x = g.input(batch, 5, 8)
        mean = g.mean(x, -1, keep_dims=True)
        variance = g.mean(g.squared_difference(x, mean), -1, keep_dims=True)
        k = g.mul(g.rsqrt(g.add(variance, 1e-5)), g.weights(8))
        return g.add(g.mul(x, k), g.sub(g.weights(8), g.mul(mean, k)))

    module = build(layer_norm)
    assert_keeps_numbers(module, optimize)
    assert sorted(op_names(module)) == ["add", "add", "mean", "mean", "mul", "mul", "mul", "rsqrt", "sub"]
