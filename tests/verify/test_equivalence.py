"""The numeric check of `opt` and of the rule tests: each kind of wrong rewrite must fail it."""

import pytest

from litesmith.ir.text import parse
from litesmith.verify.equivalence import Equivalence, compare_function

T = "tensor<64xf32>"
QUANTIZED = "tensor<64x!quant.uniform<i8:f32, 0.125>>"


def module(steps, type=T, result=None):
    """A chain of ops. Each step is an op's name, with a constant second operand if it is a pair."""
    lines = []
    for index, step in enumerate(steps):
        name, constant = (step, None) if isinstance(step, str) else step
        out = result if result and index == len(steps) - 1 else type
        operands, types = f"%x{index}", type
        if constant is not None:
            scalar = f"tensor<{type.rpartition('x')[2]}"
            lines.append(f"%c{index} = arith.constant dense<{constant}> : {scalar}")
            operands, types = f"{operands}, %c{index}", f"{type}, {scalar}"
        attrs = f"{{qtype = {out}}}" if name == "tfl.quantize" else ""
        lines.append(f'%x{index + 1} = "{name}"({operands}) {attrs} : ({types}) -> {out}')
    body = "\n".join([*lines, f"return %x{len(steps)} : {result or type}"])
    return parse(f"func.func @main(%x0: {type}) -> {result or type} {{\n{body}\n}}", "test.mlir")


def compared(before, after, **options):
    return compare_function(module(before, **options), module(after, **options), "main", tolerance=1e-5)[1:]


def test_the_tolerance_is_never_widened_for_cancellation():
    assert compared(["tf.Neg"], [("tf.Mul", -1.000002)])[0] is Equivalence.SAME
    assert compared(["tf.Neg"], [("tf.Mul", -1.00003)])[0] is Equivalence.DIFFERS
    assert compared([("tf.AddV2", 3000.0), ("tf.Sub", 3000.0)], ["tf.Identity"])[0] is Equivalence.DIFFERS


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["tf.Log"], ["tf.Abs", "tf.Log"]),
        (["tf.Abs", "tf.Log"], ["tf.Log"]),
        ([("tf.RealDiv", 0.0)], ["tf.Neg", ("tf.RealDiv", 0.0)]),
    ],
)
def test_values_that_are_not_finite_must_agree(before, after):
    verdict, reason = compared(before, after)
    assert (verdict, "which elements are finite" in reason) == (Equivalence.DIFFERS, True)


def test_wide_inputs_reach_a_lost_clamp_however_large_the_tensor():
    assert compared(["tf.Relu6"], ["tf.Relu"], type="tensor<1500000xf32>")[0] is Equivalence.DIFFERS


def test_integers_must_be_equal():
    before, after = [("tf.AddV2", 10_000_000)], [("tf.AddV2", 10_000_001)]
    assert compared(before, after, type="tensor<64xi32>") == (
        Equivalence.DIFFERS,
        "output 'output_0' differs in 64 of 64 elements",
    )


def test_a_quantized_result_may_be_off_by_one_step_and_no_more():
    assert compared(["tfl.quantize"], [("tf.AddV2", 0.1), "tfl.quantize"], result=QUANTIZED)[0] is Equivalence.SAME
    assert compared(["tfl.quantize"], [("tf.AddV2", 0.2), "tfl.quantize"], result=QUANTIZED)[0] is Equivalence.DIFFERS


def test_a_declared_shape_must_hold_at_a_second_size_too():
    type = "tensor<?xf32>"
    _, verdict, reason = compare_function(module(["tf.Neg"], type), module(["tf.Neg"], type, "tensor<12xf32>"), "main")
    assert (verdict, "for a tensor<12xf32>" in reason) == (Equivalence.DIFFERS, True)


def test_empty_results_are_compared_by_shape():
    empty, other = module(["tf.Neg"], "tensor<0xf32>"), module(["tf.Abs"], "tensor<0xf32>")
    assert compare_function(empty, other, "main").verdict is Equivalence.SAME
    assert compare_function(empty, module(["tf.Abs"], "tensor<0xf32>", T), "main").verdict is Equivalence.DIFFERS


@pytest.mark.parametrize("sides", [(["acme.op"], ["tf.Neg"]), (["tf.Neg"], ["acme.op"])])
def test_an_op_that_cannot_be_interpreted_is_never_a_pass(sides):
    verdict, reason = compared(*sides)
    assert (verdict, "acme.op" in reason) == (Equivalence.UNCHECKED, True)
