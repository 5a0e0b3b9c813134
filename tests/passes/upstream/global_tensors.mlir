// RUN: litesmith opt %s -tf-saved-model-optimize-global-tensors
// RUN: litesmith opt %s -tf-saved-model-optimize-global-tensors -inline -tf-saved-model-freeze-global-tensors=allow-mutable-tensors | FileCheck %s --check-prefix=FROZEN
// NO-NUMERICS: the functions take resources

module attributes {tf_saved_model.semantics} {
  // CHECK-NOT: "unused"
  // CHECK: global_tensor"() {sym_name = "read"
  // CHECK: global_tensor"() {is_mutable, sym_name = "written"
  // FROZEN-NOT: sym_name = "read"
  // FROZEN: sym_name = "written"
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "unused", type = tensor<2xf32>, value = dense<1.0> : tensor<2xf32>} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "read", type = tensor<2xf32>, value = dense<2.0> : tensor<2xf32>} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "written", type = tensor<2xf32>, value = dense<3.0> : tensor<2xf32>} : () -> ()

  // CHECK: @copy(%arg0: tensor<!tf_type.resource<tensor<2xf32>>> {tf_saved_model.bound_input = @read}, %arg1:
  // FROZEN: @copy(%arg0: tensor<!tf_type.resource<tensor<2xf32>>> {tf_saved_model.bound_input = @written})
  // FROZEN-NEXT: %cst = "tf.Const"() {value = dense<2.000000e+00>
  // FROZEN-NEXT: "tf.AssignVariableOp"(%arg0, %cst)
  func.func @copy(%unused: tensor<!tf_type.resource<tensor<2xf32>>> {tf_saved_model.bound_input = @unused},
                  %from: tensor<!tf_type.resource<tensor<2xf32>>> {tf_saved_model.bound_input = @read},
                  %to: tensor<!tf_type.resource<tensor<2xf32>>> {tf_saved_model.bound_input = @written}) attributes {tf_saved_model.exported_names = ["copy"]} {
    "tf.StatefulPartitionedCall"(%from, %to) {f = @assign} : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<!tf_type.resource<tensor<2xf32>>>) -> ()
    return
  }

  func.func private @assign(%from: tensor<!tf_type.resource<tensor<2xf32>>>, %to: tensor<!tf_type.resource<tensor<2xf32>>>) {
    %0 = "tf.ReadVariableOp"(%from) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
    "tf.AssignVariableOp"(%to, %0) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
    return
  }
}
