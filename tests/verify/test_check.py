"""The check, on pairs of modules: it must catch each fault, and raise no false alarm."""

import numpy as np
import pytest

from litesmith.errors import ConversionError
from litesmith.ir import Type, dtypes, op_class
from litesmith.ir.text import parse
from litesmith.runtime.runners import InterpreterRunner
from litesmith.verify.check import check
from litesmith.verify.inputs import generate_inputs
from support.small_models import tf_module


class Tampered(InterpreterRunner):
    """Runs a module, and passes each output and the call's inputs through `change`."""

    def __init__(self, module, change):
        super().__init__(module)
        self.change, self.seen = change, []

    def start(self, calls):
        super().start(calls)
        self.calls = calls

    def finish(self, work=None):
        self.seen += [call.inputs for call in self.calls]
        return [
            {name: self.change(array, *call.inputs.values()) for name, array in outputs.items()}
            for call, outputs in zip(self.calls, super().finish(work), strict=True)
        ]


def verdict_of(make, change=lambda y, *_: y, *, other=None, **options):
    source = tf_module(make)
    result = tf_module(other or make)
    return check(source, result, Tampered(result, change), **options)[0]


def tanh(g):
    return g.tanh(g.input(2, 50))


def test_the_tolerance_is_a_ten_thousandth_of_the_peak():
    assert verdict_of(tanh, lambda y, x: y + np.float32(5e-5)).status == "passed"
    failed = verdict_of(tanh, lambda y, x: y + np.float32(2e-4))
    assert (failed.status, failed.error) == ("failed", pytest.approx(2e-4, rel=0.1))
    assert verdict_of(tanh, lambda y, x: y + np.float32(2e-4), tolerance=1e-3).status == "passed"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda y, x: y.T, r"has the shape [50, 2], not [2, 50]"),
        (lambda y, x: y.astype(np.int32), "is int32, not float32"),
        (lambda y, x: np.where(x == x.max(), np.float32("nan"), y), "differs in which elements are finite (1 of 100)"),
        (lambda y, x: np.where(x == x.max(), 0, y), "is off by"),
    ],
)
def test_each_kind_of_difference_is_described(change, reason):
    verdict = verdict_of(tanh, change)
    assert verdict.status == "failed"
    assert reason in verdict.reason


def test_wide_inputs_reach_a_lost_clamp():
    assert verdict_of(lambda g: g.relu6(g.input(100)), other=lambda g: g.relu(g.input(100))).status == "failed"


def test_negative_integers_tell_the_two_divisions_apart():
    def truncated(y, a, b):
        return np.trunc(a / b).astype(np.int32)

    assert (
        verdict_of(lambda g: g.floor_div(*(g.input(9, dtype=dtypes.I32) for _ in "ab")), truncated).status == "failed"
    )


def test_dynamic_dimensions_are_tried_at_two_sizes():
    def sums(g):
        return g.sum(g.input(None, None), 1)

    first = generate_inputs(tf_module(sums).entries[0])["input_0"].shape
    for axis in (0, 1):
        assert verdict_of(sums, lambda y, x, axis=axis: y * x.shape[axis] / first[axis]).status == "failed"


def test_sizes_grow_until_they_span_the_receptive_field():
    assert verdict_of(lambda g: g.conv(g.input(1, None, None, 1), size=(100, 3))).status == "passed"


def test_a_dynamic_size_is_taken_from_the_weights_that_it_meets():
    assert verdict_of(lambda g: g.matmul(g.input(None, None), g.weights(37, 5))).status == "passed"


@pytest.mark.parametrize("dtype", [dtypes.I64, dtypes.F32])
@pytest.mark.parametrize("rows", [2, 5000])
def test_indices_span_their_table(dtype, rows):
    module = tf_module(lambda g: g.gather(g.weights(rows, 2), g.cast(g.input(1, 64, dtype=dtype), dtypes.I32)))
    indices = generate_inputs(module.entries[0])["input_0"]
    assert 0 <= indices.min() < rows / 2 <= indices.max() < rows


def test_a_logarithm_gets_inputs_from_its_domain():
    def logarithm(g):
        return g.log(g.input(40))

    assert verdict_of(logarithm, lambda y, x: np.nan_to_num(y)).status == "passed"
    assert verdict_of(logarithm, lambda y, x: y * np.float32(1.01)).status == "failed"


def test_a_saturated_softmax_does_not_hide_a_fault():
    def classifier(scale):
        return lambda g: g.softmax(g.mul(g.input(1, 3), scale))

    assert verdict_of(classifier(40.0), other=classifier(44.0)).status == "failed"


def test_cancellation_widens_the_tolerance_by_the_gap_to_float64_and_no_more():
    def cancelling(g):
        return g.sub(g.add(g.input(100), 3e4), 3e4)

    exact = verdict_of(cancelling, lambda y, x: x)
    assert exact.status == "passed"
    assert 1e-4 < exact.error < exact.tolerance < 1e-2
    assert verdict_of(cancelling, lambda y, x: x * np.float32(1.3)).status == "failed"


