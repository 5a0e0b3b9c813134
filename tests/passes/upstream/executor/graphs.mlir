// RUN: litesmith opt %s -tf-executor-graph-pruning | FileCheck %s --check-prefix=PRUNED
// RUN: litesmith opt %s -tf-executor-island-coarsening | FileCheck %s --check-prefix=MERGED
// RUN: litesmith opt %s -tf-executor-island-coarsening -tf-executor-break-up-islands | FileCheck %s --check-prefix=SPLIT
// RUN: litesmith opt %s -tf-executor-to-functional-conversion | FileCheck %s --check-prefix=PLAIN
// RUN: litesmith opt %s -tf-executor-to-functional-conversion -tf-functional-to-executor-conversion | FileCheck %s --check-prefix=WRAPPED
// RUN: litesmith opt %s -tf-standard-pipeline | FileCheck %s --check-prefix=STANDARD

// PRUNED-NOT: tf.Sin
// PRUNED: tf.AssignVariableOp
// PRUNED-NOT: tf.Sin

// MERGED:      tf_executor.island wraps "tf.Sin"
// MERGED-NEXT: %outputs_0:2, %control_0 = tf_executor.island {
// MERGED:      tf_executor.fetch %outputs_0#0, %outputs_0#1, %control_0

// SPLIT: %[[WRITE:.*]] = tf_executor.island wraps "tf.AssignVariableOp"
// SPLIT: , %[[READ:.*]] = tf_executor.island(%[[WRITE]]) wraps "tf.ReadVariableOp"
// SPLIT: %[[AGAIN:.*]] = tf_executor.island(%[[READ]]) wraps "tf.AssignVariableOp"
// SPLIT: tf_executor.fetch {{.*}}%[[AGAIN]]

// PLAIN-NOT: tf_executor
// PLAIN: return

// WRAPPED:     tf_executor.island {
// WRAPPED-NOT: tf_executor.island

// STANDARD-NOT: tf_executor
// STANDARD-NOT: tf.Sin
// STANDARD: return
func.func @effects(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %results:2 = tf_executor.graph {
    %unused, %c = tf_executor.island wraps "tf.Sin"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    %v, %cv = tf_executor.island wraps "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> tensor<!tf_type.resource<tensor<2xf32>>>
    %0, %c0 = tf_executor.island wraps "tf.Abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    %1, %c1 = tf_executor.island wraps "tf.Neg"(%0) : (tensor<2xf32>) -> tensor<2xf32>
    %2, %c2 = tf_executor.island wraps "tf.Exp"(%0) : (tensor<2xf32>) -> tensor<2xf32>
    %c3 = tf_executor.island(%c1) wraps "tf.AssignVariableOp"(%v, %2) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
    %4, %c4 = tf_executor.island(%c3) wraps "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
    %c5 = tf_executor.island(%c4) wraps "tf.AssignVariableOp"(%v, %1) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
    tf_executor.fetch %1, %4, %c5 : tensor<2xf32>, tensor<2xf32>, !tf_executor.control
  }
  return %results#0, %results#1 : tensor<2xf32>, tensor<2xf32>
}
