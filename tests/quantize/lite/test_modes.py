"""Each mode, from a float tfl module to a file that LiteRT runs."""

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.dialects.tfl import NonMaxSuppressionV4, control
from litesmith.errors import ConversionError, UsageError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Function, Return, dtypes
from litesmith.quantize.lite import calibration
from litesmith.quantize.lite.backend import LiteBackend
from litesmith.quantize.options import METHODS, REPAIRS
from litesmith.runtime.litert import LiteRT
from litesmith.targets.operands import arithmetic_of
from support.converting import run_in_litert
from support.quantizing import model, normal_samples, ops_named, quantized, snr_of
from support.rules import TflGraph, op_names


def convnet(g):
    x = g.conv(g.input(1, 8, 8, 16), outputs=32, fused_activation_function="RELU")
    return g.dense(g.reshape(g.depthwise(x, stride=2), [1, 512]), 64)


def plain(module, mode, **options):
    return quantized(module, mode, skip_repairs=REPAIRS, **options)


@pytest.mark.parametrize(
    ("mode", "options", "least_snr", "least_shrink"),
    [
        ("fp16", {}, 60, 1.9),
        ("weights", {}, 35, 3.3),
        ("weights", {"per_channel": False}, 33, 3.3),
        ("weights", {"block_size": 32}, 35, 3.1),
        ("weights", {"weight_bits": 4}, 12, 5.5),
        ("weights", {"weight_bits": 4, "block_size": 32}, 13, 5.3),
        ("dynamic", {}, 33, 3.3),
        ("dynamic", {"weight_bits": 4}, 12, 5.5),
        ("int8", {}, 27, 3.3),
        ("int16x8", {}, 35, 3.3),
    ],
)
def test_modes_shrink_the_file_and_keep_the_answers(mode, options, least_snr, least_shrink):
    module = model(convnet)
    before = tflite_bytes(module)
    result = quantized(module, mode, **options).module
    assert tflite_bytes(module) == before
    assert least_snr < snr_of(result, module) < 100
    assert len(before) / len(tflite_bytes(result)) > least_shrink


def test_int8_follows_the_spec():
    result = plain(model(lambda g: g.softmax(convnet(g))), "int8").module
    assert " ".join(op_names(result)) == "quantize conv_2d depthwise_conv_2d reshape fully_connected softmax dequantize"
    for op in (op for op in result.walk() if isinstance(op, tfl.Affine)):
        x, filter, bias = (value.type.quant for value in op.operands)
        assert (filter.axis, filter.limits, set(filter.zero_points)) == (op.output_axis, (-127, 127), {0})
        assert bias.storage is dtypes.I32
        np.testing.assert_allclose(bias.scales, np.multiply(filter.scales, x.scales))
    assert ops_named(result, "softmax")[0].result.type.quant[1:3] == ((1 / 256,), (-128,))


def test_dynamic_uses_hybrid_kernels_and_weights_does_not():
    for mode, is_hybrid in (("dynamic", True), ("weights", False)):
        (dense,) = ops_named(quantized(model(convnet), mode).module, "fully_connected")
        assert (dense.filter.dtype is dtypes.I8) == is_hybrid


def test_fp16_leaves_constants_that_would_overflow():
    module = model(lambda g: g.add(g.input(64), g.constant(np.linspace(-1e9, 0, 64, dtype=np.float32))))
    assert op_names(quantized(module, "fp16").module) == ["add"]


def test_an_embedding_table_keeps_a_scale_for_each_row():
    table = (
        np.random.default_rng(0).normal(size=(64, 32)).astype(np.float32)
        * np.geomspace(1e-3, 1, 64, dtype="f")[:, None]
    )
    module = model(lambda g: g.gather(g.constant(table), g.input(2, dtype=dtypes.I32)))
    result = quantized(module, "dynamic").module
    assert ops_named(result, "gather")[0].operands[0].dtype is dtypes.I8
    assert snr_of(result, module, [[np.array([0, 1], np.int32)]]) > 40


UNARY = {
    "tanh": lambda g, x: g.tanh(x),
    "gelu": lambda g, x: g.op(tfl.Gelu, x),
    "hard_swish": lambda g, x: g.op(tfl.HardSwish, x),
    "log_softmax": lambda g, x: g.log_softmax(x),
    "prelu": lambda g, x: g.op(tfl.Prelu, x, g.weights(32)),
    "sin": lambda g, x: g.sin(x),
    "negated_square": lambda g, x: g.neg(g.square(x)),
    "ratio": lambda g, x: g.div(x, g.add(g.abs(x), 1)),
    "squared_difference": lambda g, x: g.squared_difference(x, g.mean(x, 1, True)),
    "pad_and_maximum": lambda g, x: g.maximum(g.pad(x, [(0, 0), (1, 1)], 0.5), -1),
    "fixed_scales_joined": lambda g, x: g.concat([g.tanh(x), g.sigmoid(x), x], 1),
    "product": lambda g, x: g.matmul(x, g.sigmoid(x), adj_y=True),
    "sum": lambda g, x: g.sum(g.op(tfl.AddN, x, x, g.relu(x)), 1),
}


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("name", UNARY)
def test_ops_become_integer_even_without_a_kernel_of_their_own(name, mode):
    module = model(lambda g: UNARY[name](g, g.input(16, 32)))
    result = plain(module, mode, integer_only=True).module
    assert [op.source_name for op in result.walk() if any(v.dtype.is_float for v in op.results)] == ["dequantize"]
    assert snr_of(result, module) > 24


