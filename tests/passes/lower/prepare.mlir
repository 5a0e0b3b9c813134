// RUN: litesmith opt %s -tfl-prepare-tf | FileCheck %s
// RUN: litesmith opt %s -tfl-prepare-tf -tfl-legalize-tf | FileCheck %s --check-prefix=LOWERED

// CHECK-LABEL: @xla_product
// CHECK-NOT: tf.XlaDotV2
// LOWERED-LABEL: @xla_product
// LOWERED: tfl.batch_matmul
func.func @xla_product(%x: tensor<3x2xf32>, %y: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %0 = "tf.XlaDotV2"(%x, %y) {dimension_numbers = "\0A\01\00\12\01\00", precision_config = ""} : (tensor<3x2xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @xla_gather
// CHECK-NOT: tf.XlaGather
// LOWERED-LABEL: @xla_gather
// LOWERED: tfl.gather
func.func @xla_gather(%x: tensor<5x3xf32>, %at: tensor<4x1xi32>) -> tensor<4x3xf32> {
  %sizes = arith.constant dense<[1, 3]> : tensor<2xi32>
  %0 = "tf.XlaGather"(%x, %at, %sizes) {dimension_numbers = "\0A\01\01\12\01\00\1A\01\00 \01", indices_are_sorted = false} : (tensor<5x3xf32>, tensor<4x1xi32>, tensor<2xi32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

// CHECK-LABEL: @xla_gather_of_open_size
// CHECK: tf.XlaGather
func.func @xla_gather_of_open_size(%x: tensor<5x3xf32>, %at: tensor<4x1xi32>, %sizes: tensor<2xi32>) -> tensor<4x?xf32> {
  %0 = "tf.XlaGather"(%x, %at, %sizes) {dimension_numbers = "\0A\01\01\12\01\00\1A\01\00 \01", indices_are_sorted = false} : (tensor<5x3xf32>, tensor<4x1xi32>, tensor<2xi32>) -> tensor<4x?xf32>
  return %0 : tensor<4x?xf32>
}

// CHECK-LABEL: @wrapped
// CHECK-NEXT: "tf.Exp"(%arg0)
// CHECK-NEXT: return
func.func @wrapped(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "tfl.custom_tf"(%x) ({
  ^bb0(%inner: tensor<3xf32>):
    %1 = "tf.Exp"(%inner) : (tensor<3xf32>) -> tensor<3xf32>
    "tfl.yield"(%1) : (tensor<3xf32>) -> ()
  }) : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @wrapped_unknown
// CHECK-NEXT: tfl.custom_tf
func.func @wrapped_unknown(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "tfl.custom_tf"(%x) ({
  ^bb0(%inner: tensor<3xf32>):
    %1 = "tf.Warp"(%inner) : (tensor<3xf32>) -> tensor<3xf32>
    "tfl.yield"(%1) : (tensor<3xf32>) -> ()
  }) : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @statistics_are_read
// CHECK: tf.FusedBatchNormV3
// LOWERED-LABEL: @statistics_are_read
// LOWERED-NOT: tf.FusedBatchNormV3
func.func @statistics_are_read(%x: tensor<2x3x3x2xf32>, %s: tensor<2xf32>) -> (tensor<2x3x3x2xf32>, tensor<2xf32>) {
  %0:6 = "tf.FusedBatchNormV3"(%x, %s, %s, %s, %s) {epsilon = 0.01 : f32, is_training = true} : (tensor<2x3x3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2x3x3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<*xf32>)
  return %0#0, %0#1 : tensor<2x3x3x2xf32>, tensor<2xf32>
}

// LOWERED-LABEL: @sums
// LOWERED-NEXT: "tfl.add_n"(%arg0, %arg1, %arg0)
// LOWERED-NEXT: "tfl.add"(%arg0, %arg1)
func.func @sums(%x: tensor<3xf32>, %y: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = "tf.AddN"(%x, %y, %x) : (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %1 = "tf.AddN"(%x, %y) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %0, %1 : tensor<3xf32>, tensor<3xf32>
}

// LOWERED-LABEL: @whole_complex_numbers
// LOWERED-NEXT: "tfl.mul"(%arg0, %arg1)
// LOWERED-NEXT: "tfl.cast"(%arg2)
func.func @whole_complex_numbers(%z: tensor<3xcomplex<f32>>, %w: tensor<3xcomplex<f32>>, %x: tensor<3xf32>) -> (tensor<3xcomplex<f32>>, tensor<3xcomplex<f32>>) {
  %0 = "tf.Mul"(%z, %w) : (tensor<3xcomplex<f32>>, tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>>
  %1 = "tf.Cast"(%x) : (tensor<3xf32>) -> tensor<3xcomplex<f32>>
  return %0, %1 : tensor<3xcomplex<f32>>, tensor<3xcomplex<f32>>
}

// LOWERED-LABEL: @product_with_a_conjugate
// LOWERED: tfl.bitcast
func.func @product_with_a_conjugate(%z: tensor<3xcomplex<f32>>, %w: tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>> {
  %0 = "tf.Conj"(%w) : (tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>>
  %1 = "tf.Mul"(%z, %0) : (tensor<3xcomplex<f32>>, tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>>
  return %1 : tensor<3xcomplex<f32>>
}
