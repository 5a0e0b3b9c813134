// RUN: litesmith opt %s -tfl-optimize

// CHECK-LABEL: @scale_per_unit
// CHECK-DAG:   dense<{{\[\[}}2.000000e+00, 4.000000e+00], [-1.500000e+00, 2.000000e+00]]>
// CHECK-DAG:   dense<5.000000e-01>
// CHECK:       "tfl.fully_connected"{{.*}}"RELU"
// CHECK-NEXT:  return
func.func @scale_per_unit(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, -4.0]]> : tensor<2x2xf32>
  %b = arith.constant dense<[0.25, -1.0]> : tensor<2xf32>
  %s = arith.constant dense<[2.0, -0.5]> : tensor<2xf32>
  %0 = "tfl.fully_connected"(%x, %w, %b) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %1 = "tfl.mul"(%0, %s) {fused_activation_function = "RELU"} : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}

// The constant keeps its side when the transpose moves.
// CHECK-LABEL: @one_minus_transpose
// CHECK:       %[[DIFFERENCE:.*]] = "tfl.sub"(%cst{{.*}}, %arg0)
// CHECK:       "tfl.transpose"(%[[DIFFERENCE]],
func.func @one_minus_transpose(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %perm = arith.constant dense<[1, 0]> : tensor<2xi32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %0 = "tfl.transpose"(%x, %perm) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  %1 = "tfl.sub"(%one, %0) {fused_activation_function = "NONE"} : (tensor<f32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// The kernel normalises each row, which is not this.
// CHECK-LABEL: @l2_over_all_axes
// CHECK-NOT:   l2_normalization
// CHECK:       return
func.func @l2_over_all_axes(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %axes = arith.constant dense<[0, 1]> : tensor<2xi32>
  %epsilon = arith.constant dense<1.0e-12> : tensor<f32>
  %0 = "tfl.square"(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = "tfl.sum"(%0, %axes) {keep_dims = true} : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<1x1xf32>
  %2 = "tfl.maximum"(%1, %epsilon) : (tensor<1x1xf32>, tensor<f32>) -> tensor<1x1xf32>
  %3 = "tfl.rsqrt"(%2) : (tensor<1x1xf32>) -> tensor<1x1xf32>
  %4 = "tfl.mul"(%x, %3) {fused_activation_function = "NONE"} : (tensor<2x2xf32>, tensor<1x1xf32>) -> tensor<2x2xf32>
  return %4 : tensor<2x2xf32>
}

// CHECK-LABEL: @cumsum_of_unit_axes
// CHECK:       %[[SUM:.*]] = "tfl.cumsum"
// CHECK-NEXT:  return %arg0, %[[SUM]]
func.func @cumsum_of_unit_axes(%x: tensor<1x2x1x3xf32>) -> (tensor<1x2x1x3xf32>, tensor<1x2x1x3xf32>) {
  %unit = arith.constant dense<-2> : tensor<i32>
  %long = arith.constant dense<-3> : tensor<i32>
  %0 = "tfl.cumsum"(%x, %unit) {exclusive = false, reverse = true} : (tensor<1x2x1x3xf32>, tensor<i32>) -> tensor<1x2x1x3xf32>
  %1 = "tfl.cumsum"(%x, %long) {exclusive = false, reverse = true} : (tensor<1x2x1x3xf32>, tensor<i32>) -> tensor<1x2x1x3xf32>
  return %0, %1 : tensor<1x2x1x3xf32>, tensor<1x2x1x3xf32>
}
