// RUN: litesmith opt %s -tf-layout-optimization=force-data-format=NHWC | FileCheck %s
// RUN: litesmith opt %s -tf-layout-optimization="force-data-format=NHWC skip-fold-transpose-in-ops=true" | FileCheck %s --check-prefix=NOFOLD

// CHECK-LABEL: @stem
// CHECK-NOT:   tf.Transpose
// CHECK:       dense<{{\[\[}}0, 0], [3, 3], [3, 3], [0, 0]]>
// CHECK:       %[[PAD:.*]] = "tf.Pad"(%arg0,
// CHECK-NEXT:  "tf.Conv2D"(%[[PAD]], %arg1) {data_format = "NHWC"{{.*}}strides = [1, 2, 2, 1]{{.*}} -> tensor<?x112x112x64xf32>
// CHECK-NEXT:  "tf.FusedBatchNormV3"{{.*}}data_format = "NHWC"
// CHECK-NEXT:  "tf.Relu"
// CHECK-NEXT:  "tf.MaxPool"{{.*}}ksize = [1, 3, 3, 1]
// CHECK-NEXT:  dense<[1, 2]>
// CHECK-NEXT:  %[[MEAN:.*]] = "tf.Mean"
// CHECK-NEXT:  return %[[MEAN]]
// NOFOLD-LABEL: @stem
// NOFOLD:       tf.Transpose
// NOFOLD-NEXT:  "tf.Pad"{{.*}} -> tensor<?x3x230x230xf32>
func.func @stem(%x: tensor<?x224x224x3xf32>, %w: tensor<7x7x3x64xf32>, %v: tensor<64xf32>) -> tensor<?x64xf32> {
  %p = "tf.Const"() {value = dense<[0, 3, 1, 2]> : tensor<4xi32>} : () -> tensor<4xi32>
  %pads = "tf.Const"() {value = dense<[[0, 0], [0, 0], [3, 3], [3, 3]]> : tensor<4x2xi32>} : () -> tensor<4x2xi32>
  %axes = "tf.Const"() {value = dense<[2, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %var = "tf.Const"() {value = dense<2.0> : tensor<64xf32>} : () -> tensor<64xf32>
  %0 = "tf.Transpose"(%x, %p) : (tensor<?x224x224x3xf32>, tensor<4xi32>) -> tensor<?x3x224x224xf32>
  %1 = "tf.Pad"(%0, %pads) : (tensor<?x3x224x224xf32>, tensor<4x2xi32>) -> tensor<?x3x230x230xf32>
  %2 = "tf.Conv2D"(%1, %w) {data_format = "NCHW", padding = "VALID", strides = [1, 1, 2, 2]} : (tensor<?x3x230x230xf32>, tensor<7x7x3x64xf32>) -> tensor<?x64x112x112xf32>
  %3:6 = "tf.FusedBatchNormV3"(%2, %v, %v, %v, %var) {data_format = "NCHW", is_training = false} : (tensor<?x64x112x112xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>) -> (tensor<?x64x112x112xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<*xf32>)
  %4 = "tf.Relu"(%3#0) : (tensor<?x64x112x112xf32>) -> tensor<?x64x112x112xf32>
  %5 = "tf.MaxPool"(%4) {data_format = "NCHW", ksize = [1, 1, 3, 3], padding = "SAME", strides = [1, 1, 2, 2]} : (tensor<?x64x112x112xf32>) -> tensor<?x64x56x56xf32>
  %6 = "tf.Mean"(%5, %axes) : (tensor<?x64x56x56xf32>, tensor<2xi32>) -> tensor<?x64xf32>
  return %6 : tensor<?x64xf32>
}

// CHECK-LABEL: @residual
// CHECK:       tf.Transpose
// CHECK-NOT:   tf.Transpose
// CHECK:       "tf.AddV2"{{.*}} -> tensor<1x5x6x4xf32>
// CHECK:       tf.Transpose
// CHECK-NEXT:  return
func.func @residual(%x: tensor<1x4x5x6xf32>, %w: tensor<3x3x4x4xf32>, %b: tensor<4xf32>) -> tensor<1x4x5x6xf32> {
  %0 = "tf.Conv2D"(%x, %w) {data_format = "NCHW", padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x5x6xf32>, tensor<3x3x4x4xf32>) -> tensor<1x4x5x6xf32>
  %1 = "tf.Relu"(%0) : (tensor<1x4x5x6xf32>) -> tensor<1x4x5x6xf32>
  %2 = "tf.Conv2D"(%1, %w) {data_format = "NCHW", padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x5x6xf32>, tensor<3x3x4x4xf32>) -> tensor<1x4x5x6xf32>
  %3 = "tf.BiasAdd"(%2, %b) {data_format = "NCHW"} : (tensor<1x4x5x6xf32>, tensor<4xf32>) -> tensor<1x4x5x6xf32>
  %4 = "tf.AddV2"(%3, %1) : (tensor<1x4x5x6xf32>, tensor<1x4x5x6xf32>) -> tensor<1x4x5x6xf32>
  return %4 : tensor<1x4x5x6xf32>
}

// Folding the transpose into the pool would undo the forced format.
// CHECK-LABEL: @stays_forced
// CHECK:       "tf.MaxPool"{{.*}}data_format = "NHWC"
func.func @stays_forced(%x: tensor<1x2x4x4xf32>) -> tensor<1x2x2x2xf32> {
  %0 = "tf.MaxPool"(%x) {data_format = "NCHW", ksize = [1, 1, 2, 2], padding = "VALID", strides = [1, 1, 2, 2]} : (tensor<1x2x4x4xf32>) -> tensor<1x2x2x2xf32>
  return %0 : tensor<1x2x2x2xf32>
}
