"""`--op-set stablehlo` without quantization: control flow, and what is refused."""

import pytest

import litesmith
from litesmith.ir.text import parse
from litesmith.passes.to_hlo.lowering import lower_to_stablehlo
from support.rules import assert_keeps_numbers

T = "tensor<3xf32>"
LOOP = f"""func.func @main(%x: {T}) -> {T} {{
  %zero = "tf.Const"() {{value = dense<0> : tensor<i32>}} : () -> tensor<i32>
  %0:2 = "tf.WhileRegion"(%zero, %x) ({{
  ^bb0(%i: tensor<i32>, %y: {T}):
    %three = "tf.Const"() {{value = dense<3> : tensor<i32>}} : () -> tensor<i32>
    %1 = "tf.Less"(%i, %three) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%1) : (tensor<i1>) -> ()
  }}, {{
  ^bb0(%i: tensor<i32>, %y: {T}):
    %one = "tf.Const"() {{value = dense<1> : tensor<i32>}} : () -> tensor<i32>
    %1 = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %2 = "tf.Sin"(%y) : ({T}) -> {T}
    "tf.Yield"(%1, %2) : (tensor<i32>, {T}) -> ()
  }}) {{is_stateless = true}} : (tensor<i32>, {T}) -> (tensor<i32>, {T})
  return %0#1 : {T}
}}"""


def test_a_loop():
    assert_keeps_numbers(module := parse(LOOP, "loop.mlir"), lower_to_stablehlo)
    assert {op.dialect for op in module.walk()} == {"func", "stablehlo"}


def test_an_op_without_a_form_is_named(tmp_path):
    (tmp_path / "model.mlir").write_text(LOOP.replace("tf.Sin", "tf.Warp"), "utf-8")
    with pytest.raises(litesmith.ConversionError, match="Warp has no form in StableHLO"):
        litesmith.convert(tmp_path / "model.mlir", to="mlir", op_set="stablehlo", verify=False)


def test_a_float_saved_model_has_no_such_op_set(tmp_path):
    with pytest.raises(litesmith.UsageError, match="is a way to quantize"):
        litesmith.convert(tmp_path, to="saved-model", op_set="stablehlo")


@pytest.mark.parametrize("workspace", ["tensor<?xf32>", "tensor<3xf32>", "tensor<*xf32>"])
def test_a_batch_norm_has_the_workspace_that_it_declares(workspace):
    image = "tensor<?x2x2x3xf32>"
    text = f"""func.func @main(%x: {image}, %v: {T}) -> {image} {{
      %0:6 = "tf.FusedBatchNormV3"(%x, %v, %v, %v, %v) {{is_training = true}}
        : ({image}, {T}, {T}, {T}, {T}) -> ({image}, {T}, {T}, {T}, {T}, {workspace})
      return %0#0 : {image}
    }}"""
    assert_keeps_numbers(module := parse(text, "norm.mlir"), lower_to_stablehlo)
    assert {op.dialect for op in module.walk()} == {"func", "stablehlo"}
