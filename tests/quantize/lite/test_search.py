"""`auto`, recipes, saved statistics and the guard's refusal."""

import json

import numpy as np
import pytest

from litesmith.cli.main import main
from litesmith.errors import ConversionError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import dtypes
from litesmith.quantize.lite.search import Search
from support.quantizing import model, normal_samples, ops_named, quantized, snr_of


def fragile(g):
    """The small difference of two large numbers, between ordinary layers."""
    x = g.conv(g.conv(g.input(1, 8, 8, 8), outputs=32), outputs=8)
    large = g.mul(g.tanh(g.mean(x, 3, True)), 30000)
    return g.conv(g.sub(g.add(x, large), large))


def test_int8_collapses_and_the_guard_names_the_layer():
    findings = quantized(model(fragile), "int8").guard()
    assert (findings.status, findings.faults[0].layer) == ("collapsed", "sub_0")
    assert "--quantize auto" in findings.problems[0].hint


@pytest.mark.parametrize("integer_only", [False, True])
def test_auto_reaches_the_goal(integer_only):
    outcome = quantized(model(fragile), "auto", integer_only=integer_only, min_snr=28)
    assert outcome.guard().status == "passed"
    assert snr_of(outcome.module, model(fragile)) > 27
    if integer_only:
        assert ops_named(outcome.module, "add")[0].result.dtype is dtypes.I16
        assert {op.result.dtype for op in ops_named(outcome.module, "conv_2d")} == {dtypes.I8}


def test_auto_stays_int8_where_that_is_enough_and_goes_to_float_where_nothing_else_is():
    module = model(lambda g: g.conv(g.input(1, 8, 8, 16), outputs=16))
    assert quantized(module, "auto").describe().ops == {"int8": 1}
    assert quantized(module, "auto", min_snr=90).describe().ops == {"float": 1}
    findings = quantized(module, "auto", min_snr=90, integer_only=True).guard()
    assert (findings.status, findings.ops) == ("missed-goal", {"int16x8": 1})


def test_on_a_microcontroller_float_is_the_last_resort():
    outcome = quantized(model(fragile), "auto", target="micro")
    assert outcome.describe().ops.keys() == {"int8", "int16x8"}
    assert outcome.guard().status == "passed"
    module = model(lambda g: g.conv(g.input(1, 8, 8, 16), outputs=16))
    assert quantized(module, "auto", target="micro", min_snr=90).describe().ops == {"float": 1}


def test_auto_takes_its_costs_from_the_target(tmp_path):
    """Both `dynamic` and int8 layers around float sums meet the goal, so the price of a dense layer decides."""

    def ops(float_cost, int8_cost):
        row = [float_cost, float_cost, int8_cost, int8_cost]
        (path := tmp_path / "board.toml").write_text(f'version = 2\nextends = "litert"\n[nanoseconds]\ndense = {row}')
        return quantized(model(amplified), "auto", target=str(path)).describe().ops

    def amplified(g):
        x = g.dense(g.input(4, 64), 64)
        large = g.mul(g.tanh(g.mean(x, 1, True)), 3000)
        return g.dense(g.sub(g.add(x, large), large), 64)

    assert ops(1, 100)["dynamic"] == 2
    assert "dynamic" not in ops(100, 1)


def test_a_recipe_and_statistics_replay_to_the_same_bytes(tmp_path):
    recipe, statistics = tmp_path / "recipe.json", tmp_path / "statistics.npz"
    first = quantized(model(fragile), "auto", integer_only=True, save_recipe=recipe, save_statistics=statistics)
    first.save_extras()
    again = quantized(model(fragile), None, integer_only=True, recipe=recipe, statistics=statistics)
    assert tflite_bytes(again.module) == tflite_bytes(first.module)
    assert again.guard().status == "inconclusive"
    with pytest.raises(ConversionError, match="another model"):
        quantized(model(lambda g: g.dense(g.input(1, 4))), "int8", calibration=None, statistics=statistics)


def test_a_recipe_overrides_layers_and_the_last_rule_wins(tmp_path):
    def with_rules(*rules):
        (tmp_path / "r.json").write_text(json.dumps({"version": 1, "mode": "int8", "layers": rules}))
        return quantized(model(fragile), "int8", recipe=tmp_path / "r.json").module

    result = with_rules({"op": "CONV_2D", "mode": "float"}, {"layer": "conv*1", "mode": "int16x8"})
    assert [op.result.dtype for op in ops_named(result, "conv_2d")] == [dtypes.F32, dtypes.I16, dtypes.F32]
    with pytest.raises(ConversionError, match="nothing in the model matches the layer 'cnov'"):
        with_rules({"layer": "cnov", "mode": "float"})


def test_the_command_refuses_a_collapse_unless_told_to_keep_it(tmp_path, capsys):
    source, out, data = (tmp_path / name for name in ("float.tflite", "out.tflite", "data.npy"))
    source.write_bytes(tflite_bytes(model(fragile)))
    np.save(data, np.concatenate(normal_samples(model(fragile))))
    words = ["convert", str(source), "-o", str(out), "--quantize", "int8", "--calibration", str(data), "--no-repair"]
    assert main(words) == 3
    assert "has collapsed" in capsys.readouterr().err
    assert not out.exists()
    main([*words, "--keep-failed"])
    assert out.exists()


def sturdy(g):
    return g.conv(g.input(1, 8, 8, 16), outputs=16)


@pytest.mark.parametrize(
    ("make", "options", "tried"),
    [(sturdy, {}, []), (sturdy, {"min_snr": 20}, ["rounding"]), (fragile, {}, ["rounding"])],
)
def test_a_large_model_tries_the_slow_rounding_only_if_it_needs_it(monkeypatch, make, options, tried):
    asked = []
    monkeypatch.setattr("litesmith.quantize.lite.tuning._MANY_WEIGHTS", 100)
    monkeypatch.setattr(Search, "add_if_better", lambda _, best, repair: asked.append(repair) or best)
    quantized(model(make), "int8", **options)
    assert asked == tried
