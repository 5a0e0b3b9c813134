"""Each limit of the GPU delegates: the target knows it, a form gets around it, and the device then agrees."""

import warnings

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantized_constant
from litesmith.ir import Dense, Quantization, rewrite
from litesmith.ir.dtypes import BOOL, F16, I8, I32
from litesmith.passes.legalize.blockers import blockers, runtime_verify
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms import FORMS, axes, borders, operands
from litesmith.passes.legalize.legalizer import legalize
from litesmith.passes.legalize.stages import substitute_ops
from litesmith.targets import find_target, gpu_features
from litesmith.targets.features import uses
from support import gpu_graphs
from support.gpu import on_gpu, require_gpu
from support.rules import assert_keeps_numbers, build, op_names
from support.small_models import model_file

GPU, CLASSIC = find_target("gpu"), find_target("gpu-classic")
BORDER = [(0, 0), (1, 1), (1, 2), (0, 0)]
SAME = {"padding": "SAME", "stride_h": 1, "stride_w": 1}


def image(g):
    return g.input(1, 6, 5, 4)


def max_pool(g, x):
    return g.op(tfl.MaxPool2D, x, filter_height=3, filter_width=3, stride_h=1, stride_w=1, padding="VALID")


def upsampling(g, width, **attrs):
    given = [g.ints([1, 12, 2 * width, 3]), g.weights(3, 3, 3, 4), g.input(1, 6, width, 4), g.weights(3)]
    return g.op(tfl.TransposeConv, *given, padding="SAME", stride_h=2, stride_w=2, **attrs)


def stored(g, *shape):
    quant = Quantization(I8, tuple(0.01 * (n + 1) for n in range(shape[0])), (0,) * shape[0], 0)
    return dequantize(g, quantized_constant(g, Dense.of(np.random.default_rng(0).integers(-99, 99, shape), I8), quant))


def halves(g, *shape):
    return dequantize(g, g.constant(np.random.default_rng(0).normal(size=shape), F16))


def layer_norm_far_from_zero(g):
    x = g.add(g.input(2, 16), 400)
    centred = g.sub(x, g.mean(x, -1, True))
    normal = g.mul(centred, g.rsqrt(g.add(g.mean(g.square(centred), -1, True), 1e-5)))
    return g.add(g.mul(normal, g.weights(16)), g.weights(16))


def update(g, start):
    return g.op(tfl.DynamicUpdateSlice, g.input(4, 6), g.input(2, 3), start)


