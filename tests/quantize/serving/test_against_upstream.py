"""On upstream's own test files, we lift the units and choose the parameters that upstream's passes do."""

import re

import numpy as np
import pytest

from litesmith.cli.opt import read_command_line
from litesmith.driver.opt import Opt
from litesmith.ir import CallOp, Function
from litesmith.ir.text import parse
from litesmith.quantize.serving.aggregators import TEST_CASES
from litesmith.quantize.serving.units import TRAIT, outer_ops
from support.paths import ROOT
from support.upstream_passes import run_upstream

FILES = ROOT.parent / "shared/mlir/tensorflow/compiler/mlir/quantization"
LIFT, AGGREGATE = "quant-lift-quantizable-spots-as-functions", "quant-insert-custom-aggregation-ops"
QUANTIZE, DUMP = "quant-quantize-composite-functions", "quant-add-dump-tensor-op"
RUNS = [
    ("lift_quantizable_spots_as_functions", LIFT, ""),
    ("lift_quantizable_spots_as_functions_xla", LIFT, "target-opset=XLA"),
    ("lift_quantizable_spots_as_functions_drq", f"{LIFT}-drq", "quantization-method=weight_only"),
    ("lift_quantizable_spots_as_functions_drq", f"{LIFT}-drq", ""),
    *(("insert_custom_aggregation_ops", AGGREGATE, f"test-case={case}") for case in TEST_CASES),
    *(
        ("add_dump_tensor_op", DUMP, f"debugger_type={kind}")
        for kind in ("whole_model", "int_per_layer", "float_per_layer")
    ),
    ("quantize_composite_functions", QUANTIZE, ""),
    ("quantize_composite_functions_xla", QUANTIZE, "target-opset=XLA"),
    ("quantize_composite_functions_xla", QUANTIZE, "target-opset=XLA enable-per-channel-quantization=true"),
    ("quantize_composite_functions_drq", QUANTIZE, "quantization-method=drq target-opset=UNIFORM_QUANTIZED"),
    ("quantize_composite_functions_weight_only", QUANTIZE, "quantization-method=weight_only target-opset=XLA"),
    (
        "quantize_composite_functions_weight_only",
        QUANTIZE,
        "quantization-method=weight_only target-opset=XLA enable-per-channel-quantization=true",
    ),
]

pytestmark = pytest.mark.skipif(not FILES.is_dir(), reason="needs the shared MLIR files")


def modules_in(name, folder="tensorflow/tests"):
    chunks = (FILES / folder / f"{name}.mlir").read_text().split("// -----")
    # Some convolutions have a window larger than their input, which upstream does not notice and we refuse.
    return [
        chunk.replace("1x2x2x3xf32", "1x6x6x3xf32") if "dilations = [1, 2, 2, 1]" in chunk else chunk
        for chunk in chunks
        if "func.func" in chunk
    ]


def ours(text, *flags):
    return parse(Opt(read_command_line(list(flags))[1], print).run(text, "test.mlir"), "ours")


def upstream_job(text, flag, options):
    """TensorFlow cannot parse a statistics op, but makes one of an aggregator that has its range."""
    step = f"{flag}{{{options}}}"
    if flag != QUANTIZE:
        return text, f"func.func({step})" if flag == AGGREGATE else step
    attrs = 'id = "", calibration_method = 1 : i32, num_bins = 0 : i32, min_percentile = 0.0 : f32, '
    attrs += r"max_percentile = 0.0 : f32, min = \3 : f32, max = \4 : f32"
    text = re.sub(
        r'(%\w+) = "quantization.stats"(\(%\w+\)) {layerStats = dense<\[(.*?), (.*?)\]>.*?} : (.*) -> (.*)',
        rf'\1, \g<1>0000, \g<1>0001, \g<1>0002 = "tf.CustomAggregator"\2 {{{attrs}}} : '
        r"\5 -> (\6, tensor<f32>, tensor<f32>, tensor<0xi64>)",
        text,
    )
    library = " ".join(option for option in options.split() if "per-channel" not in option)
    statistics = "func.func(quant-convert-tf-custom-aggregator-op-to-quant-stats)"
    return text, f"{statistics},quant-insert-quantized-functions{{{library}}},{step},symbol-dce"


@pytest.fixture(scope="module")
def upstream():
    jobs = {
        (*run, index): upstream_job(text, *run[1:]) for run in RUNS for index, text in enumerate(modules_in(run[0]))
    }
    return dict(zip(jobs, run_upstream(list(jobs.values())), strict=True))


def callee_behind(value):
    return value.producer.callee if isinstance(value.producer, CallOp) else ""


