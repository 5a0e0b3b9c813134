"""The guard's verdicts on whole conversions, and the samples that they rest on."""

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tf, tfl
from litesmith.driver.api import Result
from litesmith.driver.options import Options
from litesmith.driver.sources import Imported
from litesmith.exporters.tflite import tflite_bytes
from litesmith.quantize import QuantizeOptions
from litesmith.runtime.calls import run_calls
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.quantized.fidelity import Goal
from litesmith.verify.quantized.guard import GuardSamples, ModelPair, guard
from support.converting import run_in_litert
from support.quantizing import model, normal_samples, quantized
from support.rules import TfGraph, build


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def perceptron(g):
    return g.dense(g.relu(g.dense(g.input(1, 32), 64)), 16)


def verdict(make, mode, **options):
    return quantized(model(make), mode, **options).guard()


def convert(make, **options):
    return litesmith.convert(tflite_bytes(model(make)), **options)


def boxes_beside_scores(g):
    x = g.mul(g.input(1, 20, 16), 0.25)
    boxes, scores = (g.op(tfl.Sigmoid, g.dense(g.reshape(x, (20, 16)), units)) for units in (4, 3))
    return g.reshape(g.concat([g.mul(boxes, 640), scores], 1), (1, 20, 7))


def test_scores_that_drown_beside_boxes_are_refused_and_auto_saves_them():
    findings = verdict(boxes_beside_scores, "int8")
    assert findings.status == "collapsed"
    assert "in columns 4-6" in findings.problems[0].message
    module = model(boxes_beside_scores)
    (x,) = normal_samples(module, 1, seed=1)
    (want,), (got,) = (run_in_litert(each, *x) for each in (module, quantized(module, "auto").module))
    np.testing.assert_allclose(got[..., 4:], want[..., 4:], atol=0.05)


def test_auto_keeps_the_answers_of_logits_with_a_shared_offset():
    module = model(
        lambda g: g.fully_connected(
            g.input(100, 32), g.constant(normal(20, 32) / 5), g.constant(np.full(20, -300, np.float32))
        )
    )
    x = normal(100, 32, seed=1)
    (want,), (got,) = (run_in_litert(each, x) for each in (module, quantized(module, "auto").module))
    assert np.mean(want.argmax(1) == got.argmax(1)) > 0.9


def test_generated_inputs_never_earn_a_pass():
    findings = verdict(perceptron, "dynamic")
    assert (findings.status, findings.problems, findings.fidelity.snr_db > 30) == ("inconclusive", [], True)
    assert verdict(perceptron, "dynamic", min_snr=80).status == "missed-goal"
    with pytest.raises(litesmith.CheckError, match="generated samples"):
        convert(perceptron, quantize="dynamic", require_check=True)
    assert convert(perceptron, quantize="dynamic", sample=normal(16, 32)).report.quantization.status == "passed"


def test_generated_inputs_follow_a_normalization_so_that_folding_it_into_rounded_weights_is_refused():
    mean, spread = np.float32([1000, 500, 20, 3, 0.5, 0.1, 40, 900]), np.float32([400, 300, 10, 1, 0.2, 0.05, 12, 200])
    weights = normal(128, 8)

    def source(g):
        return g.op(tf.MatMul, g.div(g.sub(g.input(1, 8), g.constant(mean)), g.constant(spread)), g.constant(weights.T))

    folded = weights / spread
    step = np.abs(folded).max(1, keepdims=True) / 127
    exact, rounded = (
        model(lambda g, w=w: g.fully_connected(g.input(1, 8), g.constant(w), g.constant(-folded @ mean)))
        for w in (folded, np.round(folded / step) * step)
    )
    runs = (lambda calls, each=each: run_calls(Interpreter(each), calls) for each in (exact, rounded))
    models, _options = ModelPair(exact, *runs, generated_count=16), QuantizeOptions("weights")
    statuses = [guard(models, GuardSamples(each), Goal())[0].status for each in (build(source, graph=TfGraph), exact)]
    assert statuses == ["collapsed", "inconclusive"]


