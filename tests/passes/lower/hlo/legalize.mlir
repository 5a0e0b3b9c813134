// RUN: litesmith opt %s -tf-legalize-hlo

// One spatial axis becomes two, and the element type stays.
// CHECK-LABEL: @conv_1d_bf16
// CHECK:       "tf.Conv2D"{{.*}}padding = "VALID"{{.*}}(tensor<16x32x1x256xbf16>, tensor<1x1x256x256xbf16>) -> tensor<16x32x1x256xbf16>
// CHECK-NOT:   mhlo
func.func @conv_1d_bf16(%x: tensor<16x32x256xbf16>, %k: tensor<1x256x256xbf16>) -> tensor<16x32x256xbf16> {
  %0 = mhlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<16x32x256xbf16>, tensor<1x256x256xbf16>) -> tensor<16x32x256xbf16>
  return %0 : tensor<16x32x256xbf16>
}

// CHECK-LABEL: @reversed_window
// CHECK:       "tf.ReverseV2"
// CHECK:       "tf.Conv2D"{{.*}}padding = "SAME"
func.func @reversed_window(%x: tensor<1x5x5x2xf32>, %k: tensor<3x3x2x4xf32>) -> tensor<1x5x5x4xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]], reverse = [true, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x5x2xf32>, tensor<3x3x2x4xf32>) -> tensor<1x5x5x4xf32>
  return %0 : tensor<1x5x5x4xf32>
}

// The mirror of a transposed convolution undoes a reversal.
// CHECK-LABEL: @reversed_and_transposed
// CHECK-NOT:   tf.ReverseV2
// CHECK:       "tf.Conv2DBackpropInput"{{.*}}padding = "SAME"
func.func @reversed_and_transposed(%x: tensor<1x3x3x2xf32>, %k: tensor<4x4x5x2xf32>) -> tensor<1x6x6x5xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, o, i]->[b, 0, 1, f], window = {pad = [[2, 2], [2, 2]], lhs_dilate = [2, 2], reverse = [true, true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x3x2xf32>, tensor<4x4x5x2xf32>) -> tensor<1x6x6x5xf32>
  return %0 : tensor<1x6x6x5xf32>
}

// CHECK-LABEL: @no_spatial_axes
// CHECK:       "tf.Conv2D"
func.func @no_spatial_axes(%x: tensor<3x2xf32>, %k: tensor<2x4xf32>) -> tensor<3x4xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, f]x[i, o]->[b, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<3x2xf32>, tensor<2x4xf32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// CHECK-LABEL: @broadcasts_become_implicit
// CHECK-NOT:   tf.BroadcastTo
// CHECK:       "tf.AddV2"(%arg0, %arg1)
// CHECK:       "tf.Mul"{{.*}}(tensor<2x3xf32>, tensor<2x1xf32>)
func.func @broadcasts_become_implicit(%x: tensor<2x3xf32>, %row: tensor<3xf32>, %column: tensor<2xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
  %1 = stablehlo.add %x, %0 : tensor<2x3xf32>
  %2 = "chlo.broadcast_multiply"(%1, %column) {broadcast_dimensions = array<i64: 0>} : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// CHECK-LABEL: @mean
// CHECK:       "tf.Mean"
// CHECK:       "tf.Sum"
// CHECK:       "tf.Div"
func.func @mean(%x: tensor<2x3xf32>) -> (tensor<2xf32>, tensor<3xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %two_threes = stablehlo.constant dense<3.0> : tensor<2xf32>
  %three_threes = stablehlo.constant dense<3.0> : tensor<3xf32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  %1 = stablehlo.divide %0, %two_threes : tensor<2xf32>
  %2 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<2x3xf32>, tensor<f32>) -> tensor<3xf32>
  %3 = stablehlo.divide %2, %three_threes : tensor<3xf32>
  return %1, %3 : tensor<2xf32>, tensor<3xf32>
}

// CHECK-LABEL: @starts_like_erfc_but_is_not
// CHECK-NOT:   tf.Erfc
// CHECK:       "tf.SelectV2"
func.func @starts_like_erfc_but_is_not(%x: tensor<8xf32>) -> tensor<8xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<8xf32>
  %0 = stablehlo.abs %x : tensor<8xf32>
  %1 = stablehlo.compare LT, %0, %one : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %2 = stablehlo.subtract %one, %x : tensor<8xf32>
  %3 = stablehlo.select %1, %2, %0 : tensor<8xi1>, tensor<8xf32>
  return %3 : tensor<8xf32>
}

// CHECK-LABEL: @composites_and_tuples
// CHECK-NEXT:  "tf.Neg"
// CHECK-NEXT:  return
func.func @composites_and_tuples(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.composite "my.negation" %x {decomposition = @negation} : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "stablehlo.tuple"(%x, %0) : (tensor<2xf32>, tensor<2xf32>) -> tuple<tensor<2xf32>, tensor<2xf32>>
  %2 = stablehlo.get_tuple_element %1[1] : (tuple<tensor<2xf32>, tensor<2xf32>>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}
func.func private @negation(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.negate %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @older_ops
// CHECK:       "tf.GatherV2"
// CHECK:       "tf.Einsum"
// CHECK-NOT:   mhlo
func.func @older_ops(%x: tensor<3x2xf32>, %v: tensor<2xf32>) -> (tensor<2x2x2xf32>, tensor<3x2xf32>, tensor<3xf32>) {
  %rows = mhlo.constant dense<[2, 0]> : tensor<2xi32>
  %variance = mhlo.constant dense<[0.5, 2.0]> : tensor<2xf32>
  %0 = "mhlo.torch_index_select"(%x, %rows) {batch_dims = 0 : i64, dim = 0 : i64} : (tensor<3x2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
  %1 = "mhlo.broadcast"(%0) {broadcast_sizes = dense<2> : tensor<1xi64>} : (tensor<2x2xf32>) -> tensor<2x2x2xf32>
  %2 = "mhlo.batch_norm_inference"(%x, %v, %v, %v, %variance) {epsilon = 0.1 : f32, feature_index = 1 : i64} : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %3 = "mhlo.dot"(%x, %v) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3xf32>
  return %1, %2, %3 : tensor<2x2x2xf32>, tensor<3x2xf32>, tensor<3xf32>
}

// An op that cannot be lowered stays whole, its region too.
// CHECK-LABEL: @sort_by_size
// CHECK:       "stablehlo.sort"
// CHECK:       "stablehlo.abs"
func.func @sort_by_size(%x: tensor<5xf32>) -> tensor<5xf32> {
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = stablehlo.abs %a : tensor<f32>
    %2 = stablehlo.abs %b : tensor<f32>
    %3 = stablehlo.compare LT, %1, %2 : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %3 : tensor<i1>
  }) {dimension = 0 : i64} : (tensor<5xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}
