import numpy as np
import pytest

from litesmith.execute.trial import Call
from litesmith.quantize.guard import Goal, judge, measure


def fidelity(want, got):
    return measure([Call("s", {})] * len(want), *([{"y": np.asarray(y)} for y in side] for side in (want, got)))


def test_snr_and_agreement_are_pooled_over_samples():
    (output,) = fidelity([[[3.0, 4]], [[0.0, 0.1]]], [[[3.0, 4]], [[0.5, 0.1]]]).outputs
    assert output.snr_db == pytest.approx(10 * np.log10(25.01 / 0.25))
    assert output.agreement == 50


@pytest.mark.parametrize(
    ("want", "got", "goal", "status"),
    [
        ([1.0, 2], [1.0, 2.1], Goal(), "passed"),
        ([1.0, 2], [1.0, 2.1], Goal(snr_db=40), "missed-goal"),
        ([[1.0, 1.01]], [[1.01, 1.0]], Goal(agreement=90), "missed-goal"),
        ([1.0, 2], [0.0, 0], Goal(), "collapsed"),
        ([1.0, 2], [np.nan, 2], Goal(), "collapsed"),
        ([[0.0, 5]], [[0.0, 0.1]], Goal(), "collapsed"),
        ([1.0, 2, 3], [1.0], Goal(), "collapsed"),
        ([1, 2], [2, 1], Goal(), "collapsed"),
        ([1, 2], [1, 2], Goal(), "passed"),
        ([0.0, 0], [0.0, 0], Goal(), "inconclusive"),
        ([], [], Goal(), "inconclusive"),
    ],
)
def test_verdicts(want, got, goal, status):
    assert judge(fidelity([want], [got]), goal) == status
