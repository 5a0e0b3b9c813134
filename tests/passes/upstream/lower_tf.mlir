// RUN: litesmith opt %s -test-tf-lower-tf

// CHECK-LABEL: @selu
// CHECK-DAG: dense<1.05070102>
// CHECK-DAG: dense<1.75809932>
// CHECK-DAG: tf.Greater
// CHECK-DAG: tf.Exp
// CHECK: tf.SelectV2
func.func @selu(%x: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %0 = "tf.Selu"(%x) : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return %0 : tensor<2x8xf32>
}

// CHECK-LABEL: @arithmetic
// CHECK-NOT: {{tf.Square|tf.Reciprocal|tf.L2Loss|tf.AddN|tf.DivNoNan}}
// CHECK: return
func.func @arithmetic(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<f32> {
  %0 = "tf.SquaredDifference"(%x, %y) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %1 = "tf.Square"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  %2 = "tf.Reciprocal"(%y) : (tensor<8xf32>) -> tensor<8xf32>
  %3 = "tf.DivNoNan"(%x, %y) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %4 = "tf.AddN"(%0, %1, %2, %3, %x) : (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %5 = "tf.L2Loss"(%4) : (tensor<8xf32>) -> tensor<f32>
  return %5 : tensor<f32>
}

// CHECK-LABEL: @halves_round_to_even
// CHECK-NOT: tf.Round
// CHECK: tf.Floor
// CHECK-NOT: tf.Round
// CHECK: return
func.func @halves_round_to_even(%n: tensor<32xi32>) -> tensor<32xf32> {
  %half = "tf.Const"() {value = dense<-0.5> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.Round"(%n) : (tensor<32xi32>) -> tensor<32xi32>
  %1 = "tf.Cast"(%0) : (tensor<32xi32>) -> tensor<32xf32>
  %2 = "tf.Mul"(%1, %half) : (tensor<32xf32>, tensor<f32>) -> tensor<32xf32>
  %3 = "tf.Round"(%2) : (tensor<32xf32>) -> tensor<32xf32>
  return %3 : tensor<32xf32>
}

// CHECK-LABEL: @movement
// CHECK: tf.BroadcastTo
// CHECK: tf.ExpandDims
// CHECK: tf.ConcatV2
// CHECK: tf.PadV2
func.func @movement(%x: tensor<?x3xf32>) -> tensor<?x2x4xf32> {
  %p = "tf.Const"() {value = dense<[[0, 0], [0, 0], [1, 0]]> : tensor<3x2xi32>} : () -> tensor<3x2xi32>
  %0 = "tf.OnesLike"(%x) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %1 = "tf.Pack"(%x, %0) {axis = 1 : i64} : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x2x3xf32>
  %2 = "tf.Pad"(%1, %p) : (tensor<?x2x3xf32>, tensor<3x2xi32>) -> tensor<?x2x4xf32>
  return %2 : tensor<?x2x4xf32>
}

// CHECK-LABEL: @space_to_batch
// CHECK: tf.PadV2
// CHECK: tf.Reshape
// CHECK: tf.Transpose
// CHECK: tf.Reshape
func.func @space_to_batch(%x: tensor<1x3x4x2xf32>) -> tensor<4x2x2x2xf32> {
  %b = "tf.Const"() {value = dense<2> : tensor<2xi32>} : () -> tensor<2xi32>
  %p = "tf.Const"() {value = dense<[[1, 0], [0, 0]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %0 = "tf.SpaceToBatchND"(%x, %b, %p) : (tensor<1x3x4x2xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<4x2x2x2xf32>
  return %0 : tensor<4x2x2x2xf32>
}

// The axes decide which ops are made, so they have to be constant.
// CHECK-LABEL: @roll_on_an_unknown_axis
// CHECK: tf.Roll
func.func @roll_on_an_unknown_axis(%x: tensor<3x4xf32>, %axis: tensor<i32>) -> tensor<3x4xf32> {
  %0 = "tf.Roll"(%x, %axis, %axis) : (tensor<3x4xf32>, tensor<i32>, tensor<i32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// CHECK-LABEL: @complex_operand_of_a_real_formula
// CHECK: tf.Softplus
func.func @complex_operand_of_a_real_formula(%x: tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>> {
  %0 = "tf.Softplus"(%x) : (tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>>
  return %0 : tensor<3xcomplex<f32>>
}

// CHECK-LABEL: @matrix_too_large_to_unroll
// CHECK: tf.MatrixInverse
func.func @matrix_too_large_to_unroll(%x: tensor<65x65xf32>) -> tensor<65x65xf32> {
  %0 = "tf.MatrixInverse"(%x) : (tensor<65x65xf32>) -> tensor<65x65xf32>
  return %0 : tensor<65x65xf32>
}