def test_a_comparison_of_integers_is_a_table():
    def make(g):
        y = g.dense(g.input(64, 8))
        return g.where(g.greater(y, 0.01), y, 0)

    result = plain(model(make), "int8", integer_only=True).module
    assert "greater" not in op_names(result)
    assert snr_of(result, model(make)) > 25


def test_an_op_that_cannot_be_integer_is_named():
    module = model(lambda g: g.cumsum(g.dense(g.input(4, 8)), 1))
    assert plain(module, "int8").describe().float_ops == (("cumsum_0", "litert has no 8-bit kernel for CUMSUM"),)
    with pytest.raises(ConversionError, match=r"(?s)no 8-bit kernel for CUMSUM.*cumsum_0"):
        plain(module, "int8", integer_only=True)


def test_arithmetic_that_makes_an_index_stays_exact():
    module = model(lambda g: g.gather(g.weights(2000, 4), g.cast(g.mul(g.abs(g.input(8)), 300), dtypes.I32)))
    outcome = plain(module, "int8")
    assert [layer for layer, _ in outcome.describe().float_ops] == ["abs_0", "mul_0"]
    assert snr_of(outcome.module, module) > 35


def looked_up_by_a_layer(g):
    return g.gather(g.weights(2000, 4), g.cast(g.mul(g.abs(g.dense(g.input(2, 8))), 100), dtypes.I32))


def suppressed_boxes(g):
    x = g.input(6, 8)
    boxes, scores = g.add(g.dense(x, 4), g.weights(6, 4)), g.sigmoid(g.reshape(g.dense(x, 1), [6]))
    return g.results(NonMaxSuppressionV4, boxes, scores, g.constant(3), g.constant(0.5), g.constant(0.1))[0]


@pytest.mark.parametrize(
    ("make", "options", "exact"),
    [
        (looked_up_by_a_layer, {}, ["abs_0", "mul_0"]),
        (looked_up_by_a_layer, {"integer_only": True}, []),
        (suppressed_boxes, {}, ["add_0", "reshape_0", "logistic_0", "non_max_suppression_v4_0"]),
        (lambda g: g.cast(g.mul(g.dense(g.input(2, 8)), 10), dtypes.I32), {}, []),
    ],
)
def test_coordinates_stay_exact_from_the_last_layer_on(make, options, exact):
    assert [layer for layer, _ in plain(model(make), "int8", **options).describe().float_ops] == exact


def test_a_concatenation_shares_one_type_without_requantizing():
    def make(g):
        x = g.input(4, 8)
        return g.concat([g.dense(x, 3), g.dense(x, 5)], 1)

    assert op_names(plain(model(make), "int8").module).count("quantize") == 1


def test_a_dead_branch_gets_scales_that_load():
    def make(g):
        x = g.input(64, 8)
        dead = g.op(
            tfl.FullyConnected, x, g.weights(3, 8), g.full([3], -99, dtypes.F32), fused_activation_function="RELU"
        )
        return g.add(g.dense(dead), g.dense(x))

    assert snr_of(plain(model(make), "int8").module, model(make)) > 30


