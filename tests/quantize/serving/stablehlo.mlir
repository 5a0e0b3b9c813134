// RUN: litesmith opt %s -stablehlo-lift-quantizable-spots-as-functions -stablehlo-quantize-composite-functions
// RUN: litesmith opt %s -stablehlo-lift-quantizable-spots-as-functions -stablehlo-prepare-quantize -stablehlo-quantize -stablehlo-post-quantize
// RUN: litesmith opt %s -stablehlo-lift-quantizable-spots-as-functions | FileCheck %s --check-prefix=LIFTED
// RUN: litesmith opt %s -stablehlo-lift-quantizable-spots-as-functions -stablehlo-xla-call-module-to-call | FileCheck %s --check-prefix=CALLED
// RUN: litesmith opt %s -stablehlo-lift-quantizable-spots-as-functions -stablehlo-unwrap-xla-call-module-op | FileCheck %s --check-prefix=UNWRAPPED
// RUN: litesmith opt %s -stablehlo-lift-quantizable-spots-as-functions="quantization-method=weight_only" -stablehlo-insert-weight-param -stablehlo-quantize -stablehlo-post-quantize | FileCheck %s --check-prefix=WEIGHTS
// RUN: litesmith opt %s -stablehlo-lift-quantizable-spots-as-functions -stablehlo-quantize-composite-functions -inline -stablehlo-legalize-quant-to-math -stablehlo-replace-stablehlo-ops-in-main-function-with-xla-call-module-ops | FileCheck %s --check-prefix=MATH
// RUN: litesmith opt %s -stablehlo-lift-quantizable-spots-as-functions -stablehlo-quantize-composite-functions -uniform-quantized-stablehlo-to-tfl | FileCheck %s --check-prefix=LITE
// TOLERANCE: 0.03 the result is quantized

// The scales are 0.9 / 255 for x, 0.3 / 127 for the filter, and their product for the bias of 0.4.
// CHECK-LABEL: @main
// CHECK: "stablehlo.uniform_quantize"{{.*}}!quant.uniform<i8:f32, 0.003529411{{[0-9]+}}:-128>
// CHECK-DAG: dense<127> : tensor<2x3x3x2xi8>{{.*}}i8<-127:127>:f32:3, {0.002362204{{[0-9]+}},0.002362204
// CHECK-DAG: dense<47978> : tensor<2xi32>
// CHECK: call @quantized_conv_with_bias_and_relu6_fn_1
// CHECK: "stablehlo.uniform_dequantize"
// CHECK-LABEL: private @quantized_conv_with_bias_and_relu6_fn_1
// CHECK-NEXT: "stablehlo.convolution"{{.*}} -> tensor<1x3x4x2x!quant.uniform<i32:f32:3, {8.33719
// CHECK-NEXT: "stablehlo.broadcast_in_dim"
// CHECK-NEXT: "stablehlo.add"
// CHECK-NEXT: "stablehlo.uniform_quantize"
// CHECK-NEXT: return

// LIFTED: "tf.XlaCallModule"{{.*}}_entry_function = @composite_conv_with_bias_and_relu6_fn_1{{.*}}"fully_quantizable"
// CALLED: call @composite_conv_with_bias_and_relu6_fn_1
// UNWRAPPED-NOT: composite
// UNWRAPPED: "stablehlo.clamp"
// WEIGHTS: "stablehlo.convolution"{{.*}}(tensor<1x3x4x3xf32>, tensor<2x3x3x2x!quant.uniform<i8<-127:127>:f32, 0.002362204

// MATH: "tf.XlaCallModule"
// MATH-NOT: !quant
// MATH: "stablehlo.pad"
// MATH: "stablehlo.convolution"{{.*}}(tensor<1x4x6x3xi8>, tensor<2x3x3x2xi8>) -> tensor<1x3x4x2xi32>
// MATH-NOT: !quant

// LITE: "tfl.conv_2d"{{.*}}(tensor<{{.*}}!quant.uniform<i8{{.*}}tensor<2x!quant.uniform<i32
func.func @main(%any: tensor<1x3x4x3xf32>) -> tensor<1x3x4x2xf32> {
  %w = stablehlo.constant dense<0.3> : tensor<2x3x3x2xf32>
  %b = stablehlo.constant dense<0.4> : tensor<2xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %top = stablehlo.constant dense<0.9> : tensor<f32>
  %six = stablehlo.constant dense<6.0> : tensor<f32>
  %bounded = stablehlo.clamp %zero, %any, %top : (tensor<f32>, tensor<1x3x4x3xf32>, tensor<f32>) -> tensor<1x3x4x3xf32>
  %x = "quantfork.stats"(%bounded) {layerStats = dense<[6.0e-6, 0.9]> : tensor<2xf32>} : (tensor<1x3x4x3xf32>) -> tensor<1x3x4x3xf32>
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[0, 1], [1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x4x3xf32>, tensor<2x3x3x2xf32>) -> tensor<1x3x4x2xf32>
  %1 = stablehlo.broadcast_in_dim %b, dims = [3] : (tensor<2xf32>) -> tensor<1x3x4x2xf32>
  %2 = stablehlo.add %0, %1 : tensor<1x3x4x2xf32>
  %3 = stablehlo.clamp %zero, %2, %six : (tensor<f32>, tensor<1x3x4x2xf32>, tensor<f32>) -> tensor<1x3x4x2xf32>
  %y = "quantfork.stats"(%3) {layerStats = dense<[0.0, 6.0]> : tensor<2xf32>} : (tensor<1x3x4x2xf32>) -> tensor<1x3x4x2xf32>
  return %y : tensor<1x3x4x2xf32>
}
