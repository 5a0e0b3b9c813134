// RUN: litesmith opt %s -prepare-hlo
// RUN: litesmith opt %s -prepare-hlo -tfl-legalize-hlo | FileCheck %s --check-prefix=TFL

// CHECK-LABEL: @channels_first_1d
// CHECK:       "mhlo.pad"{{.*}}-> tensor<2x9x1x3xf32>
// CHECK:       "mhlo.convolution"{{.*}}(tensor<2x9x1x3xf32>, tensor<4x2x1x3xf32>) -> tensor<2x4x1x4xf32>
// TFL-LABEL:   @channels_first_1d
// TFL:         "tfl.conv_2d"
// TFL-NOT:     mhlo
func.func @channels_first_1d(%x: tensor<2x3x6xf32>, %k: tensor<2x3x4xf32>) -> tensor<2x4x4xf32> {
  %0 = mhlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[0, i, o]->[b, f, 0], window = {stride = [2], pad = [[2, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x3x6xf32>, tensor<2x3x4xf32>) -> tensor<2x4x4xf32>
  return %0 : tensor<2x4x4xf32>
}

// SAME padding and tfl's layout need nothing.
// CHECK-LABEL: @ready_depthwise
// CHECK-NEXT:  "stablehlo.convolution"(%arg0, %arg1)
// TFL-LABEL:   @ready_depthwise
// TFL:         "tfl.depthwise_conv_2d"(%arg0, %arg1,{{.*}}padding = "SAME"
func.func @ready_depthwise(%x: tensor<1x4x4x2xf32>, %k: tensor<1x3x3x4xf32>) -> tensor<1x4x4x4xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[i, 0, 1, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x4x4x2xf32>, tensor<1x3x3x4xf32>) -> tensor<1x4x4x4xf32>
  return %0 : tensor<1x4x4x4xf32>
}

// CHECK-LABEL: @negative_padding
// CHECK:       "stablehlo.slice"
// CHECK-NEXT:  "stablehlo.pad"
// CHECK-NEXT:  "stablehlo.pad"(%arg0
func.func @negative_padding(%x: tensor<3x3xf32>, %v: tensor<f32>) -> (tensor<4x2xf32>, tensor<4x4xf32>) {
  %0 = stablehlo.pad %x, %v, low = [1, -1], high = [0, 0], interior = [0, 0] : (tensor<3x3xf32>, tensor<f32>) -> tensor<4x2xf32>
  %1 = stablehlo.pad %x, %v, low = [1, -1], high = [0, 0], interior = [0, 1] : (tensor<3x3xf32>, tensor<f32>) -> tensor<4x4xf32>
  return %0, %1 : tensor<4x2xf32>, tensor<4x4xf32>
}

// CHECK-LABEL: @channels_first_pool
// CHECK-NOT:   shape_assertion
// CHECK:       "stablehlo.reduce_window"
// CHECK:       (tensor<1x4x6x3xf32>, tensor<f32>) -> tensor<1x2x3x3xf32>
// TFL-LABEL:   @channels_first_pool
// TFL:         "tfl.max_pool_2d"
func.func @channels_first_pool(%x: tensor<1x3x4x6xf32>) -> tensor<1x3x2x3xf32> {
  %true = stablehlo.constant dense<true> : tensor<i1>
  stablehlo.custom_call @shape_assertion(%true) {has_side_effect = true} : (tensor<i1>) -> ()
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%x, %lowest) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %1 : tensor<f32>
  }) {window_dimensions = array<i64: 1, 1, 2, 2>, window_strides = array<i64: 1, 1, 2, 2>} : (tensor<1x3x4x6xf32>, tensor<f32>) -> tensor<1x3x2x3xf32>
  return %0 : tensor<1x3x2x3xf32>
}
