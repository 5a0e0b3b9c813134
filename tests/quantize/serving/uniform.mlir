// RUN: litesmith opt %s -quant-convert-tf-quant-ops-to-mhlo
// TOLERANCE: 0.03 TensorFlow's hybrid kernel rounds the input, and the lowered form does not

// CHECK-LABEL: @valid
// CHECK: "stablehlo.constant"{{.*}}tensor<2x3x3x2x!quant.uniform<i8:f32, 1.{{0+}}e+00:3>>
// CHECK: "stablehlo.convolution"{{.*}}padding = dense<0>{{.*}} -> tensor<1x4x1x2xf32>
func.func @valid(%x: tensor<1x6x6x3xf32>) -> tensor<1x4x1x2xf32> {
  %w = "tf.Const"() {value = dense<7> : tensor<2x3x3x2x!tf_type.qint8>} : () -> tensor<2x3x3x2x!tf_type.qint8>
  %s = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %z = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.UniformQuantizedConvolutionHybrid"(%x, %w, %s, %z) {
    window_strides = [1, 2], rhs_dilation = [2, 2], padding = "VALID",
    dimension_numbers = "\10\03\1A\02\01\02 \02(\032\02\00\01@\03J\02\01\02",
    rhs_quantization_axis = -1, rhs_quantization_min_val = -128, rhs_quantization_max_val = 127
  } : (tensor<1x6x6x3xf32>, tensor<2x3x3x2x!tf_type.qint8>, tensor<f32>, tensor<i32>) -> tensor<1x4x1x2xf32>
  return %0 : tensor<1x4x1x2xf32>
}

// CHECK-LABEL: @same
// CHECK: "stablehlo.constant"{{.*}}tensor<2x3x3x2x!quant.uniform<i8:f32, 1.{{0+}}e+00:3>>
// CHECK: "stablehlo.convolution"{{.*}}padding = dense<{{..}}1, 1], [1, 2]]>{{.*}} -> tensor<1x2x1x2xf32>
func.func @same(%x: tensor<1x2x2x3xf32>) -> tensor<1x2x1x2xf32> {
  %w = "tf.Const"() {value = dense<7> : tensor<2x3x3x2x!tf_type.qint8>} : () -> tensor<2x3x3x2x!tf_type.qint8>
  %s = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %z = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.UniformQuantizedConvolutionHybrid"(%x, %w, %s, %z) {
    window_strides = [1, 2], rhs_dilation = [2, 2], padding = "SAME",
    dimension_numbers = "\10\03\1A\02\01\02 \02(\032\02\00\01@\03J\02\01\02",
    rhs_quantization_axis = -1, rhs_quantization_min_val = -128, rhs_quantization_max_val = 127
  } : (tensor<1x2x2x3xf32>, tensor<2x3x3x2x!tf_type.qint8>, tensor<f32>, tensor<i32>) -> tensor<1x2x1x2xf32>
  return %0 : tensor<1x2x1x2xf32>
}

// CHECK-LABEL: @scale_that_is_not_constant
// CHECK: "tf.UniformDequantize"
func.func @scale_that_is_not_constant(%x: tensor<2x!tf_type.qint8>, %s: tensor<f32>) -> tensor<2xf32> {
  %z = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.UniformDequantize"(%x, %s, %z) {quantization_min_val = -128, quantization_max_val = 127} : (tensor<2x!tf_type.qint8>, tensor<f32>, tensor<i32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