def test_half_precision_is_held_to_its_own_precision():
    def half(g):
        return g.cast(g.tanh(g.cast(g.input(100), dtypes.F16)), dtypes.F32)

    assert verdict_of(half, lambda y, x: np.tanh(x)).status == "passed"
    assert verdict_of(half, lambda y, x: np.tanh(x) * np.float32(1.05)).status == "failed"


def test_a_tie_in_floor_is_told_from_a_fault():
    def floored(g):
        return g.floor(g.mul(g.input(20), 0.1))

    def nudged(position):
        return lambda y, x: y - (np.arange(20) == position).astype(np.float32)

    x = np.float32([30, *np.arange(19) * 10 + 5])  # Only 30 * 0.1 lies at an integer, give or take its rounding.
    samples = {"serving_default": [{"input_0": x}]}
    assert verdict_of(floored, nudged(0), samples=samples).status == "passed"
    assert verdict_of(floored, nudged(7), samples=samples).status != "passed"
    assert verdict_of(floored, nudged(7), samples={"serving_default": [{"input_0": x + 1}]}).status == "failed"


def test_rounding_exact_halves_the_other_way_is_a_fault():
    samples = {"serving_default": [{"input_0": np.float32([1, *np.arange(30) * 2])}]}
    verdict = verdict_of(
        lambda g: g.round(g.mul(g.input(31), 0.5)), lambda y, x: np.floor(x / 2 + 0.5), samples=samples
    )
    assert verdict.status == "failed"


def noisy(g):
    noise = g.op(op_class("tf.RandomUniform"), g.ints([8]), type=Type(dtypes.F32, (8,)), dtype=dtypes.F32)
    return g.add(g.input(8), noise)


@pytest.mark.parametrize(
    ("make", "change", "reason"),
    [
        (lambda g: g.mul(g.input(4), 0.0), None, "is constant"),
        (lambda g: g.add(g.mul(g.input(4), 0.0), g.weights(4)), None, "is constant"),
        (lambda g: g.log(g.sub(-1.0, g.abs(g.input(4)))), None, "is not finite"),
        (lambda g: g.range(n := g.input(dtype=dtypes.I32), n), None, "empty"),
        (noisy, lambda y, x: x + np.float32(0.5), "is random"),
        (lambda g: g.op(op_class("tf.NoSuchOp"), g.input(4), type=Type(dtypes.F32, (4,))), None, "NoSuchOp cannot run"),
    ],
)
def test_outputs_that_prove_nothing_are_never_a_pass(make, change, reason):
    verdict = verdict_of(make, change or (lambda y, *_: y))
    assert verdict.status == "inconclusive"
    assert reason in verdict.reason


def test_dropout_is_checked_at_the_rate_that_turns_it_off():
    def dropout(g):
        x, keep = g.input(8), g.input()
        noise = g.op(op_class("tf.RandomUniform"), g.ints([8, 64]), type=Type(dtypes.F32, (8, 64)), dtype=dtypes.F32)
        return g.mul(x, g.mean(g.floor(g.add(keep, noise)), 1))

    assert verdict_of(dropout).status == "passed"


def test_an_output_that_no_input_feeds_needs_no_variety():
    assert verdict_of(lambda g: [g.tanh(x := g.input(4)), g.zeros_like(x)]).status == "passed"


def test_state_that_is_not_kept_shows_on_the_second_call():
    def counter(writes):
        handle = "tensor<!tf_type.resource<tensor<2xf32>>>"
        return parse(
            f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
              %v = "tf.VarHandleOp"() {{shared_name = "v", initial_value = dense<1.0> : tensor<2xf32>}} : () -> {handle}
              %old = "tf.ReadVariableOp"(%v) : ({handle}) -> tensor<2xf32>
              %new = "tf.AddV2"(%old, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
              "tf.AssignVariableOp"(%v, {writes}) : ({handle}, tensor<2xf32>) -> ()
              return %new : tensor<2xf32>
            }}""",
            "counter.mlir",
        )

    source, forgetful = counter("%new"), counter("%old")
    assert check(source, source, InterpreterRunner(source))[0].status == "passed"
    assert "of call 2" in check(source, forgetful, InterpreterRunner(forgetful))[0].reason


def test_a_runtime_failure_in_one_branch_is_a_fault():
    def fail_if_false(y, flag, x):
        if not flag:
            raise ConversionError("the kernel refuses")
        return y

    verdict = verdict_of(lambda g: g.where(g.input(dtype=dtypes.BOOL), x := g.input(4), g.neg(x)), fail_if_false)
    assert verdict[:2] == ("failed", "the kernel refuses")


def test_a_nan_excuses_a_difference_only_where_it_can_reach():
    def discarded(g):
        return g.where(g.greater(x := g.input(40), 0.0), g.log(x), x)

    def compared(g):
        return g.cast(g.greater(g.log(g.input(40)), -1.0), dtypes.F32)

    assert verdict_of(discarded, lambda y, x: np.where(x < 0, -x, y)).status == "failed"
    assert verdict_of(compared, lambda y, x: np.where(x < 0, 1, y)).status == "passed"
