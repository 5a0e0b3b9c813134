// RUN: litesmith opt %s -tf-gpu-op-fusion | FileCheck %s
// RUN: litesmith opt %s -tf-gpu-op-fusion -tf-unfuse-kernels | FileCheck %s --check-prefix=BACK
// BACK-NOT: _Fused

// CHECK-LABEL: @relu
// CHECK:       "tf._FusedBatchNormEx"{{.*}}activation_mode = "Relu"
// CHECK-NEXT:  return
func.func @relu(%x: tensor<2x3x3x4xf32>, %v: tensor<4xf32>, %side: tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32> {
  %var = "tf.Const"() {value = dense<2.0> : tensor<4xf32>} : () -> tensor<4xf32>
  %0:6 = "tf.FusedBatchNormV3"(%x, %v, %v, %v, %var) {is_training = false} : (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<*xf32>)
  %2 = "tf.Relu"(%0#0) : (tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32>
  return %2 : tensor<2x3x3x4xf32>
}

// CHECK-LABEL: @side_input
// CHECK:       "tf._FusedBatchNormEx"({{.*}}, %arg2) {activation_mode = "Relu"
// CHECK-NEXT:  return
func.func @side_input(%x: tensor<2x3x3x4xf32>, %v: tensor<4xf32>, %side: tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32> {
  %var = "tf.Const"() {value = dense<2.0> : tensor<4xf32>} : () -> tensor<4xf32>
  %0:6 = "tf.FusedBatchNormV3"(%x, %v, %v, %v, %var) {is_training = false} : (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<*xf32>)
  %1 = "tf.AddV2"(%side, %0#0) : (tensor<2x3x3x4xf32>, tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32>
  %2 = "tf.Relu"(%1) : (tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32>
  return %2 : tensor<2x3x3x4xf32>
}

// CHECK-LABEL: @sum_is_needed_too
// CHECK:       "tf._FusedBatchNormEx"({{.*}}, %arg2) {activation_mode = "Identity"
// CHECK-NEXT:  tf.Relu
func.func @sum_is_needed_too(%x: tensor<2x3x3x4xf32>, %v: tensor<4xf32>, %side: tensor<2x3x3x4xf32>) -> (tensor<2x3x3x4xf32>, tensor<2x3x3x4xf32>) {
  %var = "tf.Const"() {value = dense<2.0> : tensor<4xf32>} : () -> tensor<4xf32>
  %0:6 = "tf.FusedBatchNormV3"(%x, %v, %v, %v, %var) {is_training = false} : (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<*xf32>)
  %1 = "tf.AddV2"(%side, %0#0) : (tensor<2x3x3x4xf32>, tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32>
  %2 = "tf.Relu"(%1) : (tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32>
  return %1, %2 : tensor<2x3x3x4xf32>, tensor<2x3x3x4xf32>
}

// CHECK-LABEL: @side_input_broadcasts
// CHECK-NOT:   _Fused
func.func @side_input_broadcasts(%x: tensor<2x3x3x4xf32>, %v: tensor<4xf32>, %side: tensor<4xf32>) -> tensor<2x3x3x4xf32> {
  %var = "tf.Const"() {value = dense<2.0> : tensor<4xf32>} : () -> tensor<4xf32>
  %0:6 = "tf.FusedBatchNormV3"(%x, %v, %v, %v, %var) {is_training = false} : (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<*xf32>)
  %1 = "tf.AddV2"(%side, %0#0) : (tensor<4xf32>, tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32>
  %2 = "tf.Relu"(%1) : (tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32>
  return %2 : tensor<2x3x3x4xf32>
}

// CHECK-LABEL: @training
// CHECK-NOT:   _Fused
// CHECK:       return
func.func @training(%x: tensor<2x3x3x4xf32>, %v: tensor<4xf32>, %side: tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32> {
  %var = "tf.Const"() {value = dense<2.0> : tensor<4xf32>} : () -> tensor<4xf32>
  %0:6 = "tf.FusedBatchNormV3"(%x, %v, %v, %v, %var) {is_training = true} : (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<*xf32>)
  %2 = "tf.Relu"(%0#0) : (tensor<2x3x3x4xf32>) -> tensor<2x3x3x4xf32>
  return %2 : tensor<2x3x3x4xf32>
}
