// RUN: litesmith opt %s -tf-functional-control-flow-to-regions | FileCheck %s
// RUN: litesmith opt %s -tf-functional-control-flow-to-regions -inline -canonicalize -tf-hoist-loop-invariant -tf-region-control-flow-to-functional | FileCheck %s --check-prefix=BACK
// RUN: litesmith opt %s -tfl-legalize-tf-while -inline | FileCheck %s --check-prefix=TFL

// CHECK-LABEL: @branches
// CHECK:       tf.ToBool
// CHECK:       tf.IfRegion
// CHECK-NEXT:  call @negate(%arg1)
// CHECK:       tf.CaseRegion
// BACK-LABEL:  @branches
// BACK:        "tf.If"({{.*}}, %arg1) {else_branch = @tf.IfRegion_else
// BACK:        "tf.Case"(%arg0, {{.*}}branches = [@tf.CaseRegion_branch0,
// TFL-LABEL:   @branches
// TFL-COUNT-3: "tfl.if"
// TFL-NOT:     tf.Yield
func.func @branches(%i: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.If"(%i, %x) {then_branch = @negate, else_branch = @squash, is_stateless = true} : (tensor<i32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = "tf.Case"(%i, %0) {branches = [@squash, @negate, @squash], is_stateless = true} : (tensor<i32>, tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// What the regions capture becomes one more variable.
// CHECK-LABEL: @loop
// CHECK:       tf.WhileRegion
// BACK-LABEL:  @loop
// BACK:        %[[STEP:.*]] = "tf.Tanh"(%arg0)
// BACK:        "tf.While"(%{{.*}}, %arg0, %[[STEP]]) {body = @tf.WhileRegion_body, cond = @tf.WhileRegion_cond
// TFL-LABEL:   @loop
// TFL:         "tfl.while"
func.func @loop(%x: tensor<2xf32>) -> tensor<2xf32> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %0:3 = "tf.While"(%zero, %x, %x) {cond = @go_on, body = @step, is_stateless = true} : (tensor<i32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>, tensor<2xf32>)
  return %0#1 : tensor<2xf32>
}

func.func private @negate(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @squash(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Tanh"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @go_on(%i: tensor<i32>, %total: tensor<2xf32>, %x: tensor<2xf32>) -> tensor<i1> {
  %three = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Less"(%i, %three) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @step(%i: tensor<i32>, %total: tensor<2xf32>, %x: tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>, tensor<2xf32>) {
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %1 = func.call @squash(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %2 = "tf.AddV2"(%total, %1) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0, %2, %x : tensor<i32>, tensor<2xf32>, tensor<2xf32>
}
