// RUN: litesmith opt %s -quant-lift-quantizable-spots-as-functions-drq -quant-quantize-composite-functions="quantization-method=drq target-opset=UNIFORM_QUANTIZED enable-per-channel-quantization=true"
// RUN: litesmith opt %s -quant-lift-quantizable-spots-as-functions-drq -quant-prepare-quantize-drq -quant-quantize="quantization-method=drq" -quant-post-quantize | FileCheck %s --check-prefix=DYNAMIC
// RUN: litesmith opt %s -quant-quantize-weights="min-num-elements-for-weights=36" | FileCheck %s --check-prefix=ONLY
// TOLERANCE: 0.03 the input is quantized at run time

// CHECK-LABEL: @main
// CHECK: (tensor<1x3x4x3xf32>, tensor<2x3x1x6x!tf_type.qint8>, tensor<6xf32>, tensor<6xi32>)
// CHECK: "tf.UniformQuantizedConvolutionHybrid"{{.*}}feature_group_count = 3

// DYNAMIC: (tensor<1x3x4x3xf32>, tensor<2x3x3x2xi8>, tensor<f32>, tensor<i32>)
// DYNAMIC: "tf.Min"
// DYNAMIC: "tf.Floor"
// DYNAMIC: "tf.DepthwiseConv2dNative"

// ONLY: dense<127> : tensor<2x3x3x2xi8>
// ONLY: "tf.Identity"
// ONLY-NEXT: "tf.Cast"
// ONLY-NEXT: "tf.DepthwiseConv2dNative"
// ONLY-NEXT: "tf.Mul"
func.func @main(%x: tensor<1x3x4x3xf32>) -> tensor<1x2x2x6xf32> {
  %w = "tf.Const"() {value = dense<3.0> : tensor<2x3x3x2xf32>} : () -> tensor<2x3x3x2xf32>
  %0 = "tf.DepthwiseConv2dNative"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x3x4x3xf32>, tensor<2x3x3x2xf32>) -> tensor<1x2x2x6xf32>
  return %0 : tensor<1x2x2x6xf32>
}
