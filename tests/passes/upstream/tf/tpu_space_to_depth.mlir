// RUN: litesmith opt %s -tf-tpu-space-to-depth-pass | FileCheck %s

// NO-NUMERICS @host: only a TPU runs a cluster; test_against_tensorflow.py runs this file with calls in their place
// CHECK-LABEL: @host
// CHECK:       %[[BLOCKS:.*]] = "tf.SpaceToDepth"(%arg0){{.*}} -> tensor<2x4x4x12xf32>
// CHECK:       "tf_device.cluster_func"(%[[BLOCKS]], %arg1) {func = @stem}
// CHECK:       "tf_device.cluster_func"(%arg0, %arg1) {func = @returns_the_image}
func.func @host(%x: tensor<2x8x8x3xf32>, %w: tensor<3x3x3x4xf32>) -> (tensor<2x4x4x4xf32>, tensor<2x4x4x4xf32>) {
  %0 = "tf_device.cluster_func"(%x, %w) {func = @stem} : (tensor<2x8x8x3xf32>, tensor<3x3x3x4xf32>) -> tensor<2x4x4x4xf32>
  %1:2 = "tf_device.cluster_func"(%x, %w) {func = @returns_the_image} : (tensor<2x8x8x3xf32>, tensor<3x3x3x4xf32>) -> (tensor<2x4x4x4xf32>, tensor<2x8x8x3xf32>)
  return %0, %1#0 : tensor<2x4x4x4xf32>, tensor<2x4x4x4xf32>
}

// CHECK-LABEL: func.func private @stem(%arg0: tensor<2x4x4x12xf32>
// CHECK:       "tf.Conv2D"{{.*}} : (tensor<2x5x5x12xf32>, tensor<2x2x12x4xf32>)
func.func private @stem(%x: tensor<2x8x8x3xf32>, %w: tensor<3x3x3x4xf32>) -> tensor<2x4x4x4xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<2x8x8x3xf32>, tensor<3x3x3x4xf32>) -> tensor<2x4x4x4xf32>
  return %0 : tensor<2x4x4x4xf32>
}

// CHECK-LABEL: func.func private @returns_the_image(%arg0: tensor<2x8x8x3xf32>
func.func private @returns_the_image(%x: tensor<2x8x8x3xf32>, %w: tensor<3x3x3x4xf32>) -> (tensor<2x4x4x4xf32>, tensor<2x8x8x3xf32>) {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<2x8x8x3xf32>, tensor<3x3x3x4xf32>) -> tensor<2x4x4x4xf32>
  return %0, %x : tensor<2x4x4x4xf32>, tensor<2x8x8x3xf32>
}
