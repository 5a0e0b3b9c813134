"""What a target's table promises, its runtime does."""

import os
import sys

import pytest

from litesmith.passes.legalize.blockers import blockers
from litesmith.targets import find_target, gpu_features, npu_features
from litesmith.targets.features import FEATURES, uses
from litesmith.targets.target import NO_LIMIT
from support.kernel_probes import RECIPES, Probe, Question
from support.kernel_variants import variant_probes
from support.runtimes import OLD_PYTHON, run_all


def promised(target):
    """Each type of each operator, at its usual rank and at its limit."""
    for name, recipe in RECIPES.items():
        kernel = target.kernels.get(f"tfl.{name}")
        for data, seconds in (kernel.types or {"f32": ()}).items() if kernel else ():
            for second in seconds or [None]:
                if (recipe.seconds or not second) and second != "bf16":  # Python cannot read such an output.
                    yield Question(name, data, second, recipe.rank)
            limit = target.max_rank(f"tfl.{name}", data, broadcast=recipe.broadcasts)
            if limit < NO_LIMIT and not seconds and name != "prelu":
                yield Question(name, data, None, limit, broadcast=recipe.broadcasts)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="each model runs in a forked process")
@pytest.mark.parametrize(("name", "runtime"), [("litert", "litert"), ("micro", "micro"), ("litert:2.14", "old")])
def test_what_is_accepted_runs_and_is_right(name, runtime):
    if runtime == "old" and not OLD_PYTHON:
        pytest.skip("LITESMITH_TFLITE_2_14_PYTHON names no interpreter with tflite-runtime 2.14")
    if runtime == "micro":
        pytest.importorskip("tflite_micro")
    target = find_target(name)
    probes = [*((str(question), Probe(question)) for question in promised(target)), *variant_probes()]
    accepted = [(label, probe) for label, probe in probes if not list(blockers(probe.module, target))]
    assert len(accepted) > 0.8 * len(probes)
    answers = run_all(runtime, [probe.job for _, probe in accepted], OLD_PYTHON if runtime == "old" else sys.executable)
    faults = {label: probe.fault(answer) for (label, probe), answer in zip(accepted, answers, strict=True)}
    assert {label: fault for label, fault in faults.items() if fault} == {}


@pytest.mark.parametrize(
    ("name", "question", "reason"),
    [
        ("litert", Question("add", "f64", rank=2), "ADD on litert does not take f64, only f16, f32"),
        ("litert", Question("pad", rank=6), "PAD on litert does not take rank 6, only up to 5"),
        ("litert", Question("mean", rank=2, index="i64"), "i64 indices or sizes, only i32"),
        ("micro", Question("gelu", rank=2), "micro has no GELU operator"),
        ("micro", Question("conv_2d", "f32", "qi8"), "f32 with qi8, only with f32"),
        ("micro", Question("pad", rank=2, computed=True), "computed at run time"),
        ("2.14", Question("mul", rank=5, broadcast=True), "a broadcast of rank 5, only up to 4"),
        ("litert:2.8", Question("gelu", rank=2), "version 1 of GELU, which came with 2.9"),
        ("gpu", Question("relu", rank=5), "rank 5, only up to 4"),
    ],
)
def test_reasons(name, question, reason):
    assert reason in find_target(name).why_not(Probe(question).op)


def test_a_rank_limit_for_broadcasts_leaves_equal_shapes_alone():
    assert find_target("2.14").why_not(Probe(Question("mul", rank=5)).op) is None


def test_each_feature_tells_the_ops_that_use_it_from_those_that_do_not():
    users = {
        "activation": "add, activation, f32", "adj_x": "batch_matmul, adj_x, f32", "adj_y": "batch_matmul, adj_y, f32",
        "batch_broadcast": "batch_matmul, broadcast, f32", "batch_dims": "gather, batch, f32",
        "beta": "softmax, beta, f32", "broadcast": "select_v2, scalar, f32",
        "computed_weights": "conv_2d, computed, f32", "ellipsis_mask": "strided_slice, ellipsis, f32",
        "groups": "conv_2d, groups, f32", "index_matrix": "gather, matrix, f32",
        "integer_activation": "add, activation, i32", "negative_padding": "conv_2d, long stride, f32",
        "new_axis_mask": "strided_slice, new axis, f32", "no_bias": "conv_2d, no bias, f32",
        "offset": "strided_slice, offset, f32", "partial_index": "strided_slice, few, f32",
        "per_channel": "fully_connected, per channel, qi8", "per_tensor_hybrid": "fully_connected, no bias, f32:qi8",
        "rescaling": "relu6, new scale, qi8", "scattered_axes": "reverse_v2, scattered, f32",
        "several_axes": "reverse_v2, neighbours, f32", "shrink_axis_mask": "strided_slice, shrink, f32",
        "symmetric": "mirror_pad, symmetric, f32",
    }  # fmt: skip
    # The tests of the integer LSTM, the budgets, the GPU and the NPUs have the others.
    assert {
        *users,
        "lstm_variants",
        "per_channel_4_bits",
        *gpu_features.FEATURES,
        *npu_features.FEATURES,
    } == FEATURES.keys()
    variants = dict(variant_probes())
    for feature, label in users.items():
        question = variants[label].question
        plain = Probe(Question(question.op, question.data, rank=RECIPES[question.op].rank))
        assert uses(variants[label].op, feature) and not uses(plain.op, feature), feature
