"""Which measures an output gets, and what they make of known damage."""

import numpy as np
import pytest

from litesmith.dialects import tf
from litesmith.ir import dtypes, op_class
from litesmith.runtime.calls import Call
from litesmith.verify.quantized.fidelity import Goal
from litesmith.verify.quantized.meters import FidelityMeter
from support.rules import TfGraph, build


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def plain(g):
    return g.input(1, 4)


def sigmoid(g):
    return g.op(tf.Sigmoid, g.input(1, 4))


def joined(g):
    return g.concat([g.input(1, 4), sigmoid(g)], 1)


def language_model(g):
    rows = g.gather(g.weights(50, 8), g.input(4, dtype=dtypes.I32), 0)
    return g.op(tf.MatMul, rows, g.weights(8, 50))


def measured(want, got, make=plain, *, is_generated=False):
    """Each side is an array or a dict of arrays, with an entry for each sample."""
    sides = [side if isinstance(side, dict) else {"y": side} for side in (want, got)]
    module = build(make, graph=TfGraph)
    (function,) = module.entries
    function.export_as("s", function.input_names, sides[0])
    want, got = (
        [dict(zip(side, map(np.asarray, each), strict=True)) for each in zip(*side.values(), strict=True)]
        for side in sides
    )
    calls = [Call("s", {})] * len(want)
    return FidelityMeter(module, calls, want, is_generated=is_generated).measure(calls, want, got)


def output(*arguments, **keywords):
    (found,) = measured(*arguments, **keywords).outputs
    return found


def test_noise_of_a_tenth_is_20_decibels():
    want = normal(200, 1, 64)
    found = output(want, want + 0.1 * normal(200, 1, 64, seed=1))
    assert (found.kind, found.snr_db) == ("values", pytest.approx(20, abs=0.1))
    assert str(found) == f"y: {found.snr_db:.1f} dB"
    assert "top-1 agreement" in found.describe(Goal(agreement=90))


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (1, 100), (1, 6, 40)])
def test_an_offset_is_no_signal(shape):
    want = normal(300, *shape) * 0.1 - 300
    assert output(want, want + 0.1 * normal(300, *shape, seed=1)).snr_db == pytest.approx(0, abs=1)


def test_what_generated_inputs_leave_constant_is_no_offset():
    want = 5 + 1e-3 * normal(16, 1, 1)
    assert output(want, want + 0.005, is_generated=True).snr_db == pytest.approx(60, abs=0.1)


@pytest.mark.parametrize("channels_first", [False, True])
def test_small_columns_beside_large_ones_are_judged_alone(channels_first):
    want = normal(20, 1, 50, 7) * ([200] * 4 + [1] * 3)
    sides = [want, want * ([1] * 4 + [0.5] * 3)]
    found = output(*(side.swapaxes(2, 3) if channels_first else side for side in sides))
    assert (found.part, found.snr_db) == ("columns 4-6", pytest.approx(6.02, abs=0.05))


def test_columns_of_every_scale_with_no_gap_between():
    want = normal(200, 1, 12) * 2.0 ** np.arange(12)
    assert output(want, want + normal(200, 1, 12, seed=1) * 2).severity() > 1


def test_nearly_dead_units_are_no_part_of_their_own():
    want = np.maximum(normal(100, 1, 64), 0)
    want[..., 5:8] = np.maximum(normal(100, 1, 3) - 2, 0) / 100
    found = output(want, np.round(want * 32) / 32)
    assert found.part is None
    assert found.snr_db > 35


def test_a_few_small_columns_of_a_wide_row_are_a_part_if_appended_but_not_if_it_fades_out():
    rows = normal(50, 1, 200)
    appended, fading = rows * np.append(np.full(199, 100), 1), rows * np.minimum(np.arange(200, 0, -1), 40)
    assert output(appended, np.round(appended / 4) * 4).part == "column 199"
    assert output(fading, np.round(fading / 4) * 4).part is None


def test_a_loud_sample_does_not_hide_the_damage_to_the_others():
    want = normal(64, 1, 64)
    want[0] *= 1000
    assert output(want, want + normal(64, 1, 64, seed=1)).snr_db < 1


def test_a_changed_answer_costs_the_gap_between_the_probabilities():
    want = np.float32([[[0.5, 0.48, 0.02]], [[0.9, 0.1, 0]], [[0.2, 0.7, 0.1]], [[0, 0, 1]]])
    got = np.float32([[[0.48, 0.5, 0.02]], [[0.4, 0.6, 0]], [[0.2, 0.7, 0.1]], [[0, 0, 1]]])
    found = output(want, got)
    assert (found.kind, found.agreement, found.top1_loss) == ("probabilities", 50, pytest.approx((2 + 80) / 4))
    logits = output({"logits": np.log(want + 1e-9)}, {"logits": np.log(got + 1e-9)})
    assert (logits.kind, logits.top1_loss) == ("scores", pytest.approx(found.top1_loss))


def test_one_sigmoid_is_a_choice_between_two_classes():
    found = output(np.float32([[[0.9]], [[0.2]]]), np.float32([[[0.4]], [[0.3]]]), sigmoid)
    assert (found.agreement, found.top1_loss) == (50, pytest.approx(40))


@pytest.mark.parametrize(
    ("name", "spread", "kind"), [("y", 4, "scores"), ("y", 0.2, "values"), ("embedding", 4, "values")]
)
def test_logits_are_told_from_other_rows(name, spread, kind):
    rows = {name: normal(50, 1, 10) * spread}
    assert output(rows, rows).kind == kind