# The feature that the target lacks, if it is one; the form that must be among those used; and the graph.
LIMITS = [
    ("implicit_axes", "broadcast_in_four_axes", lambda g: g.add(g.input(2, 6), g.weights(2, 1))),
    ("implicit_axes", "broadcast_in_four_axes", lambda g: g.sub(g.input(5), halves(g, 5))),
    ("implicit_axes", "align_ranks", lambda g: g.mul(g.input(2, 6), g.input())),
    ("implicit_axes", "align_ranks", lambda g: g.sub(g.input(2, 3, dtype=I32), [1, 2, 3])),
    ("implicit_axes", "align_ranks", lambda g: g.where(g.constant(np.tri(3) > 0), g.input(2, 3, 3), 0)),
    ("batch_from_constant", "broadcast_the_batch", lambda g: g.sub(image(g), g.weights(2, 6, 5, 4))),
    ("channels_from_constant", "broadcast_the_channels", lambda g: g.dense(g.mul(g.input(1, 3, 1), g.weights(5)))),
    (None, "negate_equality", lambda g: g.not_equal(x := g.log(g.input(2, 9)), x)),
    ("integer_constant_first", "compute_the_constant", lambda g: g.sub([[1, 2, 3]], g.input(2, 3, dtype=I32))),
    ("same_operands", "copy_repeated_operand", lambda g: g.maximum(x := g.input(2, 3), x)),
    ("single_boolean", "decide_by_the_constant", lambda g: g.logical_and(g.greater(g.input(2, 9), 0), True)),
    ("broadcast_branch", "broadcast_the_branches", lambda g: g.where(g.input(2, 3, dtype=BOOL), g.input(2, 1), 1)),
    ("negative_base", "spell_power", lambda g: g.pow(g.input(2, 3), 5)),
    ("unusual_slope", "spell_leaky_relu", lambda g: g.leaky_relu(g.input(2, 3), 1.5)),
    ("irregular_slopes", "spell_leaky_relu", lambda g: g.op(tfl.Prelu, g.input(2, 3, 1, 2), g.weights(3, 1, 2))),
    ("constant_first", "swap_the_factors", lambda g: g.matmul(g.weights(2, 4, 3), g.input(2, 3, 5))),
    ("constant_first", "swap_input_and_weights", lambda g: g.fully_connected(g.weights(4, 3), g.input(5, 3))),
    ("batch_broadcast", "product_as_fully_connected", lambda g: g.matmul(g.input(2, 3, 5), g.weights(1, 5, 2))),
    ("regrouped_rows", "multiply_a_matrix", lambda g: g.op(tfl.FullyConnected, image(g), g.weights(3, 120), None)),
    (
        "computed_bias",
        "add_the_bias_apart",
        lambda g: g.op(tfl.Conv2D, image(g), g.weights(2, 3, 3, 4), g.input(2), **SAME),
    ),
    (
        "bias_with_computed_weights",
        "add_the_bias_apart",
        lambda g: g.fully_connected(g.input(2, 5), g.input(3, 5), g.weights(3)),
    ),
    (
        "computed_groups",
        "convolve_each_group",
        lambda g: g.op(tfl.Conv2D, image(g), g.input(6, 2, 2, 2), g.weights(6), **SAME),
    ),
    (
        "flat_weights",
        "dequantize_in_four_axes",
        lambda g: g.fully_connected(g.input(2, 6), stored(g, 3, 6), g.weights(3)),
    ),
    ("moved_weights", "store_in_float", lambda g: g.gather(halves(g, 5, 6), g.floor_mod(g.input(9, dtype=I32), 5))),
    ("activation", "apply_activation_apart", lambda g: upsampling(g, 4, fused_activation_function="RELU")),
    ("uneven_crop", "crop_explicitly", lambda g: upsampling(g, 5)),
    ("padded_input", "copy_padded_operand", lambda g: max_pool(g, g.pad(g.sub(image(g), 2), BORDER))),
    (
        "padded_input",
        "copy_padded_operand",
        lambda g: max_pool(g, g.concat([np.zeros((1, 1, 5, 4)), g.sub(image(g), 2)], 1)),
    ),
    (
        "padded_addend",
        "copy_padded_operand",
        lambda g: g.add(g.pad(image(g), [(0, 0)] * 3 + [(0, 4)]), g.input(1, 1, 1, 8)),
    ),
    (
        "scaled_groups",
        "convolve_each_group",
        lambda g: g.op(
            tfl.Conv2D, g.mul(g.input(1, 3, 3, 8), g.weights(8)), g.weights(8, 2, 2, 4), g.weights(8), **SAME
        ),
    ),
    ("same_operands", "copy_repeated_operand", lambda g: g.matmul(x := g.input(1, 1, 4, 4), x)),
    ("padded_batch", "pad_by_concatenation", lambda g: g.pad(image(g), [(0, 1), (0, 1), (0, 0), (1, 1)])),
    (None, "pad_by_concatenation", lambda g: g.conv(g.pad(image(g), BORDER, 1.5))),
    (None, "pad_in_four_axes", lambda g: g.pad(g.input(2, 3, 4), [(9, 9), (1, 2), (0, 1)])),
    ("symmetric", "mirror_by_gathering", lambda g: g.op(tfl.MirrorPad, image(g), g.ints(BORDER), mode="SYMMETRIC")),
    (None, "reverse_by_gathering", lambda g: g.reverse(g.input(2, 6), 1)),
    ("negative_stride", "stride_by_gathering", lambda g: g.index(g.input(3, 5), slice(None), slice(None, None, -2))),
    ("implicit_bounds", "index_every_axis", lambda g: g.index(image(g), slice(None), slice(1, 99))),
    ("negative_axis", "accumulate_in_four_axes", lambda g: g.cumsum(image(g), -1)),
    ("exclusive", "accumulate_forwards", lambda g: g.cumsum(g.input(3, 5), 0, exclusive=True)),
    ("reverse", "accumulate_forwards", lambda g: g.cumsum(image(g), 3, reverse=True)),
    ("summed_input", "copy_the_sum", lambda g: g.min(g.add(g.exp(g.input(3, 5)), g.exp(g.input(3, 5))), 0)),
    ("variance", "copy_the_squares", layer_norm_far_from_zero),
    ("ragged_channels", "pad_the_candidates", lambda g: g.results(tfl.TopK, g.input(2, 6), g.ints(4))),
    (None, "rank_in_four_axes", lambda g: g.results(tfl.TopK, g.input(8), g.ints(3))),
    (None, "broadcast_in_four_axes", lambda g: g.softmax(g.input(6))),
    ("constant_start", "update_by_concatenation", lambda g: update(g, g.ints([1, 9]))),
    (
        "constant_second",
        "compute_the_constants",
        lambda g: g.op(tfl.DynamicUpdateSlice, g.weights(4, 6), g.weights(2, 3), g.floor_mod(g.input(2, dtype=I32), 3)),
    ),
    (None, "update_in_four_axes", lambda g: update(g, g.floor_mod(g.input(2, dtype=I32), 3))),
    (
        "general_one_hot",
        "compare_with_every_class",
        lambda g: g.one_hot(g.floor_mod(g.input(5, dtype=I32), 4), 4, axis=0),
    ),
]
CLASSIC_LIMITS = [
    ("adj_y", "transpose_apart", lambda g: g.matmul(g.input(1, 2, 3, 4), g.input(1, 2, 5, 4), adj_y=True)),
    ("constant_second", "product_as_fully_connected", lambda g: g.matmul(g.input(1, 2, 3, 4), g.weights(1, 1, 4, 5))),
    (None, "negate_in_floats", lambda g: g.logical_not(g.less(g.input(2, 9), 0))),
    ("dropped_axes", "reshape_after_reducing", lambda g: g.mean(g.input(2, 3, 4), 2)),
    (None, "slice_in_four_axes", lambda g: g.slice(g.input(3, 4), [1, 1], [2, -1])),
]
CASES = [(GPU, *case) for case in LIMITS] + [(CLASSIC, *case) for case in CLASSIC_LIMITS]
each_case = pytest.mark.parametrize(("target", "feature", "form", "make"), CASES, ids=[f"{c[1]}-{c[2]}" for c in CASES])
pytestmark = pytest.mark.filterwarnings("ignore:gpu cannot dequantize")


