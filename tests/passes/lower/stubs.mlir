// RUN: litesmith opt %s -tfl-prepare-composite-funcs-tf | FileCheck %s
// NO-NUMERICS: the body of a stub is not what it means

// CHECK-LABEL: @declared_fusable
// CHECK-NEXT: "tf.Warp"(%arg0) {turns = 3 : i64}
// CHECK-NEXT: return
func.func @declared_fusable(%x: tensor<2xf32>) -> tensor<2xf32> attributes {tf._implements = #tf_type.func<@Warp, {tfl_fusable_op = true, turns = 3 : i64}>} {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @ignores_its_argument
// CHECK-NEXT: "tf.Blur"(%arg0)
func.func @ignores_its_argument(%x: tensor<2xf32>) -> tensor<2xf32> attributes {tf._implements = "Blur"} {
  %0 = "tf.ZerosLike"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @real_body
// CHECK-NEXT: "tf.Neg"
func.func @real_body(%x: tensor<2xf32>) -> tensor<2xf32> attributes {tf._implements = "Flip"} {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
