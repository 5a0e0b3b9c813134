// RUN: litesmith opt %s -tf-unfuse-kernels | FileCheck %s

// CHECK-LABEL: @int8_with_side_input
// CHECK:       "tf.Conv2D"{{.*}} -> tensor<1x6x6x4xf32>
// CHECK:       tf.Round
// CHECK-NEXT:  "tf.Cast"{{.*}} -> tensor<1x6x6x4xi8>
func.func @int8_with_side_input(%x: tensor<1x6x6x4xi8>, %w: tensor<3x3x4x4xi8>, %b: tensor<4xf32>, %side: tensor<1x6x6x4xi8>) -> tensor<1x6x6x4xi8> {
  %s = "tf.Const"() {value = dense<0.03125> : tensor<f32>} : () -> tensor<f32>
  %t = "tf.Const"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf._FusedConv2D"(%x, %w, %b, %side, %s, %t) {fused_ops = ["BiasAdd"], num_args = 2 : i64, operandSegmentSizes = array<i32: 1, 1, 2, 2>, padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x6x6x4xi8>, tensor<3x3x4x4xi8>, tensor<4xf32>, tensor<1x6x6x4xi8>, tensor<f32>, tensor<f32>) -> tensor<1x6x6x4xi8>
  return %0 : tensor<1x6x6x4xi8>
}

// CHECK-LABEL: @int8_without
// CHECK:       "tf.Conv2D"{{.*}} -> tensor<1x300x300x40xf32>
// CHECK-NOT:   tf.AddV2
// CHECK:       return
func.func @int8_without(%x: tensor<1x300x300x40xi8>, %w: tensor<3x3x40x40xi8>, %b: tensor<40xf32>) -> tensor<1x300x300x40xi8> {
  %side = "tf.Const"() {value = dense<> : tensor<0xi8>} : () -> tensor<0xi8>
  %s = "tf.Const"() {value = dense<0.0078125> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf._FusedConv2D"(%x, %w, %b, %side, %s, %s) {fused_ops = ["BiasAdd", "Relu"], num_args = 2 : i64, operandSegmentSizes = array<i32: 1, 1, 2, 2>, padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x300x300x40xi8>, tensor<3x3x40x40xi8>, tensor<40xf32>, tensor<0xi8>, tensor<f32>, tensor<f32>) -> tensor<1x300x300x40xi8>
  return %0 : tensor<1x300x300x40xi8>
}

// CHECK-LABEL: @batch_norm_and_default_slope
// CHECK:       "tf.FusedBatchNormV3"{{.*}}epsilon = {{9.9+[0-9]*E-5|1.000000e-04}}
// CHECK-NEXT:  "tf.LeakyRelu"{{.*}}alpha = 2.000000e-01
func.func @batch_norm_and_default_slope(%x: tensor<1x4x4x3xf32>, %w: tensor<2x3x1x1xf32>, %v: tensor<2xf32>) -> tensor<1x4x4x2xf32> {
  %var = "tf.Const"() {value = dense<0.001> : tensor<2xf32>} : () -> tensor<2xf32>
  %0 = "tf._FusedConv2D"(%x, %w, %v, %v, %v, %var) {filter_format = "OIHW", fused_ops = ["FusedBatchNorm", "LeakyRelu"], num_args = 4 : i64, operandSegmentSizes = array<i32: 1, 1, 4, 0>, padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x4x3xf32>, tensor<2x3x1x1xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x4x4x2xf32>
  return %0 : tensor<1x4x4x2xf32>
}

// CHECK-LABEL: @gelu
// CHECK:       tf.Erf
// CHECK:       tf.Tanh
func.func @gelu(%x: tensor<2x3xf32>, %w: tensor<3x3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = "tf._FusedMatMul"(%x, %w, %b) {fused_ops = ["BiasAdd", "GeluExact"]} : (tensor<2x3xf32>, tensor<3x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %1 = "tf._FusedMatMul"(%0, %w, %b) {fused_ops = ["BiasAdd", "GeluApproximate"]} : (tensor<2x3xf32>, tensor<3x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}