@pytest.mark.parametrize(
    ("count", "status", "evidence"),
    [
        (4, "inconclusive", "1 held-out and 3 calibration samples"),
        (32, "passed", "32 samples, cross-validated"),
        (100, "passed", "12 held-out and 20 calibration samples"),
        (400, "passed", "32 held-out samples"),
    ],
)
def test_the_samples_that_a_verdict_rests_on(count, status, evidence):
    findings = verdict(perceptron, "int8", calibration=normal(count, 32))
    assert (findings.status, findings.evidence) == (status, evidence)


def test_repeats_of_a_few_samples_are_still_few_and_the_rows_of_a_batch_are_many():
    assert verdict(perceptron, "int8", calibration=np.tile(normal(3, 32), (30, 1))).status == "inconclusive"
    assert verdict(lambda g: g.dense(g.input(8, 32)), "int8", calibration=normal(4, 8, 32)).status == "passed"


def test_the_rows_of_an_image_are_no_batch():
    def pooling(g):
        return g.dense(g.reshape(g.mean(g.input(40, 8), 0, True), (1, 8)))

    assert verdict(pooling, "weights", calibration=normal(3, 40, 8)).caveat == "a pass takes 16 different samples"


def test_a_close_verdict_takes_all_samples():
    findings = verdict(perceptron, "dynamic", weight_bits=4, calibration=normal(100, 32))
    assert 0.3 < findings.fidelity.severity() < 3
    assert findings.fidelity.samples == 100


def test_folds_show_ranges_that_suit_only_the_samples_that_made_them():
    def rectified(g):
        return g.add(g.relu(g.input(1, 4)), g.relu(g.input(1, 4)))

    samples = [[normal(1, 4, seed=seed), normal(1, 4, seed=99 + seed)] for seed in range(20)]
    samples[2][0][:] = 13
    samples[4][1][:] = 12
    in_turn = verdict(rectified, "int8", calibration=samples)
    seen = convert(rectified, quantize="int8", calibration=samples, sample=samples).report.quantization
    assert in_turn.fidelity.snr_db < seen.fidelity.snr_db - 10


def test_one_stray_sample_that_the_file_bears_does_not_fail_its_fold():
    samples = normal(24, 32)
    samples[2] *= 6
    assert verdict(lambda g: g.dense(g.input(1, 32), 64), "int8", calibration=samples).fidelity.snr_db > 20


def test_a_goal_of_agreement_that_no_output_can_show_is_not_passed():
    findings = verdict(lambda g: g.conv(g.input(1, 4, 4, 8)), "int8", min_agreement=99)
    assert (findings.status, "--min-agreement" in findings.caveat) == ("inconclusive", True)


def test_an_output_that_no_sample_stirs_is_not_passed():
    def with_alarm(g):
        x = g.input(1, 32)
        return [g.dense(x), g.relu(g.sub(x, 50))]

    findings = verdict(with_alarm, "int8")
    assert (findings.status, findings.caveat) == (
        "inconclusive",
        "the float model's 'output_1' is zero or empty on all of them",
    )


def test_an_input_that_is_always_zero_has_no_range():
    samples = [[normal(1, 8, seed=seed), np.zeros((1, 8))] for seed in range(24)]
    with pytest.raises(litesmith.CheckError, match="'input_1' is zero in every calibration sample"):
        convert(lambda g: g.dense(g.add(g.input(1, 8), g.input(1, 8))), quantize="int8", calibration=samples)


def test_auto_says_so_when_it_quantized_nothing():
    with pytest.warns(UserWarning, match="auto quantized nothing"):
        result = convert(perceptron, quantize="auto", calibration=normal(32, 32), min_snr=100)
    assert "nothing, by auto" in str(result.report)


def test_the_shrunk_figure_is_that_of_the_two_files():
    def convolution(g):
        return g.conv(g.input(1, 28, 28, 64), outputs=64, padding="SAME")

    def converted(**options):
        return Result(Imported("m", build(convolution, graph=TfGraph)), Options(**options))

    in_float, small = converted(), converted(quantize=QuantizeOptions("dynamic"))
    assert f"{len(bytes(in_float)) / len(bytes(small)):.1f}x" == dict(small.report.rows())["shrunk"]
