"""Random ops have the right distribution, both as interpreted and as converted."""

import numpy as np
import pytest

from litesmith.dialects.tf import randomness as tf
from litesmith.ir import op_class
from litesmith.runtime.interpreter import Interpreter
from support.converting import converted, run_in_litert
from support.rules import TfGraph, build

COUNT = 40_000
CASES = {
    # The operands, then the least value, the greatest, the mean and the variance.
    tf.RandomUniform: ([[2, COUNT // 2]], 0, 1, 1 / 2, 1 / 12),
    tf.RandomStandardNormal: ([[COUNT]], -np.inf, np.inf, 0, 1),
    tf.TruncatedNormal: ([[COUNT]], -2, 2, 0, 0.7737),
    tf.RandomUniformInt: ([[COUNT], -1, 3], -1, 2, 1 / 2, 15 / 12),
    tf.Multinomial: ([np.log(np.float32([[0.5, 0.2, 0.3]])), COUNT], 0, 2, 0.8, 0.76),
}


def drawn_both_ways(make):
    module = build(make, graph=TfGraph)
    (interpreted,) = Interpreter(module).call(module.entries[0], [])
    (run,) = run_in_litert(converted(module))
    assert (run.shape, run.dtype) == (interpreted.shape, interpreted.dtype)
    return interpreted, run


@pytest.mark.parametrize("op", CASES, ids=lambda op: op.name)
def test_distribution(op):
    operands, least, greatest, mean, variance = CASES[op]
    for drawn in drawn_both_ways(lambda g: g.op(op, *map(g.constant, operands))):
        assert drawn.size == COUNT
        assert least <= drawn.min() <= drawn.max() <= greatest
        # Eight standard errors or more, so chance never fails it.
        assert (drawn.mean(), drawn.var()) == pytest.approx((mean, variance), abs=0.06 * variance**0.5)


@pytest.mark.parametrize("bounds", [np.int32([-(2**31), 2**31 - 1]), np.int64([-5, 2**62])], ids=str)
def test_integers_of_a_wide_range_are_even_in_their_high_and_low_bits(bounds):
    low, high = bounds.tolist()
    for drawn in drawn_both_ways(lambda g: g.op(tf.RandomUniformInt, *map(g.constant, ([COUNT], *bounds)))):
        assert low <= drawn.min() <= drawn.max() < high
        for shares in ((drawn - float(low)) / (high - low), drawn % 256 / 255):
            assert (shares.mean(), shares.var()) == pytest.approx((1 / 2, 1 / 12), abs=0.02)


def test_shuffle_puts_whole_rows_in_a_random_order():
    rows = np.arange(2 * COUNT, dtype=np.int32).reshape(COUNT, 2)
    for drawn in drawn_both_ways(lambda g: g.op(tf.RandomShuffle, g.constant(rows))):
        np.testing.assert_array_equal(drawn[drawn[:, 0].argsort()], rows)
        assert abs(np.corrcoef(drawn[:, 0], rows[:, 0])[0, 1]) < 0.05


@pytest.mark.parametrize(("noise", "variance"), [("uniform", 64 / 12), ("gaussian", 2)])
def test_a_glimpse_is_noise_outside_the_image(noise, variance):
    image = np.float32([-4, 4, *[0] * 14]).reshape(1, 4, 4, 1)
    settings = {"centered": False, "normalized": False, "uniform_noise": False, "noise": noise}
    operands = image, [204, 200], [[0.0, 0.0]]
    for drawn in drawn_both_ways(
        lambda g: g.op(op_class("tf.ExtractGlimpseV2"), *map(g.constant, operands), **settings)
    ):
        np.testing.assert_array_equal(drawn[:, :4, :4], image)
        assert np.abs(drawn).max() <= 4
        assert (drawn[:, 4:].mean(), drawn[:, 4:].var()) == pytest.approx((0, variance), abs=0.1 * variance)
