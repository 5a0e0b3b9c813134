// RUN: litesmith opt %s -tf-shape-inference --split-input-file

// CHECK-LABEL: @convolutions
// CHECK-SAME: -> (tensor<1x28x23x2xf32>, tensor<1x2x2x3xf32>)
func.func @convolutions(%x: tensor<1x112x112x3xf32>, %w: tensor<1x3x3x2xf32>, %y: tensor<1x3x4x3xf32>, %d: tensor<2x3x3x1xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
  %0 = "tf.Conv2D"(%x, %w) {dilations = [1, 2, 3, 1], padding = "SAME", strides = [1, 4, 5, 1]} : (tensor<1x112x112x3xf32>, tensor<1x3x3x2xf32>) -> tensor<*xf32>
  %1 = "tf.DepthwiseConv2dNative"(%y, %d) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x3x4x3xf32>, tensor<2x3x3x1xf32>) -> tensor<*xf32>
  return %0, %1 : tensor<*xf32>, tensor<*xf32>
}

// -----

// A partly known shape goes through islands into a Reshape.
// CHECK-LABEL: @islands
// CHECK-SAME: -> tensor<?x6xf32>
func.func @islands(%x: tensor<?x6xf32>) -> tensor<*xf32> {
  %0 = tf_executor.graph {
    %shape, %c0 = tf_executor.island wraps "tf.Shape"(%x) : (tensor<?x6xf32>) -> tensor<*xi32>
    %zero, %c1 = tf_executor.island wraps "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
    %flat, %c2 = tf_executor.island wraps "tf.Fill"(%shape, %zero) : (tensor<*xi32>, tensor<f32>) -> tensor<*xf32>
    %out, %c3 = tf_executor.island wraps "tf.Reshape"(%flat, %shape) : (tensor<*xf32>, tensor<*xi32>) -> tensor<*xf32>
    tf_executor.fetch %out : tensor<*xf32>
  }
  return %0 : tensor<*xf32>
}

// -----

// CHECK-LABEL: @branches
// CHECK-SAME: -> tensor<2xf32>
// CHECK: func.func private @absolute(%arg0: tensor<2xf32>) -> tensor<2xf32>
func.func @branches(%p: tensor<i1>, %x: tensor<2xf32>) -> tensor<*xf32> {
  %0 = "tf.If"(%p, %x) {else_branch = @negative, is_stateless = true, then_branch = @absolute} : (tensor<i1>, tensor<2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
func.func private @absolute(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0 = "tf.Abs"(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
func.func private @negative(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0 = "tf.Neg"(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// CHECK-LABEL: @callers_that_differ
// CHECK-SAME: -> (tensor<2xf32>, tensor<3xf32>)
// CHECK-DAG: func.func private @{{.*}}(%arg0: tensor<2xf32>) -> tensor<2xf32>
// CHECK-DAG: func.func private @{{.*}}(%arg0: tensor<3xf32>) -> tensor<3xf32>
func.func @callers_that_differ(%x: tensor<2xf32>, %y: tensor<3xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
  %0 = "tf.PartitionedCall"(%x) {f = @absolute} : (tensor<2xf32>) -> tensor<*xf32>
  %1 = "tf.PartitionedCall"(%y) {f = @absolute} : (tensor<3xf32>) -> tensor<*xf32>
  return %0, %1 : tensor<*xf32>, tensor<*xf32>
}
func.func private @absolute(%x: tensor<*xf32>) -> tensor<*xf32> {
  %0 = "tf.Abs"(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// The second variable grows along its first axis, and keeps only the other.
// CHECK-LABEL: @loop
// CHECK-SAME: -> (tensor<i32>, tensor<?x3xf32>)
// CHECK: func.func private @doubles(%arg0: tensor<i32>, %arg1: tensor<?x3xf32>)
// CHECK-NOT: func.func
func.func @loop(%x: tensor<1x3xf32>) -> (tensor<*xi32>, tensor<*xf32>) {
  %turns = "tf.Const"() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
  %0:2 = "tf.While"(%turns, %x) {body = @doubles, cond = @goes_on, is_stateless = true, shape_invariant} : (tensor<i32>, tensor<1x3xf32>) -> (tensor<*xi32>, tensor<*xf32>)
  return %0#0, %0#1 : tensor<*xi32>, tensor<*xf32>
}
func.func private @goes_on(%turns: tensor<*xi32>, %x: tensor<*xf32>) -> tensor<*xi32> {
  return %turns : tensor<*xi32>
}
func.func private @doubles(%turns: tensor<*xi32>, %x: tensor<*xf32>) -> (tensor<*xi32>, tensor<*xf32>) {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Sub"(%turns, %one) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
  %1 = "tf.ConcatV2"(%x, %x, %zero) : (tensor<*xf32>, tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
  return %0, %1 : tensor<*xi32>, tensor<*xf32>
}
