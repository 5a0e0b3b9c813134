// RUN: litesmith opt %s -tfl-prepare-quantize-dynamic-range -tfl-quantize="enable-dynamic-range-quantization=true" | FileCheck %s
// RUN: litesmith opt %s -tfl-prepare-quantize-dynamic-range="enable-float16-quantization=true" | FileCheck %s --check-prefix=HALF
// TOLERANCE: 0.01 the weights are rounded

// CHECK-LABEL: @large_weights_only
// CHECK:      %[[W:.*]] = "tfl.pseudo_qconst"{{.*}}tensor<2x512x!quant.uniform<i8<-127:127>:f32:0, {1.000000e+00,1.000000e+00}>>
// CHECK:      "tfl.fully_connected"(%arg0, %[[W]], {{.*}}asymmetric_quantize_inputs = true
// CHECK-NEXT: "tfl.fully_connected"{{.*}}(tensor<1x2xf32>, tensor<2x2xf32>, none)
// HALF-LABEL: @large_weights_only
// HALF:       "tfl.dequantize"{{.*}}(tensor<2x512xf16>) -> tensor<2x512xf32>
func.func @large_weights_only(%x: tensor<1x512xf32>) -> tensor<1x2xf32> {
  %large = arith.constant dense<127.0> : tensor<2x512xf32>
  %small = arith.constant dense<0.5> : tensor<2x2xf32>
  %none = "tfl.no_value"() {value} : () -> none
  %0 = "tfl.fully_connected"(%x, %large, %none) : (tensor<1x512xf32>, tensor<2x512xf32>, none) -> tensor<1x2xf32>
  %1 = "tfl.fully_connected"(%0, %small, %none) : (tensor<1x2xf32>, tensor<2x2xf32>, none) -> tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}
