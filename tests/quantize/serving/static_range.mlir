// RUN: litesmith opt %s -quant-convert-tf-custom-aggregator-op-to-quant-stats -quant-lift-quantizable-spots-as-functions -quant-insert-quantized-functions -quant-quantize-composite-functions
// RUN: litesmith opt %s -quant-convert-tf-custom-aggregator-op-to-quant-stats -quant-lift-quantizable-spots-as-functions -quant-preprocess-op -quant-prepare-quantize -quant-quantize -quant-post-quantize
// RUN: litesmith opt %s -quant-convert-tf-custom-aggregator-op-to-quant-stats -quant-lift-quantizable-spots-as-functions -quant-quantize-composite-functions="target-opset=XLA" -inline -quant-replace-cast-hacks-with-tf-xla-ops | FileCheck %s --check-prefix=XLA
// RUN: litesmith opt %s -quant-convert-tf-custom-aggregator-op-to-quant-stats -quant-lift-quantizable-spots-as-functions -quant-quantize-composite-functions="target-opset=UNIFORM_QUANTIZED" | FileCheck %s --check-prefix=UNIFORM
// TOLERANCE: 0.03 the result is quantized

// The scales are 4 / 255 for x, 0.5 / 127 for the filter, their product for the bias, and 6 / 255 for the result.
// CHECK-LABEL: @main
// CHECK: f = @quantize_i8
// CHECK-DAG: dense<127> : tensor<2x2x3x2xi8>
// CHECK-DAG: dense<[16193, 32385]> : tensor<2xi32>
// CHECK-DAG: dense<0.0156862754> : tensor<f32>
// CHECK-DAG: dense<-64> : tensor<i32>
// CHECK-DAG: dense<0.00393700786> : tensor<f32>
// CHECK-DAG: dense<6.175698{{[0-9]+}}E-5> : tensor<f32>
// CHECK-DAG: dense<0.0235294122> : tensor<f32>
// CHECK-DAG: dense<-128> : tensor<i32>
// CHECK: f = @quantized_conv2d_with_bias_and_relu6_fn_0{{.*}} -> tensor<1x3x2x2xi8>
// CHECK: f = @dequantize_i8
// CHECK-LABEL: private @quantized_conv2d_with_bias_and_relu6_fn_0
// CHECK: "tf.Identity"(%arg1)
// CHECK: "tf.Conv2D"{{.*}}padding = "SAME", strides = [1, 1, 2, 1]{{.*}} -> tensor<1x3x2x2xi32>

// XLA: "tf.PadV2"{{.*}}xi8>
// XLA: %[[PRODUCT:.*]] = "tf.XlaConvV2"
// XLA: %[[OFFSET:.*]] = "tf.Const"() {value = dense<-97536> : tensor<1x1x1x2xi32>}
// XLA: "tf.Sub"(%[[PRODUCT]], %[[OFFSET]])

// UNIFORM-LABEL: private @quantized_conv2d_with_bias_and_relu6_fn_0
// UNIFORM: "tf.UniformQuantizedConvolution"{{.*}}window_strides = [1, 2]
// UNIFORM: "tf.UniformQuantizedAdd"
// UNIFORM: "tf.UniformQuantizedClipByValue"
// UNIFORM: "tf.UniformRequantize"
func.func @main(%any: tensor<1x3x4x3xf32>) -> tensor<1x3x2x2xf32> {
  %w = "tf.Const"() {value = dense<0.5> : tensor<2x2x3x2xf32>} : () -> tensor<2x2x3x2xf32>
  %b = "tf.Const"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %bounded = "tf.Tanh"(%any) : (tensor<1x3x4x3xf32>) -> tensor<1x3x4x3xf32>
  %x:4 = "tf.CustomAggregator"(%bounded) {id = "x", min = -1.0 : f32, max = 3.0 : f32} : (tensor<1x3x4x3xf32>) -> (tensor<1x3x4x3xf32>, tensor<f32>, tensor<f32>, tensor<0xi64>)
  %0 = "tf.Conv2D"(%x#0, %w) {padding = "SAME", strides = [1, 1, 2, 1]} : (tensor<1x3x4x3xf32>, tensor<2x2x3x2xf32>) -> tensor<1x3x2x2xf32>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<1x3x2x2xf32>, tensor<2xf32>) -> tensor<1x3x2x2xf32>
  %2 = "tf.Relu6"(%1) : (tensor<1x3x2x2xf32>) -> tensor<1x3x2x2xf32>
  %y:4 = "tf.CustomAggregator"(%2) {id = "y", min = 0.0 : f32, max = 6.0 : f32} : (tensor<1x3x2x2xf32>) -> (tensor<1x3x2x2xf32>, tensor<f32>, tensor<f32>, tensor<0xi64>)
  return %y#0 : tensor<1x3x2x2xf32>
}
