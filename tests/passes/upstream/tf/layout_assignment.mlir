// RUN: litesmith opt %s --split-input-file -tf-layout-assignment=force-data-format=NCHW | FileCheck %s

// CHECK-LABEL: @convolution
// CHECK:       dense<[0, 3, 1, 2]> : tensor<4xi64>
// CHECK:       "tf.Conv2D"{{.*}}data_format = "NCHW", dilations = [1, 1, 2, 3], explicit_paddings = [0, 0, 0, 0, 1, 2, 3, 4]{{.*}}strides = [1, 1, 2, 1]
// CHECK:       dense<[0, 2, 3, 1]> : tensor<4xi64>
func.func @convolution(%x: tensor<1x9x8x3xf32>, %w: tensor<2x2x3x4xf32>) -> tensor<1x5x12x4xf32> {
  %0 = "tf.Conv2D"(%x, %w) {dilations = [1, 2, 3, 1], explicit_paddings = [0, 0, 1, 2, 3, 4, 0, 0], padding = "EXPLICIT", strides = [1, 2, 1, 1]} : (tensor<1x9x8x3xf32>, tensor<2x2x3x4xf32>) -> tensor<1x5x12x4xf32>
  return %0 : tensor<1x5x12x4xf32>
}

// CHECK-LABEL: @bias_and_pool
// CHECK:       "tf.BiasAdd"{{.*}}"NCHW"
// CHECK:       "tf.MaxPool"{{.*}}"NCHW"{{.*}}ksize = [1, 1, 2, 3]
func.func @bias_and_pool(%x: tensor<1x4x6x3xf32>, %b: tensor<3xf32>) -> tensor<1x3x4x3xf32> {
  %0 = "tf.BiasAdd"(%x, %b) : (tensor<1x4x6x3xf32>, tensor<3xf32>) -> tensor<1x4x6x3xf32>
  %1 = "tf.MaxPool"(%0) {ksize = [1, 2, 3, 1], padding = "VALID", strides = [1, 1, 1, 1]} : (tensor<1x4x6x3xf32>) -> tensor<1x3x4x3xf32>
  return %1 : tensor<1x3x4x3xf32>
}

// The sizes of the input follow the format.
// CHECK-LABEL: @input_gradient
// CHECK:       %[[SIZES:.*]] = "tf.DataFormatVecPermute"
// CHECK:       "tf.Conv2DBackpropInput"(%[[SIZES]], %arg0, {{.*}}"NCHW"
func.func @input_gradient(%w: tensor<3x3x2x4xf32>, %x: tensor<1x6x8x2xf32>, %dy: tensor<1x3x4x4xf32>) -> tensor<1x6x8x2xf32> {
  %sizes = "tf.Shape"(%x) : (tensor<1x6x8x2xf32>) -> tensor<4xi32>
  %0 = "tf.Conv2DBackpropInput"(%sizes, %w, %dy) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<4xi32>, tensor<3x3x2x4xf32>, tensor<1x3x4x4xf32>) -> tensor<1x6x8x2xf32>
  return %0 : tensor<1x6x8x2xf32>
}

// Those of a filter do not.
// CHECK-LABEL: @filter_gradient
// CHECK-NOT:   DataFormatVecPermute
// CHECK:       %[[DW:.*]] = "tf.Conv2DBackpropFilter"{{.*}}"NCHW"
// CHECK-NEXT:  return %[[DW]]
func.func @filter_gradient(%x: tensor<1x6x8x2xf32>, %dy: tensor<1x3x4x4xf32>) -> tensor<3x3x2x4xf32> {
  %sizes = "tf.Const"() {value = dense<[3, 3, 2, 4]> : tensor<4xi32>} : () -> tensor<4xi32>
  %0 = "tf.Conv2DBackpropFilter"(%x, %sizes, %dy) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x6x8x2xf32>, tensor<4xi32>, tensor<1x3x4x4xf32>) -> tensor<3x3x2x4xf32>
  return %0 : tensor<3x3x2x4xf32>
}

// -----

// It is no image; upstream cannot run this one, because it takes it for one.
// CHECK-LABEL: @bias_of_a_matrix
// CHECK-NOT:   NCHW
func.func @bias_of_a_matrix(%x: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = "tf.BiasAdd"(%x, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