def users_of(feature, module, target):
    ops = (op for op in module.walk() if op.name in target.kernels and feature in target.kernels[op.name].without)
    return [op for op in ops if uses(op, feature)]


@each_case
def test_a_form_keeps_the_numbers_without_the_feature(target, feature, form, make):
    module = build(make)
    assert feature is None or users_of(feature, module, target)
    assert assert_keeps_numbers(module, lambda module: legalize(module, target, FORMS))[form]
    assert list(blockers(module, target)) == []


@pytest.mark.slow
@each_case
def test_the_device_agrees(target, feature, form, make):
    require_gpu()
    verdict = on_gpu(gpu_graphs.legalized(build(make), target))
    assert verdict.status == "passed", verdict.reason


BEYOND_CLASSIC = {
    "batched_constant": ("ADD", lambda g: g.add(g.input(2, 3, 3, 4), g.weights(2, 3, 3, 4))),
    "other_readers": ("LESS", lambda g: g.less(g.input(1, 4), 0)),
}


@pytest.mark.parametrize("feature", BEYOND_CLASSIC)
def test_what_only_the_accelerator_takes_is_kept_with_a_warning(feature):
    name, make = BEYOND_CLASSIC[feature]
    module = build(make)
    substitute_ops(module, target=GPU)
    with pytest.warns(UserWarning, match=rf"not for gpu-classic, .*: {name} \(1\)"):
        runtime_verify(module, target=GPU)
    assert users_of(feature, module, CLASSIC)


