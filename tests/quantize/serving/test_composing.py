"""A quantized layer that is spelled as float arithmetic gets its types back, unless its parts do not agree."""

import numpy as np
import pytest

import litesmith
from litesmith.ir import rewrite
from litesmith.ir.text import parse
from litesmith.quantize.serving.composing import COMPOSING
from support.rules import assert_keeps_numbers, op_names

WEIGHTS = np.array([[3, -100, 7], [90, 2, -64], [-5, 11, 127], [1, 0, -9]])


def functions(name, shape, rounding):
    real, stored = f"tensor<{shape}xf32>", f"tensor<{shape}xi8>"
    start = f"""%scale = stablehlo.broadcast_in_dim %inverse, dims = [] : (tensor<f32>) -> {real}
      %zeros = stablehlo.broadcast_in_dim %zero, dims = [] : (tensor<i8>) -> {stored}
      %offset = stablehlo.convert %zeros : ({stored}) -> {real}"""
    return f"""
    func.func private @uniform_quantize_{name}(%x: {real}, %inverse: tensor<f32>, %zero: tensor<i8>) -> {stored} {{
      {start}
      %0 = stablehlo.multiply %x, %scale : {real}
      %1 = stablehlo.{rounding} %0 : {real}
      %2 = stablehlo.add %1, %offset : {real}
      %low = stablehlo.constant dense<-128.0> : {real}
      %high = stablehlo.constant dense<127.0> : {real}
      %3 = stablehlo.clamp %low, %2, %high : {real}
      %4 = stablehlo.convert %3 : ({real}) -> {stored}
      return %4 : {stored}
    }}
    func.func private @uniform_dequantize_{name}(%x: {stored}, %inverse: tensor<f32>, %zero: tensor<i8>) -> {real} {{
      {start}
      %0 = stablehlo.convert %x : ({stored}) -> {real}
      %1 = stablehlo.subtract %0, %offset : {real}
      %2 = stablehlo.divide %1, %scale : {real}
      return %2 : {real}
    }}"""


def program(*, rounding="round_nearest_afz", zero_point=-7, weights=WEIGHTS, scales=(3e-4, 1e-4, 2e-4)):
    x, y, parameters = "tensor<2x4xf32>", "tensor<2x3xf32>", "tensor<f32>, tensor<i8>"
    return f"""
    func.func @main(%x: {x}) -> {y} {{
      %in = stablehlo.constant dense<31.7> : tensor<f32>
      %in_zero = stablehlo.constant dense<-7> : tensor<i8>
      %out = stablehlo.constant dense<19.3> : tensor<f32>
      %out_zero = stablehlo.constant dense<4> : tensor<i8>
      %weights = stablehlo.constant dense<{(weights * 1.0).tolist()}> : tensor<4x3xf32>
      %offsets = stablehlo.constant dense<{[(weights.sum(0) * 1.0 * zero_point).tolist()] * 2}> : {y}
      %scales = stablehlo.constant dense<{list(scales)}> : tensor<3xf32>
      %0 = call @uniform_quantize_x(%x, %in, %in_zero) : ({x}, {parameters}) -> tensor<2x4xi8>
      %1 = stablehlo.convert %0 : (tensor<2x4xi8>) -> {x}
      %2 = stablehlo.dot_general %1, %weights, contracting_dims = [1] x [0] : ({x}, tensor<4x3xf32>) -> {y}
      %3 = stablehlo.subtract %2, %offsets : {y}
      %4 = stablehlo.broadcast_in_dim %scales, dims = [1] : (tensor<3xf32>) -> {y}
      %5 = stablehlo.multiply %3, %4 : {y}
      %6 = call @uniform_quantize_y(%5, %out, %out_zero) : ({y}, {parameters}) -> tensor<2x3xi8>
      %7 = call @uniform_dequantize_y(%6, %out, %out_zero) : (tensor<2x3xi8>, {parameters}) -> {y}
      return %7 : {y}
    }}{functions("x", "2x4", rounding)}{functions("y", "2x3", rounding)}"""


def compose(module):
    return rewrite(module, COMPOSING, folding=False)


def test_a_layer_gets_its_types():
    assert_keeps_numbers(module := parse(program(), "model.mlir"), compose)
    assert op_names(module) == ["uniform_quantize", "dot_general", "uniform_dequantize"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"rounding": "floor"}, "a function does not compute what its name says"),
        ({"zero_point": 5}, "the offsets are not those of the input's zero point"),
        ({"weights": WEIGHTS * 2}, "the weights are no constant 8-bit integers"),
        ({"scales": (0.5, -0.5, 0.5)}, "the scales are not positive"),
    ],
)
def test_near_miss(change, reason):
    done = compose(parse(program(**change), "model.mlir"))
    assert not done.fired
    assert [each[: len(reason)] for each in done.skipped.values()] == [reason]


def test_convert_writes_an_integer_layer(tmp_path):
    (tmp_path / "model.mlir").write_text(program(), "utf-8")
    report = litesmith.convert(tmp_path / "model.mlir").report
    assert (report.check.status, sum(report.ops.values())) == ("passed", 3)
