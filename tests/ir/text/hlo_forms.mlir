// RUN: litesmith opt %s --split-input-file

// CHECK-LABEL: @convolution
// CHECK-NEXT: dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, 0, f]>
// CHECK-SAME: padding = dense<{{\[\[}}1, 0]]> : tensor<1x2xi64>, rhs_dilation = array<i64: 2>
// CHECK-SAME: window_reversal = array<i1: true>, window_strides = array<i64: 1>
func.func @convolution(%x: tensor<1x2x8xf32>, %w: tensor<3x2x2xf32>) -> tensor<1x7x3xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, 0, f],
      window = {stride = [1], pad = [[1, 0]], rhs_dilate = [2], reverse = [true]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x2x8xf32>, tensor<3x2x2xf32>) -> tensor<1x7x3xf32>
  return %0 : tensor<1x7x3xf32>
}

// -----

// CHECK-LABEL: @keywords
// CHECK-NEXT: {limit_indices = array<i64: 2, 4>, start_indices = array<i64: 0, 1>, strides = array<i64: 1, 2>}
// CHECK-NEXT: #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>
// CHECK-SAME: precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision HIGHEST>]
// CHECK-NEXT: "stablehlo.iota"() {iota_dimension = 1 : i64}
// CHECK-NEXT: compare_type = #stablehlo<comparison_type FLOAT>, comparison_direction = #stablehlo<comparison_direction GT>
// CHECK-NEXT: "stablehlo.select"(%3, %1, %2)
// CHECK-NEXT: "stablehlo.tanh"(%4)
// CHECK-NEXT: "stablehlo.transpose"(%5) {permutation = array<i64: 1, 0>}
func.func @keywords(%x: tensor<2x4xf32>) -> tensor<4x2xf32> {
  %0 = stablehlo.slice %x [0:2, 1:4:2] : (tensor<2x4xf32>) -> tensor<2x2xf32>
  %1 = stablehlo.dot_general %0, %x, contracting_dims = [0] x [0], precision = [DEFAULT, HIGHEST]
      : (tensor<2x2xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  %2 = stablehlo.iota dim = 1 : tensor<2x4xf32>
  %3 = stablehlo.compare GT, %1, %2, FLOAT : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xi1>
  %4 = stablehlo.select %3, %1, %2 : tensor<2x4xi1>, tensor<2x4xf32>
  %5 = stablehlo.tanh %4 : tensor<2x4xf32>
  %6 = stablehlo.transpose %5, dims = [1, 0] : (tensor<2x4xf32>) -> tensor<4x2xf32>
  return %6 : tensor<4x2xf32>
}

// -----

// The reducer names its arguments pair by pair, but takes all the accumulators first.
// CHECK-LABEL: @reductions
// CHECK:      ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
// CHECK-NEXT: "stablehlo.add"(%arg2, %arg3)
// CHECK:      ^bb0(%arg4: tensor<f32>, %arg5: tensor<i32>, %arg6: tensor<f32>, %arg7: tensor<i32>):
// CHECK-NEXT: "stablehlo.return"(%arg4, %arg7)
func.func @reductions(%x: tensor<4xf32>, %i: tensor<4xi32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %none = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %1:2 = stablehlo.reduce(%x init: %0), (%i init: %none) across dimensions = [0]
      : (tensor<4xf32>, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<i32>, %d: tensor<i32>) {
      stablehlo.return %a, %d : tensor<f32>, tensor<i32>
    }
  return %1#1 : tensor<i32>
}

// -----

// CHECK-LABEL: @client_ops
// CHECK-NEXT: "chlo.erf"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT: "chlo.top_k"(%0) {k = 2 : i64} : (tensor<4xf32>) -> (tensor<2xf32>, tensor<2xi32>)
// CHECK-NEXT: "mhlo.reverse"(%1#1) {dimensions = dense<0> : tensor<1xi64>}
func.func @client_ops(%x: tensor<4xf32>) -> tensor<2xi32> {
  %0 = chlo.erf %x : tensor<4xf32> -> tensor<4xf32>
  %values, %indices = chlo.top_k(%0, k = 2) : tensor<4xf32> -> (tensor<2xf32>, tensor<2xi32>)
  %1 = "mhlo.reverse"(%indices) <{dimensions = dense<0> : tensor<1xi64>}> : (tensor<2xi32>) -> tensor<2xi32>
  return %1 : tensor<2xi32>
}

// -----

// CHECK-LABEL: @loop
// CHECK-NEXT: "stablehlo.while"(%arg0) ({
// CHECK-NEXT: ^bb0(%arg1: tensor<i1>):
// CHECK:      ^bb0(%arg2: tensor<i1>):
// CHECK-NEXT: "stablehlo.custom_call"(%arg2) {call_target_name = "flip"}
func.func @loop(%x: tensor<i1>) -> tensor<i1> {
  %0 = stablehlo.while(%it = %x) : tensor<i1>
  cond {
    stablehlo.return %it : tensor<i1>
  } do {
    %1 = stablehlo.custom_call @flip(%it) : (tensor<i1>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  }
  return %0 : tensor<i1>
}