def test_an_op_that_the_classic_delegate_lacks_is_avoided_where_it_has_a_form():
    module = build(lambda g: g.ceil(g.input(1, 4)))
    assert GPU.has("tfl.ceil")
    substitute_ops(module, target=GPU)
    assert op_names(module) == ["neg", "floor", "neg"]


def test_every_feature_and_form_is_tested():
    assert gpu_features.FEATURES.keys() <= {case[1] for case in CASES} | BEYOND_CLASSIC.keys()
    forms = {form.name for form in (axes.FORMS + operands.FORMS + borders.FORMS).forms}
    assert forms - {case[2] for case in CASES} == {"concatenation_in_four_axes"}  # Only upstream's passes use it.


@pytest.mark.parametrize(
    "make",
    [
        lambda g: g.add(g.conv(image(g)), g.weights(3)),
        lambda g: g.mul(g.input(1, 3, 6), g.weights(3, 6)),
        lambda g: max_pool(g, g.pad(g.relu(image(g)), BORDER)),
        lambda g: upsampling(g, 4),
        lambda g: g.softmax(g.dense(g.mean(image(g), [1, 2]))),
        lambda g: g.fully_connected(g.input(2, 6), halves(g, 3, 6), halves(g, 3)),
        lambda g: g.op(tfl.Prelu, image(g), g.weights(1, 1, 4)),
        lambda g: g.pow(g.input(1, 4), 1.5),
    ],
)
def test_what_both_delegates_get_right_is_left_alone(make):
    module = build(make)
    before = op_names(module)
    substitute_ops(module, target=GPU)
    assert op_names(module) == before


NEAR_MISSES = [
    ("align_ranks", "its operands have one rank", lambda g: g.add(g.input(2, 1), g.input(2, 3))),
    ("broadcast_in_four_axes", "it has four axes or more", lambda g: g.add(image(g), 1)),
    ("accumulate_in_four_axes", "it has more than four axes", lambda g: g.cumsum(g.input(2, 2, 2, 2, 2), 1)),
    ("dequantize_in_four_axes", "it is no constant of integers with fewer than four axes", lambda g: halves(g, 2)),
    ("multiply_a_matrix", "its input is a matrix of rows", lambda g: g.dense(g.input(2, 3))),
    ("reshape_after_reducing", "it keeps its axes", lambda g: g.mean(g.input(2, 3), 1, True)),
    ("copy_repeated_operand", "no tensor is two of its operands", lambda g: g.sub(g.input(2), g.input(2))),
    ("compute_the_constant", "its first operand is no constant of integers", lambda g: g.sub([1, 2], g.input(2))),
    (
        "broadcast_the_batch",
        "no computed operand lacks that axis",
        lambda g: g.add(g.input(2, 3), g.weights(1, 3)),
    ),
    (
        "decide_by_the_constant",
        "neither operand is all true or all false",
        lambda g: g.logical_or(g.input(2, dtype=BOOL), [True, False]),
    ),
    ("compute_the_constants", "its start is constant, or neither tensor is", lambda g: update(g, g.ints([1, 1]))),
    ("copy_the_sum", "its input is no sum of two tensors", lambda g: g.max(g.add(g.input(2, 3), 1), 1)),
    ("copy_the_squares", "it is no variance", lambda g: g.mean(g.square(g.input(2, 3)), 1)),
    ("transpose_apart", "it transposes neither operand", lambda g: g.matmul(g.input(2, 3), g.input(3, 2))),
    ("swap_the_factors", "its first operand is no constant", lambda g: g.matmul(g.input(2, 3), g.weights(3, 2))),
    (
        "product_as_fully_connected",
        "its second operand is not one constant matrix",
        lambda g: g.matmul(g.input(2, 3), g.weights(2, 3, 2)),
    ),
    (
        "swap_input_and_weights",
        "its input is no constant, or it has a bias or an activation",
        lambda g: g.dense(g.input(2, 3)),
    ),
    (
        "add_the_bias_apart",
        "it has no bias, or an activation that is no op of its own",
        lambda g: g.fully_connected(g.input(2, 3), g.input(4, 3)),
    ),
    (
        "pad_the_candidates",
        "it is not on floats, or has a multiple of 4 candidates",
        lambda g: g.results(tfl.TopK, g.input(5, dtype=I32), g.ints(2)),
    ),
    ("copy_padded_operand", "no operand is padded", lambda g: max_pool(g, image(g))),
    ("accumulate_forwards", "it is a plain sum", lambda g: g.cumsum(g.input(3), 0)),
]


