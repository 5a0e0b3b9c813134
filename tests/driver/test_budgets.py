"""`--max-ram` and `--max-flash`, and the check in LiteRT Micro."""

import re

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tf
from litesmith.driver.options import Options
from litesmith.errors import CheckError, ConversionError, UsageError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.importers import load
from litesmith.runtime.micro import Micro
from litesmith.targets.arena import safe_arena_bytes
from support.rules import build
from support.runtimes import micro_arenas
from support.small_models import model_file


@pytest.mark.parametrize(
    ("size", "count"),
    [(1000, 1000), ("1000", 1000), ("256K", 262144), ("256 KiB", 262144), ("256kb", 262144), ("1.5M", 1572864)],
)
def test_sizes_as_people_type_them(size, count):
    options = Options.from_keywords(max_ram=size, max_flash=size)
    assert (options.max_ram, options.max_flash, options.target) == (count, count, "micro")


@pytest.mark.parametrize("size", ["", "K", "-4K", "0", "12 apples", "1e9", True])
def test_what_is_no_size(size):
    with pytest.raises(UsageError, match="--max-flash cannot be"):
        Options.from_keywords(max_flash=size)


def wide(g):
    x = g.relu(g.conv(g.input(1, 32, 32, 2), outputs=32, padding="SAME"))
    return g.mean(g.conv(x, outputs=4, stride=2, padding="SAME"), [1, 2])


def samples(*shape):
    return [{"input_0": x} for x in np.random.default_rng(0).normal(size=(24, *shape)).astype(np.float32)]


def test_options_that_contradict_a_budget(tmp_path):
    with pytest.raises(UsageError, match="static arena"):
        litesmith.convert(model_file(tmp_path, wide), max_ram="1M", target="litert")
    with pytest.raises(UsageError, match=r"for a \.tflite file"):
        Options.from_keywords(max_flash="1M", to="pb")


def test_the_least_arena_is_named_with_what_is_in_the_way_and_is_reached(tmp_path):
    model = model_file(tmp_path, wide)
    with pytest.raises(ConversionError) as refusal:
        litesmith.convert(model, max_ram="8K", verify=False)
    assert "8.0 KiB  f32 [1, 32, 32, 2], the input 'input_0'" in str(refusal.value)
    assert "--quantize int8" in str(refusal.value)
    (least,) = re.findall(r"give --max-ram (\d+)K", str(refusal.value))
    result = litesmith.convert(model, max_ram=f"{least}K", verify=False)
    assert result.report.footprint["arena"] <= int(least) * 1024 < 32 * 32 * 32 * 4 / 2
    assert "by the estimate" in str(result.report)
    result.save(tmp_path / "m.cc")
    assert f"M_ARENA_SIZE {int(least) * 1024}\n" in (tmp_path / "m.h").read_text()


@pytest.mark.slow
def test_a_file_that_is_said_to_fit_does_in_micro(tmp_path):
    pytest.importorskip("tflite_micro")
    options = {"quantize": "int8", "io_type": "int8", "calibration": samples(1, 32, 32, 2)}
    result = litesmith.convert(model_file(tmp_path, wide), max_ram="24K", **options)
    report = result.report
    assert micro_arenas([bytes(result)])[0] <= report.footprint["arena"] <= 24 * 1024
    assert (report.target_check.status, report.target_check.ran_on) == ("passed", "LiteRT Micro")
    assert report.quantization.status == "passed"
    assert report.as_dict()["budgets"]["strips"]


@pytest.mark.slow
def test_the_margin_covers_what_micro_needs_to_start():
    """Many small tensors take more to plan than to hold."""
    pytest.importorskip("tflite_micro")

    def chain(g):
        x = g.input(1, 4)
        for _ in range(50):
            x = g.dense(x, 4)
        return x

    micro, module = Micro(), build(chain)
    needed = micro.arena_for(module)
    micro.close()
    assert micro_arenas([tflite_bytes(module)])[0] < needed <= safe_arena_bytes(module)


@pytest.mark.slow
def test_micro_says_why_it_rejects_a_file(tmp_path):
    pytest.importorskip("tflite_micro")
    (tmp_path / "t.toml").write_text('version = 2\nextends = "micro"\ndevice = "micro"\n[ops]\ntile = {}')
    with pytest.raises(CheckError, match=r"on LiteRT Micro.*TILE"):
        litesmith.convert(model_file(tmp_path, lambda g: g.tile(g.input(2, 3), [2, 2])), target=tmp_path / "t.toml")


def two_layers(g):
    """They are of one size, but the second one hardly reaches the output."""
    x = g.input(1, 64)
    loud, quiet = (g.tanh(g.op(tf.MatMul, y, g.mul(g.weights(64, 64), 0.1))) for y in (x, g.relu(x)))
    return g.add(loud, g.mul(quiet, 0.02))


def weight_bits(result, tmp_path):
    """Of each layer, by whether it reads the model's input."""
    result.save(tmp_path / "out.tflite")
    layers = [op for op in load(tmp_path / "out.tflite").walk() if op.source_name in ("fully_connected", "conv_2d")]

    def is_quiet(value):
        op = value.producer
        return op is not None and (op.source_name == "relu" or is_quiet(op.operands[0]))

    return {"quiet" if is_quiet(op.x) else "loud": op.filter.dtype.bits for op in layers}


@pytest.mark.slow
@pytest.mark.parametrize(("target", "mode"), [("micro", "int8"), ("litert", "dynamic")])
def test_the_least_sensitive_layer_gets_4_bits(tmp_path, target, mode):
    options = {"target": target, "quantize": mode, "calibration": samples(1, 64)}
    model = model_file(tmp_path, two_layers)
    budget = litesmith.convert(model, verify=False, **options).report.size - 800
    result = litesmith.convert(model, max_flash=budget, save_recipe=tmp_path / "recipe.json", **options)
    assert len(bytes(result)) <= budget
    assert weight_bits(result, tmp_path) == {"loud": 8, "quiet": 4}
    assert "4-bit weights in 1 layer" in str(result.report)
    options.pop("quantize")
    again = litesmith.convert(model, recipe=tmp_path / "recipe.json", verify=False, **options)
    assert weight_bits(again, tmp_path) == {"loud": 8, "quiet": 4}


def test_the_least_file_is_named_and_is_reached(tmp_path):
    model = model_file(tmp_path, two_layers)
    options = {"quantize": "int8", "calibration": samples(1, 64), "target": "micro", "verify": False}
    with pytest.raises(ConversionError, match=r"2\.0 KiB  i4 \[64, 1, 1, 64\]") as refusal:
        litesmith.convert(model, max_flash="1K", **options)
    (least,) = re.findall(r"give --max-flash (\d+K)", str(refusal.value))
    assert litesmith.convert(model, max_flash=least, **options).report.budgets.layers_in_4_bits == 2


def test_weights_keep_8_bits_if_they_could_not_be_unpacked_in_the_arena(tmp_path):
    options = {"quantize": "int8", "calibration": samples(1, 64), "verify": False}
    with pytest.raises(ConversionError, match=r"(?s)4\.0 KiB  i8 \[64, 64\].*allow more RAM"):
        litesmith.convert(model_file(tmp_path, two_layers), max_flash="1K", max_ram="6K", **options)


def test_a_float_model_that_is_too_large_is_not_quantized_unasked(tmp_path):
    with pytest.raises(ConversionError, match="quantize with --quantize int8"):
        litesmith.convert(model_file(tmp_path, two_layers), max_flash="16K", verify=False)
