// RUN: litesmith opt %s -tf-executor-island-coarsening
// RUN: litesmith opt %s -tf-executor-to-functional-conversion --verify-diagnostics | FileCheck %s --check-prefix=REFUSED
// NO-NUMERICS: only TensorFlow's executor runs Switch and Merge

// Abs must not join the branch that reads it first: it would be dead whenever that branch is, and so would Mul.
// CHECK:      tf_executor.Switch
// CHECK-NEXT: tf_executor.island wraps "tf.Abs"
// CHECK-NEXT: tf_executor.island {
// CHECK-NEXT:   tf.AddV2
// CHECK-NEXT:   tf.Neg
// CHECK-NEXT:   tf_executor.yield
// CHECK:      tf_executor.Merge
func.func @branch(%x: tensor<2xf32>, %p: tensor<i1>) -> (tensor<2xf32>, tensor<2xf32>) {
  %results:2 = tf_executor.graph {
    // expected-error @+1 {{TensorFlow 1's control flow, which has no functional form}}
    %no, %yes, %c = tf_executor.Switch %x, %p : tensor<2xf32>
    %0, %c0 = tf_executor.island wraps "tf.Abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    %1, %c1 = tf_executor.island wraps "tf.AddV2"(%yes, %0) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    %2, %c2 = tf_executor.island wraps "tf.Neg"(%1) : (tensor<2xf32>) -> tensor<2xf32>
    %3, %which, %c3 = tf_executor.Merge %no, %2 : tensor<2xf32>
    %4, %c4 = tf_executor.island wraps "tf.Mul"(%0, %3) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    tf_executor.fetch %3, %4 : tensor<2xf32>, tensor<2xf32>
  }
  return %results#0, %results#1 : tensor<2xf32>, tensor<2xf32>
}