@pytest.mark.parametrize(("name", "reason", "make"), NEAR_MISSES, ids=[case[0] for case in NEAR_MISSES])
def test_a_form_says_why_it_does_not_apply(name, reason, make):
    done = rewrite(build(make), Forms(f for f in FORMS.forms if f.name == name).as_patterns(GPU), folding=False)
    assert not done.fired
    assert reason in done.skipped.values()


SHARED_OUTPUTS = {
    "an input": lambda g: [x := image(g), g.abs(x)],
    "twice": lambda g: [y := g.abs(image(g)), y],
    "read again": lambda g: [y := g.conv(image(g)), g.mul(y, 2)],
    "behind a reshape": lambda g: [g.reshape(y := g.conv(g.input(1, 1, 5, 4)), [1, 5, 3]), g.mul(y, 2)],
}


@pytest.mark.parametrize("case", SHARED_OUTPUTS)
def test_each_output_gets_a_tensor_of_its_own(case):
    module = build(SHARED_OUTPUTS[case])
    assert_keeps_numbers(module, substitute_ops.with_options(target=GPU))
    outputs, ops = module.entries[0].body.results, op_names(module)
    assert len(set(outputs)) == 2
    assert all(x.producer and x.producer.name != "tfl.reshape" and len(x.users) == 1 for x in outputs)
    substitute_ops(module, target=GPU)
    assert op_names(module) == ops


@pytest.mark.slow
@pytest.mark.parametrize("case", SHARED_OUTPUTS)
def test_the_device_writes_every_output(case):
    require_gpu()
    assert on_gpu(gpu_graphs.legalized(build(SHARED_OUTPUTS[case]))).status == "passed"


@pytest.mark.slow
def test_random_graphs_on_the_device():
    require_gpu()
    outcomes = {seed: gpu_graphs.outcome(gpu_graphs.Graph.numbered(seed)) for seed in range(20)}
    assert {seed: why for seed, (status, why) in outcomes.items() if status not in ("passed", "inconclusive")} == {}


@pytest.mark.parametrize("mode", ["weights", "dynamic"])
def test_the_classic_delegate_gets_weights_with_one_scale(tmp_path, mode):
    model = model_file(tmp_path, lambda g: g.matmul(g.input(1, 64), g.weights(64, 64)))
    with warnings.catch_warnings(action="error"):
        report = litesmith.convert(model, target="gpu-classic", quantize=mode, verify=False).report
    assert report.size < 2 * 64 * 64
