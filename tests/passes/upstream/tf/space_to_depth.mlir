// RUN: litesmith opt %s -tf-space-to-depth | FileCheck %s

// CHECK-LABEL: @padded_by_three
// CHECK:       "tf.SpaceToDepth"(%arg0){{.*}} -> tensor<2x112x112x12xf32>
// CHECK:       dense<{{\[\[}}0, 0], [2, 1], [2, 1], [0, 0]]>
// CHECK:       "tf.Conv2D"{{.*}}strides = [1, 1, 1, 1]} : (tensor<2x115x115x12xf32>, tensor<4x4x12x64xf32>) -> tensor<2x112x112x64xf32>
func.func @padded_by_three(%x: tensor<2x224x224x3xf32>, %w: tensor<7x7x3x64xf32>) -> tensor<2x112x112x64xf32> {
  %pads = "tf.Const"() {value = dense<[[0, 0], [3, 3], [3, 3], [0, 0]]> : tensor<4x2xi32>} : () -> tensor<4x2xi32>
  %0 = "tf.Pad"(%x, %pads) : (tensor<2x224x224x3xf32>, tensor<4x2xi32>) -> tensor<2x230x230x3xf32>
  %1 = "tf.Conv2D"(%0, %w) {padding = "VALID", strides = [1, 2, 2, 1]} : (tensor<2x230x230x3xf32>, tensor<7x7x3x64xf32>) -> tensor<2x112x112x64xf32>
  return %1 : tensor<2x112x112x64xf32>
}

// CHECK-LABEL: @not_padded
// CHECK:       "tf.Conv2D"{{.*}} : (tensor<1x115x115x12xf32>, tensor<4x4x12x8xf32>) -> tensor<1x112x112x8xf32>
func.func @not_padded(%x: tensor<1x230x230x3xf32>, %w: tensor<7x7x3x8xf32>) -> tensor<1x112x112x8xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "VALID", strides = [1, 2, 2, 1]} : (tensor<1x230x230x3xf32>, tensor<7x7x3x8xf32>) -> tensor<1x112x112x8xf32>
  return %0 : tensor<1x112x112x8xf32>
}

// CHECK-LABEL: @lopsided_with_a_gradient
// CHECK:       "tf.SpaceToDepth"(%arg0){{.*}} -> tensor<1x3x4x18xi32>
// CHECK:       "tf.Conv2DBackpropFilter"{{.*}} -> tensor<2x2x18x4xf32>
// CHECK:       "tf.Slice"{{.*}} -> tensor<4x2x2x4xf32>
func.func @lopsided_with_a_gradient(%x: tensor<1x9x12x2xi32>, %w: tensor<4x2x2x4xf32>) -> (tensor<1x3x5x4xf32>, tensor<4x2x2x4xf32>) {
  %pads = "tf.Const"() {value = dense<[[0, 0], [2, 0], [1, 2], [0, 0]]> : tensor<4x2xi32>} : () -> tensor<4x2xi32>
  %sizes = "tf.Const"() {value = dense<[4, 2, 2, 4]> : tensor<4xi32>} : () -> tensor<4xi32>
  %0 = "tf.Pad"(%x, %pads) : (tensor<1x9x12x2xi32>, tensor<4x2xi32>) -> tensor<1x11x15x2xi32>
  %1 = "tf.Cast"(%0) : (tensor<1x11x15x2xi32>) -> tensor<1x11x15x2xf32>
  %2 = "tf.Conv2D"(%1, %w) {padding = "VALID", strides = [1, 3, 3, 1]} : (tensor<1x11x15x2xf32>, tensor<4x2x2x4xf32>) -> tensor<1x3x5x4xf32>
  %3 = "tf.Conv2DBackpropFilter"(%1, %sizes, %2) {padding = "VALID", strides = [1, 3, 3, 1]} : (tensor<1x11x15x2xf32>, tensor<4xi32>, tensor<1x3x5x4xf32>) -> tensor<4x2x2x4xf32>
  return %2, %3 : tensor<1x3x5x4xf32>, tensor<4x2x2x4xf32>
}

// CHECK-LABEL: @same_padding
// CHECK:       "tf.Conv2D"{{.*}} : (tensor<?x6x6x4xf32>, tensor<3x3x4x2xf32>)
func.func @same_padding(%x: tensor<?x8x8x1xf32>, %w: tensor<5x5x1x2xf32>) -> tensor<?x4x4x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<?x8x8x1xf32>, tensor<5x5x1x2xf32>) -> tensor<?x4x4x2xf32>
  return %0 : tensor<?x4x4x2xf32>
}

// CHECK-LABEL: @odd_size
// CHECK-NOT:   SpaceToDepth
func.func @odd_size(%x: tensor<1x9x8x1xf32>, %w: tensor<3x3x1x2xf32>) -> tensor<1x5x4x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x9x8x1xf32>, tensor<3x3x1x2xf32>) -> tensor<1x5x4x2xf32>
  return %0 : tensor<1x5x4x2xf32>
}

// CHECK-LABEL: @dilated
// CHECK-NOT:   SpaceToDepth
func.func @dilated(%x: tensor<1x8x8x1xf32>, %w: tensor<3x3x1x2xf32>) -> tensor<1x4x4x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) {dilations = [1, 2, 2, 1], padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x8x8x1xf32>, tensor<3x3x1x2xf32>) -> tensor<1x4x4x2xf32>
  return %0 : tensor<1x4x4x2xf32>
}

// CHECK-LABEL: @grouped
// CHECK-NOT:   SpaceToDepth
// CHECK:       return
func.func @grouped(%x: tensor<1x8x8x2xf32>, %w: tensor<3x3x1x2xf32>) -> tensor<1x4x4x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x8x8x2xf32>, tensor<3x3x1x2xf32>) -> tensor<1x4x4x2xf32>
  return %0 : tensor<1x4x4x2xf32>
}
