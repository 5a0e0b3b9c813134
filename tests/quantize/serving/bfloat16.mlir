// RUN: litesmith opt %s -quant-cast-bf16-ops-to-f32
// TOLERANCE: 0.01 the product is no longer rounded to bfloat16

// CHECK-LABEL: @layer
// CHECK: "tf.MatMul"{{.*}} -> tensor<1x2xf32>
// CHECK-NEXT: "tf.Relu"{{.*}} -> tensor<1x2xf32>
// CHECK-NEXT: "tf.Cast"{{.*}} -> tensor<1x2xbf16>
func.func @layer(%x: tensor<1x3xbf16>) -> tensor<1x2xbf16> {
  %w = "tf.Const"() {value = dense<0.5> : tensor<3x2xbf16>} : () -> tensor<3x2xbf16>
  %0 = "tf.MatMul"(%x, %w) : (tensor<1x3xbf16>, tensor<3x2xbf16>) -> tensor<1x2xbf16>
  %1 = "tf.Relu"(%0) : (tensor<1x2xbf16>) -> tensor<1x2xbf16>
  return %1 : tensor<1x2xbf16>
}
