// RUN: litesmith opt %s -tf-saved-model-freeze-variables | FileCheck %s
// RUN: litesmith opt %s -tf-device-decompose-resource-ops -tf-forward-variable-accesses | FileCheck %s --check-prefix=PLAIN
// RUN: litesmith opt %s -tf-device-decompose-resource-ops -tfl-legalize-variables-tf -tfl-insert-call-once-op | FileCheck %s --check-prefix=TFL

// "weight" is only assigned its own value. Only the other signature writes "total".
// CHECK-LABEL: @read
// CHECK-NOT:   "weight"
// CHECK:       "tf.VarHandleOp"{{.*}}"total"
// CHECK-NEXT:  tf.ReadVariableOp
// CHECK-NOT:   tf.ReadVariableOp
// CHECK:       return
// TFL-LABEL:   @read
// TFL-NEXT:    "tfl.call_once"() {session_init_function = "initialize"}
// TFL:         tfl.read_variable
func.func @read() -> tensor<2xf32> {
  %weight = "tf.VarHandleOp"() {shared_name = "weight", initial_value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<!tf_type.resource<tensor<2xf32>>>
  %alias = "tf.Identity"(%weight) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<!tf_type.resource<tensor<2xf32>>>
  %0 = "tf.ReadVariableOp"(%alias) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
  "tf.AssignVariableOp"(%weight, %0) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
  %total = "tf.VarHandleOp"() {shared_name = "total", initial_value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<!tf_type.resource<tensor<2xf32>>>
  %1 = "tf.ReadVariableOp"(%total) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
  %2 = "tf.Mul"(%0, %1) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

// PLAIN-LABEL: @write
// PLAIN:       tf.ReadVariableOp
// PLAIN-NEXT:  tf.AddV2
// PLAIN-NEXT:  %[[LAST:.*]] = "tf.Sub"
// PLAIN-NEXT:  "tf.AssignVariableOp"(%{{.*}}, %[[LAST]])
// PLAIN-NEXT:  return %[[LAST]]
// TFL-LABEL:   @write
// TFL-NEXT:    tfl.call_once
// TFL:         func.func private @initialize
// TFL-COUNT-2: tfl.assign_variable
func.func @write(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %total = "tf.VarHandleOp"() {shared_name = "total", initial_value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<!tf_type.resource<tensor<2xf32>>>
  "tf.AssignAddVariableOp"(%total, %x) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
  "tf.AssignSubVariableOp"(%total, %y) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
  %0 = "tf.ReadVariableOp"(%total) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
