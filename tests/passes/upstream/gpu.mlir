// RUN: litesmith opt %s -tfl-gpu-compatibility | FileCheck %s
// RUN: litesmith opt %s -tfl-get-arithmetic-count | FileCheck %s --check-prefix=COUNT

// CHECK-LABEL: @five_axes
// CHECK: "tfl.add"{{.*}}-> tensor<2x180xf32>
// COUNT-LABEL: @five_axes
// COUNT: _arithmetic_count = 360
func.func @five_axes(%x: tensor<2x3x4x5x3xf32>, %y: tensor<2x1x1x1x1xf32>) -> tensor<2x3x4x5x3xf32> {
  %0 = "tfl.add"(%x, %y) {fused_activation_function = "NONE"} : (tensor<2x3x4x5x3xf32>, tensor<2x1x1x1x1xf32>) -> tensor<2x3x4x5x3xf32>
  return %0 : tensor<2x3x4x5x3xf32>
}

// CHECK-LABEL: @taken_as_it_is
// CHECK: %[[Y:.*]] = "tfl.fully_connected"(%arg0,
// CHECK-NEXT: return %[[Y]]
// COUNT-LABEL: @taken_as_it_is
// COUNT: _arithmetic_count = 54
func.func @taken_as_it_is(%x: tensor<2x4xf32>) -> tensor<2x3xf32> {
  %w = arith.constant dense<0.5> : tensor<3x4xf32>
  %b = arith.constant dense<0.25> : tensor<3xf32>
  %0 = "tfl.fully_connected"(%x, %w, %b) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<2x4xf32>, tensor<3x4xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// COUNT-LABEL: @dynamic
// COUNT: _arithmetic_count = -1
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = "tfl.abs"(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
