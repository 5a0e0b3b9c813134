import numpy as np
import pytest

from litesmith.dialects.tfl.quantization import dequantize, quantize
from litesmith.ir import Quantization, dtypes, rewrite
from litesmith.passes.optimize.fusion import FUSIONS, INPUT_FUSIONS
from support.rules import build, rule_tests, untested

PATTERNS = FUSIONS + INPUT_FUSIONS
rule = rule_tests(PATTERNS)

NOT_PER_CHANNEL = "the constant is neither one value nor one for each channel"
STEP_FOLLOWS = "a step follows, which would show the changed rounding"
OTHER_ZEROS = "SAME would put another number of zeros in front"


@rule("another op reads the result")
def test_fuse_activation(g, miss):
    y = g.conv(g.input(1, 4, 4, 2))
    return [g.relu6(y), *[y] * miss]


@rule(NOT_PER_CHANNEL)
def test_fold_shift_into_bias(g, miss):
    return g.sub(g.conv(g.input(1, 3, 3, 2)), g.weights(3, 1) if miss else g.weights(1, 1, 3))


@rule("the layer is quantized, or has an activation or another reader")
def test_fold_shift_into_bias__from_a_constant(g, miss):
    return g.sub(g.weights(3), g.conv(g.input(1, 3, 3, 2), fused_activation_function="RELU" if miss else "NONE"))


@rule(NOT_PER_CHANNEL)
def test_fold_scale_into_weights(g, miss):
    return g.mul(g.weights(3, 1) if miss else g.weights(3), g.depthwise(g.input(1, 3, 3, 3)))


@rule("the factor is not a finite constant")
def test_fold_scale_into_weights__not_finite(g, miss):
    return g.div(g.dense(g.input(2, 4)), [1, 2, 0 if miss else 4])


@rule(NOT_PER_CHANNEL)
def test_fold_scale_into_weights__result_would_grow(g, miss):
    return g.mul(g.dense(g.input(2, 4), units=1), g.weights(3 if miss else 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda g, x: g.div(g.dense(x), 1000),
        lambda g, x: g.add(g.dense(x), 0.1),
        lambda g, x: g.mul(g.transpose(g.dense(x), [1, 0]), 0.1),
        lambda g, x: g.dense(g.mul(x, 0.1)),
        lambda g, x: g.dense(g.add(x, 0.1)),
    ],
)
def test_nothing_is_folded_into_a_layer_ahead_of_a_step(make):
    done = rewrite(build(lambda g: g.floor(make(g, g.input(2, 4)))), PATTERNS)
    assert not done.fired
    assert any("a step follows" in reason for reason in done.skipped.values())


@rule(STEP_FOLLOWS)
def test_fold_scale_into_weights__exact_before_a_step(g, miss):
    return g.floor(g.mul(g.dense(g.input(2, 4)), 3 if miss else 4))


@rule(STEP_FOLLOWS)
def test_fold_scale_into_weights__before_a_quantize_op(g, miss):
    y = g.mul(g.dense(g.input(2, 4)), 3)
    return g.floor(y) if miss else dequantize(g, quantize(g, y, Quantization(dtypes.I8, (0.5,), (0,))))


@rule("the factor is not a single value")
def test_move_scale_to_its_layer(g, miss):
    queries = g.transpose(g.dense(g.input(2, 3, 4)), [1, 0, 2])
    return g.div(g.matmul(queries, g.input(3, 3, 3)), [1, 2, 3] if miss else 3)


@rule(
    "the layer is grouped, or its filter and bias are not float constants",
    "it is no reordering of all the channels of a convolution or a dense layer",
)
def test_fold_channel_order_into_weights(g, miss):
    x = g.input(1, 3, 3, 3)
    y = g.fully_connected(x, g.input(3, 3)) if miss == 1 else g.conv(x, fused_activation_function="RELU")
    return g.gather(y, [2, 0, 0 if miss == 2 else 1], 3)


@rule(OTHER_ZEROS)
def test_absorb_pad(g, miss):
    pair = (1, 1) if miss else (0, 1)
    return g.conv(g.pad(g.input(1, 6, 6, 2), [(0, 0), pair, pair, (0, 0)]), stride=2, padding="VALID")


@rule(OTHER_ZEROS)
def test_absorb_pad__dynamic(g, miss):
    pair = (2, 0) if miss else (1, 1)
    return g.conv(g.pad(g.input(1, None, None, 2), [(0, 0), pair, pair, (0, 0)]), padding="VALID")


@rule(NOT_PER_CHANNEL)
def test_fold_input_scale_into_weights(g, miss):
    return g.dense(g.mul(g.input(2, 1 if miss else 4), g.weights(4)))


@rule("the weights would lose their clusters")
def test_fold_input_scale_into_weights__that_are_clustered(g, miss):
    weights = g.weights(3, 32)
    return g.fully_connected(
        g.mul(g.input(2, 32), g.weights(32)), g.constant(np.sign(weights.array)) if miss else weights
    )


@rule(NOT_PER_CHANNEL)
def test_fold_input_scale_into_weights__depthwise(g, miss):
    return g.depthwise(g.mul(g.input(1, 3, 3, 3), g.weights(3, 1) if miss else g.weights(3)))


@rule("the zeros of the padding are not shifted")
def test_fold_input_shift_into_bias(g, miss):
    return g.conv(g.add(g.input(1, 4, 4, 2), g.weights(2)), padding="SAME" if miss else "VALID")


@rule("the shift is so large that the sum would lose its digits")
def test_fold_input_shift_into_bias__large(g, miss):
    return g.dense(g.sub(g.input(2, 4), np.arange(4) * (1e4 if miss else 1)))


@rule(NOT_PER_CHANNEL)
def test_fold_input_shift_into_bias__of_rounded_weights(g, miss):
    weights = dequantize(g, quantize(g, g.weights(3, 4), Quantization(dtypes.I8, (0.5,), (0,))))
    return g.fully_connected(g.add(g.input(2, 4), g.weights(2, 4) if miss else g.weights(4)), weights, g.weights(3))


def test_a_huge_filter_is_not_scaled():
    module = build(lambda g: g.mul(g.fully_connected(g.input(1, 1 << 14), g.full([1 << 14] * 2, 1, dtypes.F32)), 3))
    assert list(rewrite(module, FUSIONS).skipped.values()) == [
        "the filter is so large that the product costs nothing beside it"
    ]


def test_every_rule_has_a_test():
    assert untested(PATTERNS) == []