def decisions(module, flag):
    ops = [op for op in outer_ops(module) if op.enclosing(Function).sym_visibility == "public"]
    if flag == AGGREGATE:
        return sorted((op.id, op.num_bins, round(op.max_percentile, 3)) for op in ops if "id" in op.attrs)
    calls = [op for op in ops if isinstance(op, CallOp)]
    if flag == DUMP:
        return sorted(
            (op.name, op.attrs.get("file_name", ""), [*map(callee_behind, op.operands)]) for op in ops if op.operands
        )
    if flag != QUANTIZE:
        return [(op.callee, TRAIT in op.attrs, len(op.operands)) for op in calls]
    # Upstream also keeps pools, and gathers from activations, in int8; so the casts and the names can differ.
    layers = [op for op in calls if op.callee.startswith("quantized_") and any(v.constant for v in op.operands[:2])]
    return [
        (re.sub(r"(_float_output|_hybrid)?_fn.*", "", op.callee), [v.array.ravel() for v in op.operands if v.is_known])
        for op in layers
    ]


def hold_to_check_lines(text, module, flag, prefix):
    """For modules with quantize casts, which the TensorFlow wheel cannot parse."""
    checks = "\n".join(re.findall(rf"// {prefix}.*", text))
    if flag != QUANTIZE:
        assert [name for name, is_marked, _ in decisions(module, flag) if is_marked] == re.findall(
            r"f = @(\w+)", checks
        )
        return
    layers = decisions(module, flag)
    named = re.findall(r"f = @(quantized_conv\w+?)(?:_float_output)?_fn", checks)
    assert [name for name, _ in layers if "conv" in name] == named or not checks
    constants = [array for _, arrays in layers for array in arrays]
    for literal in re.findall(r"%\[\[(?!b_float)\w+:.*dense<\[?([-+\d.eE, ]+)\]?> :", checks):
        wanted = np.array(literal.split(","), float)
        assert any(len(wanted) in (1, len(array)) and np.allclose(array, wanted, 2e-7, 0) for array in constants), (
            literal
        )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "flag", "options"), RUNS)
def test_the_same_decisions(upstream, name, flag, options):
    compared = 0
    for index, text in enumerate(modules_in(name)):
        module, theirs = ours(text, f"-{flag}={options}"), upstream[name, flag, options, index]
        got = decisions(module, flag)
        compared += len(got)
        if "quantization.qcast" in text:
            hold_to_check_lines(text, module, flag, "PerChannel" if "per-channel" in options else "CHECK")
            continue
        assert not theirs.startswith("REFUSED"), theirs
        want = decisions(parse(theirs, "theirs"), flag)
        if flag != QUANTIZE:
            assert got == want
            continue
        assert [layer for layer, _ in got] == [layer for layer, _ in want]
        for (_, our_constants), (_, their_constants) in zip(got, want, strict=True):
            for our, their in zip(our_constants, their_constants, strict=True):
                np.testing.assert_allclose(our, their, rtol=2e-7 * (their.dtype.kind == "f"))
    assert compared


def test_stablehlo_weights_get_the_types_that_the_check_lines_show():
    for text in modules_in("quantize_composite_functions_weight_only", "stablehlo/tests/passes"):
        module = ours(text, "-tf-stablehlo-quantize-composite-functions")
        (call,) = (op for op in module.walk() if isinstance(op, CallOp))
        stored, wanted = re.search(r"CHECK: %\[\[CST.*dense<(\d+)>.* -> (tensor<.*>)", text).groups()
        assert f"call @{call.callee}(" in text
        axis = re.search(r"f32:(\d)", wanted)
        assert call.operands[1].constant.uniform() == int(stored)
        assert call.operands[1].type.quant.axis == (axis and int(axis[1]))
        scales = [float(number) for number in re.findall(r"0\.00\d+", wanted)]
        np.testing.assert_allclose(call.operands[1].type.quant.scales, scales, rtol=1e-12)


def test_stablehlo_layers_are_lifted_as_the_check_lines_show():
    name = "lift_quantizable_spots_as_functions_with_quantization_specs"
    for text in modules_in(name, "stablehlo/tests/passes"):
        method = re.search(r'SAME: _quantization_method = "(.*)"', text)
        options = {
            None: "",
            "no_quantization { }": "skip-ops=dot_general",
            "static_range_ptq { }": "quantization-method=ptq",
        }
        module = ours(text, f"-stablehlo-lift-quantizable-spots-as-functions={options[method and method[1]]}")
        (call,) = (op for op in module.walk() if isinstance(op, CallOp))
        assert (call.callee, call.attrs[TRAIT]) == (
            re.search(r"_entry_function = @(\w+)", text)[1],
            "fully_quantizable",
        )
        assert call.attrs.get("_quantization_method") == (method and method[1])
