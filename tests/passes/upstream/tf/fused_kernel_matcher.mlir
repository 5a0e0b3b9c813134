// RUN: litesmith opt %s -tf-fused-kernel-matcher | FileCheck %s
// RUN: litesmith opt %s -tf-fused-kernel-matcher -tf-unfuse-kernels | FileCheck %s --check-prefix=BACK
// BACK-NOT: _Fused

// CHECK-LABEL: @convolution
// CHECK-NEXT:  %[[Y:.*]] = "tf._FusedConv2D"(%arg0, %arg1, %arg2) {TArgs = [f32], epsilon = 0.000000e+00 : f32, fused_ops = ["BiasAdd", "Relu6"], num_args = 1 : i64, operandSegmentSizes = array<i32: 1, 1, 1, 0>
// CHECK-NEXT:  return %[[Y]]
func.func @convolution(%x: tensor<1x5x5x3xf32>, %w: tensor<3x3x3x4xf32>, %b: tensor<4xf32>) -> tensor<1x3x3x4xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x5x5x3xf32>, tensor<3x3x3x4xf32>) -> tensor<1x3x3x4xf32>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<1x3x3x4xf32>, tensor<4xf32>) -> tensor<1x3x3x4xf32>
  %2 = "tf.Relu6"(%1) : (tensor<1x3x3x4xf32>) -> tensor<1x3x3x4xf32>
  return %2 : tensor<1x3x3x4xf32>
}

// CHECK-LABEL: @product
// CHECK-NEXT:  "tf._FusedMatMul"{{.*}}fused_ops = ["BiasAdd", "Elu"], transpose_b = true
// CHECK-NEXT:  return
func.func @product(%x: tensor<2x3xf32>, %w: tensor<4x3xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "tf.MatMul"(%x, %w) {transpose_b = true} : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %2 = "tf.Elu"(%1) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %2 : tensor<2x4xf32>
}

// CHECK-LABEL: @biased_result_is_needed_too
// CHECK-NEXT:  "tf._FusedMatMul"{{.*}}fused_ops = ["BiasAdd"]}
// CHECK-NEXT:  tf.Relu
func.func @biased_result_is_needed_too(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>, %b: tensor<4xf32>) -> (tensor<2x4xf32>, tensor<2x4xf32>) {
  %0 = "tf.MatMul"(%x, %w) : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %2 = "tf.Relu"(%1) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %1, %2 : tensor<2x4xf32>, tensor<2x4xf32>
}

// CHECK-LABEL: @product_is_needed_too
// CHECK-NOT:   _Fused
func.func @product_is_needed_too(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>, %b: tensor<4xf32>) -> (tensor<2x4xf32>, tensor<2x4xf32>) {
  %0 = "tf.MatMul"(%x, %w) : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0, %1 : tensor<2x4xf32>, tensor<2x4xf32>
}

// CHECK-LABEL: @formats_differ
// CHECK-NOT:   _Fused
func.func @formats_differ(%x: tensor<1x4x4x4xf32>, %w: tensor<1x1x4x4xf32>, %b: tensor<4xf32>) -> tensor<1x4x4x4xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x4x4xf32>, tensor<1x1x4x4xf32>) -> tensor<1x4x4x4xf32>
  %1 = "tf.BiasAdd"(%0, %b) {data_format = "NCHW"} : (tensor<1x4x4x4xf32>, tensor<4xf32>) -> tensor<1x4x4x4xf32>
  return %1 : tensor<1x4x4x4xf32>
}

// CHECK-LABEL: @half_precision
// CHECK-NOT:   _Fused
func.func @half_precision(%x: tensor<2x3xf16>, %w: tensor<3x4xf16>, %b: tensor<4xf16>) -> tensor<2x4xf16> {
  %0 = "tf.MatMul"(%x, %w) : (tensor<2x3xf16>, tensor<3x4xf16>) -> tensor<2x4xf16>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<2x4xf16>, tensor<4xf16>) -> tensor<2x4xf16>
  return %1 : tensor<2x4xf16>
}

// CHECK-LABEL: @product_on_a_gpu
// CHECK-NOT:   _Fused
// CHECK:       return
func.func @product_on_a_gpu(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "tf.MatMul"(%x, %w) {device = "/job:a/replica:0/task:0/device:GPU:0"} : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %1 = "tf.BiasAdd"(%0, %b) {device = "/job:a/replica:0/task:0/device:GPU:0"} : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}