def test_scores_that_say_nothing_is_there_may_round_to_zero():
    faint = np.abs(normal(20, 1, 30)) / 1000
    assert output(faint, faint * 0, sigmoid).severity() < 1
    faint[:, 0, 0] = 0.9
    assert output(faint, faint * 0, sigmoid).severity() > 1


def test_a_language_model_is_judged_by_its_divergence():
    want, got = normal(4, 4, 50) * 2, normal(4, 4, 50) * 2 + normal(4, 4, 50, seed=1)
    p, q = (np.exp(each) / np.exp(each).sum(-1, keepdims=True) for each in (want, got))
    found = output(want - 100, got - 70, language_model)
    assert found.divergence == pytest.approx(np.sum(p * np.log(p / q), -1).mean(), rel=1e-3)
    assert found.severity() > 1
    assert "dB" not in str(output(want, want + 0.01, language_model))


def test_labels_are_equal_or_not():
    found = output(np.int32([[1, 2], [3, 4]]), np.int32([[1, 2], [3, 5]]))
    assert (str(found), found.snr_db) == ("y: 75.0 % equal", None)


def test_the_best_few_may_change_places_and_pixels_may_be_one_off():
    ranks = np.int32([[[1, 2, 3]]])
    assert (
        output(
            ranks,
            ranks[..., ::-1],
            lambda g: g.create(op_class("tf.TopKV2"), [plain(g), g.constant(np.int32(3))]).results[1],
        ).agreement
        == 100
    )
    pixels = np.arange(200, dtype=np.uint8).reshape(1, 1, 200, 1)
    assert output(pixels, pixels + 1, lambda g: g.cast(plain(g), dtypes.U8)).snr_db > 30


@pytest.mark.parametrize("got", [[np.nan, 2], [np.inf, 2], [0.0, 0], [1.0]])
def test_broken_values(got):
    assert output([[1.0, 2]], [got]).severity() > 1


def test_a_mask_of_minus_infinity_on_both_sides_is_no_error():
    want = {"logits": np.where(np.arange(5) == 2, -np.inf, normal(20, 1, 5))}
    assert output(want, want).severity() < 1e-6


@pytest.mark.parametrize("want", [[0.0, 0], []])
def test_nothing_to_compare(want):
    assert measured([want], [want]).outputs == ()


def detector(g):
    boxes, scores = g.input(9, 4), g.input(9)
    kept = g.op(op_class("tf.NonMaxSuppression"), boxes, scores, g.constant(np.int32(4)))
    return [g.gather(each, kept, 0) for each in (boxes, scores, scores, scores)]


FOUND = {
    "boxes": np.float32([[[[0, 0, 9, 9], [20, 20, 30, 28], [1, 16, 8, 29], [40, 40, 45, 45]]]]),
    "scores": np.float32([[[0.9, 0.85, 0.8, 0.1]]]),
    "classes": np.float32([[[1, 2, 1, 3]]]),
    "count": np.float32([[4]]),
}


def changed(name, row, value):
    array = FOUND[name].copy()
    array[0, 0, row] = value
    return FOUND | {name: array}


@pytest.mark.parametrize(
    ("got", "matched"),
    [
        ({name: array[:, :, [2, 0, 1, 3]] if array.ndim > 2 else array for name, array in FOUND.items()}, 100),
        ({name: array[:, :, :3] if array.ndim > 2 else array - 1 for name, array in FOUND.items()}, 100),
        (changed("boxes", 3, [70, 70, 80, 80]), 100),
        (changed("scores", 3, 1e30) | {"count": np.float32([[3]])}, 100),
        (changed("boxes", 0, [5, 5, 14, 14]), 50),
        (changed("classes", 0, 2), 50),
        (changed("scores", 0, 0.2), 100 * 2 / 3),
        (changed("scores", 3, 0.9), 75),
        ({name: array[:, :, :0] if array.ndim > 2 else array * 0 for name, array in FOUND.items()}, 0),
    ],
    ids=[
        "reordered",
        "weak one gone",
        "weak one moved",
        "junk past the count",
        "moved",
        "other class",
        "faded",
        "new",
        "none",
    ],
)
def test_confident_detections_are_matched_whatever_their_rows(got, matched):
    found = output(FOUND, got, detector)
    assert (found.name, found.kind, found.agreement) == ("boxes, scores, classes", "detections", pytest.approx(matched))


def test_ties_for_the_end_of_a_full_list_and_faint_detections_do_not_count():
    corners = np.arange(8, dtype=np.float32)[:, None] * 10 + np.float32([0, 0, 5, 5])
    want = FOUND | {
        "boxes": [[corners]],
        "scores": [[[0.9, 0.8] + [0.6] * 6]],
        "classes": np.zeros((1, 1, 8)),
        "count": [[8]],
    }
    assert output(want, want | {"boxes": [[corners + 500 * (np.arange(8) > 4)[:, None]]]}, detector).agreement == 100
    assert output(want, want | {"boxes": [[corners + 500]]}, detector).agreement == 0
    faint = want | {"scores": np.linspace(0.1, 0.01, 8)[None, None]}
    assert measured(faint, faint | {"boxes": [[corners + 500]]}, detector).outputs == ()


def test_anchors_whose_boxes_slip_are_lost_though_the_error_is_small_against_the_picture():
    centres, scores = np.abs(normal(8, 1, 32, 2)) * 300, 1 / (1 + np.exp(2 - 3 * normal(8, 1, 32, 2, seed=1)))
    want = np.concatenate([centres, np.full_like(centres, 10), scores], -1)
    found = output(want, want + np.array([6, 0, 0, 0, 0, 0]), joined)
    assert (found.agreement, found.snr_db > 25) == (0, True)
    assert output(want, want + np.array([1, 0, 0, 0, 0, 0]), joined).agreement == 100
