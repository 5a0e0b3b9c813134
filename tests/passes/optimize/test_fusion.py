import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantize
from litesmith.ir import Quantization, dtypes, rewrite
from litesmith.passes.optimize.constants import CONSTANTS
from litesmith.passes.optimize.fusion import FUSIONS, INPUT_FUSIONS
from support.rules import build, rule_tests, untested

PATTERNS = CONSTANTS + FUSIONS + INPUT_FUSIONS
rule = rule_tests(PATTERNS)


@rule
def test_merge_shifts(g, miss):
    shift = 2.0**23 if miss else 2.0  # The large one is a way to round.
    return g.sub(g.add(g.input(4), shift), shift - 1)


@rule
def test_merge_scales(g, miss):
    scaled = g.mul(g.div(g.input(4), 10), 3)
    return g.floor(scaled) if miss else scaled


@rule
def test_merge_scales__around_a_shift(g, miss):
    shifted = g.op(tfl.Add, g.mul(g.input(2, 3), 2), g.weights(3), fused_activation_function="RELU" if miss else "NONE")
    return g.op(tfl.Mul, shifted, g.weights(3), fused_activation_function="RELU6")


@rule
def test_multiply_by_exact_reciprocal(g, miss):
    return g.div(g.input(4), 255 if miss else 256)


@rule
def test_shrink_uniform_constant(g, miss):
    return g.sub(g.full([32, 32], 2, dtypes.F32), g.input(1 if miss else 32, 32))


@rule
def test_broadcast_implicitly(g, miss):
    return g.add(g.input(4, 3), g.tile(g.input(1 + miss, 3), [4 // (1 + miss), 1]))


@rule
def test_broadcast_implicitly__result_would_shrink(g, miss):
    return g.mul(g.input(1 if miss else 4, 3), g.broadcast_to(g.input(3), [4, 3]))


@rule
def test_fuse_activation(g, miss):
    y = g.conv(g.input(1, 4, 4, 2))
    return [g.relu6(y), *[y] * miss]


@rule
def test_fold_shift_into_bias(g, miss):
    return g.sub(g.conv(g.input(1, 3, 3, 2)), g.weights(3, 1) if miss else g.weights(1, 1, 3))


@rule
def test_fold_shift_into_bias__from_a_constant(g, miss):
    return g.sub(g.weights(3), g.conv(g.input(1, 3, 3, 2), fused_activation_function="RELU" if miss else "NONE"))


@rule
def test_fold_scale_into_weights(g, miss):
    return g.mul(g.weights(3, 1) if miss else g.weights(3), g.depthwise(g.input(1, 3, 3, 3)))


@rule
def test_fold_scale_into_weights__not_finite(g, miss):
    return g.div(g.dense(g.input(2, 4)), [1, 2, 0 if miss else 4])


@rule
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


@rule
def test_fold_scale_into_weights__exact_before_a_step(g, miss):
    return g.floor(g.mul(g.dense(g.input(2, 4)), 3 if miss else 4))


@rule
def test_fold_scale_into_weights__before_a_quantize_op(g, miss):
    y = g.mul(g.dense(g.input(2, 4)), 3)
    return g.floor(y) if miss else dequantize(g, quantize(g, y, Quantization(dtypes.I8, (0.5,), (0,))))


@rule
def test_move_scale_to_its_layer(g, miss):
    queries = g.transpose(g.dense(g.input(2, 3, 4)), [1, 0, 2])
    return g.div(g.matmul(queries, g.input(3, 3, 3)), [1, 2, 3] if miss else 3)


@rule
def test_absorb_pad(g, miss):
    pair = (1, 1) if miss else (0, 1)
    return g.conv(g.pad(g.input(1, 6, 6, 2), [(0, 0), pair, pair, (0, 0)]), stride=2, padding="VALID")


@rule
def test_absorb_pad__dynamic(g, miss):
    pair = (2, 0) if miss else (1, 1)
    return g.conv(g.pad(g.input(1, None, None, 2), [(0, 0), pair, pair, (0, 0)]), padding="VALID")


@rule
def test_fold_input_scale_into_weights(g, miss):
    return g.dense(g.mul(g.input(2, 1 if miss else 4), g.weights(4)))


@rule
def test_fold_input_scale_into_weights__depthwise(g, miss):
    return g.depthwise(g.mul(g.input(1, 3, 3, 3), g.weights(3, 1) if miss else g.weights(3)))


@rule
def test_fold_input_shift_into_bias(g, miss):
    return g.conv(g.add(g.input(1, 4, 4, 2), g.weights(2)), padding="SAME" if miss else "VALID")


@rule
def test_fold_input_shift_into_bias__large(g, miss):
    return g.dense(g.sub(g.input(2, 4), np.arange(4) * (1e4 if miss else 1)))


def test_every_rule_has_a_test():
    assert untested(PATTERNS) == []
