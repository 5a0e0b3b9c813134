"""Which speed rewrites a target and a mode of quantization get."""

import pytest

import litesmith
from litesmith.dialects import tfl
from litesmith.driver.opt import Opt, OptOptions
from litesmith.driver.options import Options
from litesmith.driver.stages import to_tfl
from litesmith.formats.tflite.schema import DESCRIPTION_ATTR
from litesmith.ir import rewrite, run_passes
from litesmith.ir.text import print_module
from litesmith.passes.optimize.pricing import Pricing
from litesmith.passes.optimize.reordering import ATTENTION, AVERAGES
from litesmith.passes.optimize.speed import split_depthwise
from litesmith.quantize import QuantizeOptions
from litesmith.targets import find_target
from support.rules import build, op_names


def average(g, channels=64, units=64):
    return g.mean(g.dense(g.input(1, 50, channels), units), 1)


def pooling(g):
    return g.mean(g.conv(g.input(1, 8, 8, 16), 1, 16), [1, 2])


def residual(g):
    return g.mean(g.add(g.input(1, 50, 64), g.dense(g.input(1, 50, 64), 64)), 1)


def attention(g, channels=32):
    keys = g.transpose(g.reshape(g.dense(g.input(1, 40, channels), 32), [1, 40, 2, 16]), [0, 2, 1, 3])
    return g.matmul(g.input(1, 2, 1, 16), keys, adj_y=True)


def parallel(g):
    return g.add(g.conv(g.input(1, 8, 8, 4), 1, 32), g.conv(g.input(1, 8, 8, 8), 1, 32))


def large_depthwise(g):
    return g.depthwise(g.input(1, 14, 14, 16), (7, 7))


def large_convolution(g):
    return [g.conv(g.input(1, 14, 14, 64), outputs=64), g.dense(g.input(1, 500), 500)]  # Room for the filter to grow.


IS_REWRITTEN = {
    average: lambda ops: ops[0] == "mean",
    pooling: lambda ops: ops[0] == "mean",
    residual: lambda ops: ops.count("mean") == 2,
    attention: lambda ops: "fully_connected" not in ops,
    parallel: lambda ops: "concatenation" in ops,
    large_depthwise: lambda ops: ops.count("depthwise_conv_2d") > 1,
    large_convolution: lambda ops: ops.count("conv_2d") > 1,
}


def rewritten(**options):
    modules = {make: build(make) for make in IS_REWRITTEN}
    for module in modules.values():
        run_passes(module, to_tfl(Options(**options)))
    return {make for make, module in modules.items() if IS_REWRITTEN[make](op_names(module))}


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (None, set(IS_REWRITTEN)),
        ("fp16", {pooling, average, residual, large_depthwise, attention, parallel}),
        ("weights", {pooling, average, residual, large_depthwise}),
        ("dynamic", {pooling, large_depthwise}),
        ("int8", {pooling}),
        ("int16x8", {pooling}),
        ("auto", {pooling}),
    ],
)
def test_a_quantized_model_gets_the_rewrites_that_add_no_rounding(mode, expected):
    assert rewritten(quantize=mode and QuantizeOptions(mode)) == expected


def test_a_microcontroller_gets_no_rewrite_that_needs_more_memory():
    assert rewritten(target="micro") == {
        pooling,
        average,
        parallel,
    }  # There, a second mean costs more than the sum saves.


def test_the_key_xnnpack_allows_the_rewrites_that_pay_only_there(tmp_path):
    path = tmp_path / "plain.toml"
    path.write_text('version = 1\nextends = "litert"\nxnnpack = false\n')
    assert set(IS_REWRITTEN) - rewritten(target=str(path)) == {large_depthwise, large_convolution}


LITERT, MICRO = find_target("litert"), find_target("micro")
NO_SQUEEZE = LITERT._replace(kernels={name: each for name, each in LITERT.kernels.items() if name != "tfl.squeeze"})


@pytest.mark.parametrize(
    ("make", "patterns", "reason"),
    [
        (
            lambda g: average(g, units=1),
            Pricing(LITERT).if_profitable(AVERAGES),
            "it would not lower the target's cost",
        ),
        (average, Pricing(NO_SQUEEZE).if_profitable(AVERAGES), "the target does not take the new ops"),
        (lambda g: attention(g, channels=128), Pricing(MICRO).if_profitable(ATTENTION), "the arena could grow"),
    ],
)
def test_a_rejected_rewrite_says_why(make, patterns, reason):
    module = build(make)
    before = op_names(module)
    assert reason in rewrite(module, patterns, folding=False).skipped.values()
    assert op_names(module) == before


def test_xnnpack_charges_a_depthwise_filter_for_the_kernel_that_runs_it():
    def costs(target):
        modules = (
            build(lambda g, size: g.depthwise(g.input(1, 28, 28, 64), size), s) for s in [(3, 5), (5, 5), (3, 9)]
        )
        return [target.cost(op) for module in modules for op in module.walk() if isinstance(op, tfl.DepthwiseConv2D)]

    of_15, of_25, of_27 = costs(LITERT)
    assert of_15 == of_25 < of_27 / 5
    of_15, of_25, of_27 = costs(MICRO)
    assert of_15 < of_25 < of_27 < 1.1 * of_25


@pytest.mark.parametrize(
    ("is_tflite", "options", "count"), [(False, {}, 3), (True, {}, 1), (True, {"from_tflite": False}, 3)]
)
def test_opt_adds_no_ops_to_a_tflite_model_unless_it_is_told_to(is_tflite, options, count):
    module = build(large_depthwise)
    if is_tflite:
        module.attrs[DESCRIPTION_ATTR] = ""
    Opt(OptOptions([split_depthwise.with_options(**options)]), print).transform(module)
    assert op_names(module).count("depthwise_conv_2d") == count


def test_convert_adds_no_ops_to_a_tflite_file(tmp_path):
    text, file = tmp_path / "model.mlir", tmp_path / "model.tflite"
    text.write_text(print_module(build(large_depthwise)))
    assert litesmith.convert(text, verify=False).report.ops["DEPTHWISE_CONV_2D"] == 3
    litesmith.convert(text, target="micro", verify=False).save(file)
    assert litesmith.convert(file, verify=False).report.ops == {"DEPTHWISE_CONV_2D": 1}
