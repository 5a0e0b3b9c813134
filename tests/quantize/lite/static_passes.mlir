// RUN: litesmith opt %s -tfl-prepare-quantize="quantize-signed=true post-training-quantize=true" -tfl-quantize -tfl-post-quantize="emit-quant-adaptor-ops=true" | FileCheck %s
// RUN: litesmith opt %s -tfl-prepare-quantize="quantize-signed=true post-training-quantize=true" -tfl-quantize="ops-blocklist=tfl.tanh numeric-verify=true" | FileCheck %s --check-prefix=VERIFY
// TOLERANCE: 0.5 the random inputs pass the ranges, and are clipped

// CHECK-LABEL: @dense
// CHECK:      "tfl.quantize"(%arg0){{.*}}!quant.uniform<i8:f32, 0.031372549019607843:-64>
// CHECK:      "tfl.pseudo_qconst"{{.*}}!quant.uniform<i8<-127:127>:f32:0,
// CHECK:      "tfl.pseudo_qconst"{{.*}}!quant.uniform<i32:f32:0,
// CHECK-NEXT: "tfl.fully_connected"
// CHECK-NEXT: "tfl.tanh"{{.*}} -> tensor<1x2x!quant.uniform<i8:f32, 7.812500e-03>>
// CHECK-NEXT: "tfl.dequantize"
// VERIFY-LABEL: @dense
// VERIFY:     "tfl.NumericVerify"
// VERIFY:     "tfl.tanh"{{.*}} -> tensor<1x2xf32>
func.func @dense(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %0 = "quantfork.stats"(%x) {layerStats = dense<[-2.0, 6.0]> : tensor<2xf32>} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %w = arith.constant dense<[[0.5, 0.25], [-0.125, 0.25]]> : tensor<2x2xf32>
  %b = arith.constant dense<[0.25, -1.0]> : tensor<2xf32>
  %1 = "tfl.fully_connected"(%0, %w, %b) : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %2 = "quant.stats"(%1) {layerStats = dense<[-4.0, 4.0]> : tensor<2xf32>} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %3 = "tfl.tanh"(%2) : (tensor<1x2xf32>) -> tensor<1x2xf32>
  return %3 : tensor<1x2xf32>
}

// Where two given types meet, one is requantized to the other.
// CHECK-LABEL: @two_types_meet
// CHECK:      %[[WIDE:.*]] = "tfl.quantize"(%arg0){{.*}} -> tensor<2x!quant.uniform<i8:f32, 2.000000e+00>>
// CHECK-NEXT: "tfl.concatenation"(%[[WIDE]], %arg1)
func.func @two_types_meet(%a: tensor<2x!quant.uniform<i8:f32, 1.0>>, %b: tensor<2x!quant.uniform<i8:f32, 2.0>>) -> tensor<4xf32> {
  %0 = "tfl.dequantize"(%a) : (tensor<2x!quant.uniform<i8:f32, 1.0>>) -> tensor<2xf32>
  %1 = "tfl.dequantize"(%b) : (tensor<2x!quant.uniform<i8:f32, 2.0>>) -> tensor<2xf32>
  %2 = "tfl.concatenation"(%0, %1) {axis = 0 : i32} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @a_float_operand_is_left_over
// CHECK-NEXT: "tfl.add"(%arg0, %arg1){{.*}} -> tensor<2xf32>
// CHECK-NEXT: return
func.func @a_float_operand_is_left_over(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "quantfork.stats"(%a) {layerStats = dense<[-4.0, 4.0]> : tensor<2xf32>} : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "tfl.add"(%0, %b) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}
