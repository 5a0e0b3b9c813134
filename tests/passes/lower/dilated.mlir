// RUN: litesmith opt %s -tfl-identify-dilated-conv

// Paddings that the crops take back are no padding at all.
// CHECK-LABEL: @padding_equals_crops
// CHECK-NEXT:  "tf.Conv2D"(%arg0, %arg1) {dilations = [1, 2, 2, 1], padding = "VALID"{{.*}} -> tensor<1x120x120x8xf32>
// CHECK-NEXT:  return
func.func @padding_equals_crops(%x: tensor<1x128x128x3xf32>, %w: tensor<5x5x3x8xf32>) -> tensor<1x120x120x8xf32> {
  %block = arith.constant dense<2> : tensor<2xi32>
  %margins = arith.constant dense<4> : tensor<2x2xi32>
  %0 = "tf.SpaceToBatchND"(%x, %block, %margins) : (tensor<1x128x128x3xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<4x68x68x3xf32>
  %1 = "tf.Conv2D"(%0, %w) {padding = "VALID", strides = [1, 1, 1, 1]} : (tensor<4x68x68x3xf32>, tensor<5x5x3x8xf32>) -> tensor<4x64x64x8xf32>
  %2 = "tf.BatchToSpaceND"(%1, %block, %margins) : (tensor<4x64x64x8xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<1x120x120x8xf32>
  return %2 : tensor<1x120x120x8xf32>
}

// A Pad between the shuffles puts zeros in front of the output. SAME padding would shift the signal.
// CHECK-LABEL: @inner_pad
// CHECK:       "tf.Conv2D"{{.*}}dilations = [1, 2, 1, 1], padding = "VALID"{{.*}} -> tensor<2x1916x1x128xf32>
// CHECK:       dense<{{\[\[}}0, 0], [4, 0], [0, 0]]>
// CHECK:       "tf.Pad"
// CHECK-NOT:   BatchToSpaceND
func.func @inner_pad(%x: tensor<2x1920x64xf32>, %w: tensor<3x1x64x128xf32>) -> tensor<2x1920x128xf32> {
  %block = arith.constant dense<2> : tensor<1xi32>
  %none = arith.constant dense<0> : tensor<1x2xi32>
  %axis = arith.constant dense<2> : tensor<i32>
  %front = arith.constant dense<[[0, 0], [2, 0], [0, 0]]> : tensor<3x2xi32>
  %0 = "tf.SpaceToBatchND"(%x, %block, %none) : (tensor<2x1920x64xf32>, tensor<1xi32>, tensor<1x2xi32>) -> tensor<4x960x64xf32>
  %1 = "tf.ExpandDims"(%0, %axis) : (tensor<4x960x64xf32>, tensor<i32>) -> tensor<4x960x1x64xf32>
  %2 = "tf.Conv2D"(%1, %w) {padding = "VALID", strides = [1, 1, 1, 1]} : (tensor<4x960x1x64xf32>, tensor<3x1x64x128xf32>) -> tensor<4x958x1x128xf32>
  %3 = "tf.Squeeze"(%2) {squeeze_dims = [2]} : (tensor<4x958x1x128xf32>) -> tensor<4x958x128xf32>
  %4 = "tf.Pad"(%3, %front) : (tensor<4x958x128xf32>, tensor<3x2xi32>) -> tensor<4x960x128xf32>
  %5 = "tf.BatchToSpaceND"(%4, %block, %none) : (tensor<4x960x128xf32>, tensor<1xi32>, tensor<1x2xi32>) -> tensor<2x1920x128xf32>
  return %5 : tensor<2x1920x128xf32>
}
