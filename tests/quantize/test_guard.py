import numpy as np
import pytest

from litesmith.execute.trial import Call
from litesmith.ir import Module
from litesmith.quantize.detections import in_order_of
from litesmith.quantize.guard import Goal, judge, measure


def fidelity(want, got):
    return measure(
        Module.create([]), [Call("s", {})] * len(want), *([{"y": np.asarray(y)} for y in side] for side in (want, got))
    )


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


FINDS = {"boxes": np.array([[[0.0, 0, 9, 9], [5, 5, 7, 8], [1, 6, 2, 9]]]), "scores": np.array([[0.9, 0.9, 0.8]])}


def test_finds_that_changed_places_are_put_back_together():
    got = {name: array[:, [1, 0, 2]] * 1.01 for name, array in FINDS.items()} | {"count": np.array([3])}
    moved = in_order_of(FINDS | {"count": np.array([3])}, got)
    np.testing.assert_equal(moved, {name: array * 1.01 for name, array in FINDS.items()} | {"count": [3]})


@pytest.mark.parametrize("factors", [{"boxes": 1.2}, {"scores": 0.5}])
def test_finds_that_differ_in_any_output_stay_where_they_are(factors):
    got = {name: array[:, [1, 0, 2]] * factors.get(name, 1) for name, array in FINDS.items()}
    np.testing.assert_equal(in_order_of(FINDS, got), got)


def test_a_missing_find_stays_missing():
    got = {name: array[:, [1, 0]] for name, array in FINDS.items()}
    np.testing.assert_equal(in_order_of(FINDS, got), {name: array[:, :2] for name, array in FINDS.items()})
