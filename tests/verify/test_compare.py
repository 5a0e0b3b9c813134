"""`litesmith compare` beside the guard."""

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tfl
from litesmith.driver import comparison
from litesmith.driver.running import Model
from litesmith.exporters.tflite import tflite_bytes
from litesmith.importers import Selection
from support.rules import build

SAMPLES = np.random.default_rng(0).normal(size=(24, 64)).astype(np.float32)


def classifier(g):
    hidden = g.dense(g.mul(g.input(1, 64), 0.1), 64)
    return [g.op(tfl.Softmax, g.mul(g.dense(hidden, 16), 0.2), beta=1.0), hidden]


def compared(folder, first, second):
    paths = folder / "first.tflite", folder / "second.tflite"
    for path, data in zip(paths, (first, second), strict=True):
        path.write_bytes(data)
    with Model(paths[0], Selection()) as a, Model(paths[1], Selection()) as b:
        return comparison.compare(a, b, SAMPLES, with_layers=False)


def test_it_reports_the_measures_that_the_guard_took(tmp_path):
    in_float = bytes(litesmith.convert(tflite_bytes(build(classifier))))
    quantized = litesmith.convert(in_float, quantize="dynamic", sample=SAMPLES)
    found, guarded = compared(tmp_path, in_float, bytes(quantized)), quantized.report.quantization.fidelity
    assert [output.kind for output in guarded.outputs] == ["probabilities", "values"]
    for got, want in zip(found.fidelity.outputs, guarded.outputs, strict=True):
        assert got[:2] == want[:2] and got[2:-1] == pytest.approx(want[2:-1], abs=0.01)
        assert str(got) in str(found)


def test_outputs_are_kept_only_up_to_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "_MOST_KEPT_BYTES", 5 * 2 * (16 + 64) * 4)
    found = compared(tmp_path, *[tflite_bytes(build(classifier))] * 2)
    assert (found.samples, found.fidelity.samples) == (24, 5)


def test_outputs_of_unlike_shapes_are_reported_and_not_measured(tmp_path):
    other = tflite_bytes(build(lambda g: g.dense(g.input(1, 64), 3)))
    found = compared(tmp_path, tflite_bytes(build(classifier)), other)
    assert (found.outputs[0].shapes, found.outputs[0].error, found.fidelity.outputs) == (((1, 16), (1, 3)), None, ())
