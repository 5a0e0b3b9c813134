// RUN: litesmith opt %s -stablehlo-nchw-convolution-to-nhwc -stablehlo-fold-constant-transpose

// CHECK-LABEL: @channels_first
// CHECK: "stablehlo.transpose"(%arg0) {permutation = array<i64: 0, 2, 3, 1>}
// CHECK-NOT: transpose
// CHECK: "stablehlo.convolution"{{.*}}(tensor<1x4x5x2xf32>, tensor<1x2x2x1xf32>) -> tensor<1x4x4x1xf32>
// CHECK: "stablehlo.transpose"{{.*}}{permutation = array<i64: 0, 3, 1, 2>}
func.func @channels_first(%x: tensor<1x2x4x5xf32>) -> tensor<1x1x4x4xf32> {
  %w = stablehlo.constant dense<[[[[1.0, 2.0]], [[3.0, -4.0]]]]> : tensor<1x2x1x2xf32>
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x2x4x5xf32>, tensor<1x2x1x2xf32>) -> tensor<1x1x4x4xf32>
  return %0 : tensor<1x1x4x4xf32>
}

// CHECK-LABEL: @channels_last
// CHECK-NOT: transpose
func.func @channels_last(%x: tensor<1x4x5x2xf32>, %w: tensor<1x2x2x1xf32>) -> tensor<1x4x4x1xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x5x2xf32>, tensor<1x2x2x1xf32>) -> tensor<1x4x4x1xf32>
  return %0 : tensor<1x4x4x1xf32>
}
