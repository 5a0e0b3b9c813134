// RUN: litesmith opt %s --split-input-file -inline | FileCheck %s
// RUN: litesmith opt %s --split-input-file -symbol-dce | FileCheck %s --check-prefix=DCE

// Each copy gets the shapes of its own call.
// CHECK-LABEL: @twice
// CHECK-NEXT:  "tf.Tanh"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT:  tf.Neg
// CHECK-NEXT:  "tf.Tanh"(%arg1) : (tensor<3x1xf32>) -> tensor<3x1xf32>
// CHECK-NOT:   private
// DCE:         @outer(
// DCE:         func.func private @inner
// DCE-NOT:     @unused
func.func @twice(%x: tensor<2xf32>, %y: tensor<3x1xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
  %0 = "tf.PartitionedCall"(%x) {f = @outer} : (tensor<2xf32>) -> tensor<*xf32>
  %1 = "tf.StatefulPartitionedCall"(%y) {f = @outer} : (tensor<3x1xf32>) -> tensor<*xf32>
  return %0, %1 : tensor<*xf32>, tensor<*xf32>
}
func.func private @outer(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0 = func.call @inner(%x) : (tensor<*xf32>) -> tensor<*xf32>
  %1 = "tf.Neg"(%0) : (tensor<*xf32>) -> tensor<*xf32>
  return %1 : tensor<*xf32>
}
func.func private @inner(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0 = "tf.Tanh"(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
func.func private @unused(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0 = func.call @unused(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// CHECK-LABEL: func.func @endless
// CHECK-NEXT:  call @endless
// DCE:         @endless
func.func @endless(%x: tensor<f32>) -> tensor<f32> {
  %0 = func.call @endless(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
