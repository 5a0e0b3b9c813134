import math

import numpy as np
import pytest

from litesmith.verify import metrics
from litesmith.verify.layers import compare_layers
from support.small_models import tf_module


def test_only_the_faulty_layer_has_an_error_of_its_own_but_later_ones_accumulate_it():
    def chain(scale):
        return tf_module(lambda g: g.neg(g.mul(g.abs(g.input(3)), scale)))

    samples = [{"input_0": np.float32([1, -2, 4])}, {"input_0": np.float32([8, 0, 1])}]
    before, faulty, after = compare_layers(chain(2.0), chain(2.02), samples)
    assert [layer.value.name for layer in (before, faulty, after)] == ["Abs_0", "Mul_1", "Neg_2"]
    assert before.accumulated.snr_db == after.own.snr_db == math.inf
    assert faulty.own.snr_db == after.accumulated.snr_db == pytest.approx(40, abs=0.01)  # One part in a hundred.
    assert faulty.own.error == pytest.approx(0.01, rel=1e-3)
    assert (after.accumulated.low, after.accumulated.high) == (-16, 0)


def test_metrics_on_worked_examples():
    want, got = np.float32([[3, 4], [0, -1]]), np.float32([[4, 3], [0, -1]])
    assert metrics.relative_error(want, got) == 0.25
    assert metrics.snr_db(want, got) == pytest.approx(10 * math.log10(26 / 2))
    assert metrics.cosine(want, got) == pytest.approx(25 / 26)
    (difference := metrics.OutputDifference()).add(want, got)
    assert difference.top1_agreements == [0.5]


def test_distances_of_extreme_values():
    want, got = np.float32([np.inf, np.inf, np.nan, 1]), np.float32([np.inf, -np.inf, np.nan, np.nan])
    assert metrics.distances(want, got).tolist() == [0, math.inf, 0, math.inf]
    assert metrics.distances(np.int64([2**62]), np.int64([2**62 + 1])).tolist() == [1]
    assert metrics.distances(np.uint8([0]), np.uint8([255])).tolist() == [255]