@pytest.mark.parametrize("io_type", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_io_types(mode, io_type):
    outcome = plain(model(lambda g: g.dense(g.input(4, 8))), mode, io_type=io_type)
    entry = outcome.module.entries[0]
    assert {value.dtype.numpy_name for value in (*entry.arguments, *entry.body.results)} == {io_type}
    assert "dequantize" not in op_names(outcome.module)
    assert outcome.guard().fidelity.snr_db > 25


@pytest.mark.parametrize("method", [method for method in METHODS if method != "mse-symmetric"])
def test_calibration_methods_other_than_min_max_cut_off_an_outlier(method):
    module = model(lambda g: g.dense(g.input(5000, 8)))
    samples = normal_samples(module, 7)
    samples[0][0][0, 0] = 12
    (dense,) = ops_named(
        plain(module, "int8", calibration=samples, calibration_method=method).module, "fully_connected"
    )
    reach = dense.x.type.quant.dequantize(np.array(127))
    assert reach == pytest.approx(12, abs=0.05) if method == "min-max" else 3 < reach < 11.9


def loop(g):
    starts = [g.constant(0), g.input(2, 8)]
    condition, body = (TflGraph(Block([value.type for value in starts])) for _ in range(2))
    condition.create(control.Yield, [condition.less(condition.block.arguments[0], 3)])
    step, state = body.block.arguments
    body.create(control.Yield, [body.add(step, 1), body.tanh(body.mul(body.dense(state, 8), 0.2))])
    return g.create(control.While, starts, regions=[condition.block, body.block]).results[1]


@pytest.mark.parametrize(("mode", "storage"), [("int8", dtypes.I8), ("int16x8", dtypes.I16)])
def test_a_loop_carries_integers(mode, storage):
    result = quantized(model(loop), mode).module
    assert ops_named(result, "while")[0].results[1].dtype is storage
    assert snr_of(result, model(loop)) > 25


def two_signatures():
    module = model(lambda g: g.dense(g.input(4, 8)))
    g = TflGraph(Block())
    g.create(Return, [g.dense(g.input(4, 5))])
    module.body.insert(Function.create("other", g.block))
    for function, key in zip(module.functions, "ab", strict=True):
        function.export_as(key, [key], ["y"])
    return module


def test_several_signatures_are_calibrated_from_one_stream():
    random = np.random.default_rng(0)
    samples = [{key: random.normal(size=(4, size))} for _ in range(9) for key, size in (("a", 8), ("b", 5))]
    findings = plain(two_signatures(), "int8", calibration=iter(samples)).guard()
    assert [output.name for output in findings.fidelity.outputs] == ["a/y", "b/y"]
    assert (findings.ops, findings.status) == ({"int8": 2}, "passed")
    with pytest.raises(ConversionError, match="no calibration sample is for the signature 'b'"):
        plain(two_signatures(), "int8", calibration=samples[::2])


def test_int8_needs_ranges_from_somewhere():
    module = model(lambda g: g.dense(g.input(4, 8)))
    with pytest.raises(ConversionError, match=r"(?s)no range.*--calibration"):
        quantized(module, "int8", calibration=None)
    (dense,) = ops_named(quantized(module, "int8", calibration=None, default_range=(0, 255)).module, "fully_connected")
    assert dense.result.type.quant.scales == (1,)


@pytest.mark.parametrize("first", ["fp16", "dynamic"])
def test_a_model_with_small_weights_can_be_quantized_anew(first):
    module = model(convnet)
    result = plain(quantized(module, first).module, "int8", integer_only=True).module
    assert snr_of(result, module) > 27


def test_an_integer_output_that_only_copies_the_input_has_its_range():
    with pytest.warns(UserWarning, match="quantized nothing"):
        function = quantized(
            model(lambda g: g.transpose(g.input(2, 3), [1, 0])), "int8", io_type="int8"
        ).module.entries[0]
    assert function.body.results[0].type.quant == function.arguments[0].type.quant


def test_a_target_without_the_kernels_refuses_the_mode():
    with pytest.raises(UsageError, match="micro has no kernels for the mode dynamic"):
        quantized(model(convnet), "dynamic", target="micro")


def test_the_reference_kernels_agree_with_xnnpack():
    module = model(convnet)
    result, (sample,) = quantized(module, "int8").module, normal_samples(module, 1)
    step = ops_named(result, "fully_connected")[0].result.type.quant.scales[0]
    fast, reference = (run_in_litert(result, *sample, reference_kernels=each)[0] for each in (False, True))
    assert np.abs(fast - reference).max() <= 1.01 * step


@pytest.mark.parametrize(("channels", "arithmetic"), [(3, "float"), (8, "dynamic")])
def test_a_convolution_on_few_channels_multiplies_in_float(channels, arithmetic):
    module = model(lambda g: g.conv(g.input(1, 8, 8, channels), outputs=64, size=3))
    result = quantized(module, "dynamic").module
    assert [arithmetic_of(op) for op in ops_named(result, "conv_2d")] == [arithmetic]
    assert snr_of(result, module) > 30


def test_the_guard_reuses_the_float_outputs_of_a_slow_calibration(monkeypatch):
    def guarded(slow_from):
        monkeypatch.setattr(calibration, "_SLOW_MODEL", slow_from)
        quantizer, runs, start = plain(model(convnet), "int8"), [], LiteRT.start
        with monkeypatch.context() as patch:
            patch.setattr(LiteRT, "start", lambda *arguments: runs.append(start(*arguments)))
            patch.setattr(LiteBackend, "can_cross_validate", lambda self: False)
            return quantizer.guard(), len(runs)

    (plainly, all_runs), (reusing, runs) = guarded(np.inf), guarded(0)
    assert all_runs - runs == plainly.calibration_samples
    assert reusing.fidelity.snr_db == pytest.approx(plainly.fidelity.snr_db, abs=0.1)
    assert np.isfinite(reusing.float_latency)
