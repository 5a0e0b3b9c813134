// RUN: litesmith opt %s -quant-convert-fake-quant-to-qdq -quant-prepare-lifting

// CHECK-LABEL: @add_becomes_bias
// CHECK: "tf.Conv2D"
// CHECK: "tf.BiasAdd"
// CHECK-NOT: tf.AddV2
// CHECK-NOT: tf.StopGradient
func.func @add_becomes_bias(%x: tensor<1x3x4x3xf32>) -> tensor<1x3x2x2xf32> {
  %w = "tf.Const"() {value = dense<0.5> : tensor<2x3x3x2xf32>} : () -> tensor<2x3x3x2xf32>
  %c = "tf.Const"() {value = dense<0.5> : tensor<2xf32>} : () -> tensor<2xf32>
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 2, 1]} : (tensor<1x3x4x3xf32>, tensor<2x3x3x2xf32>) -> tensor<1x3x2x2xf32>
  %1 = "tf.StopGradient"(%0) : (tensor<1x3x2x2xf32>) -> tensor<1x3x2x2xf32>
  %2 = "tf.AddV2"(%c, %1) : (tensor<2xf32>, tensor<1x3x2x2xf32>) -> tensor<1x3x2x2xf32>
  return %2 : tensor<1x3x2x2xf32>
}

// CHECK-LABEL: @constants_along_another_axis
// CHECK: "tf.AddV2"
// CHECK: "tf.Mul"
func.func @constants_along_another_axis(%x: tensor<2x3xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %w = "tf.Const"() {value = dense<0.5> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
  %c = "tf.Const"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %0 = "tf.MatMul"(%x, %w) : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  %1 = "tf.AddV2"(%0, %c) : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  %2 = "tf.MatMul"(%x, %w) : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  %3 = "tf.Mul"(%2, %c) : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  return %1, %3 : tensor<2x2xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @shift_scale_and_shift
// CHECK: "tf.DepthwiseConv2dNative"
// CHECK-NOT: tf.Mul
// CHECK: "tf.BiasAdd"
// CHECK-NEXT: return
func.func @shift_scale_and_shift(%x: tensor<1x3x3x2xf32>) -> tensor<1x3x3x4xf32> {
  %w = "tf.Const"() {value = dense<[[[[1.0, 2.0], [3.0, 4.0]]]]> : tensor<1x1x2x2xf32>} : () -> tensor<1x1x2x2xf32>
  %c = "tf.Const"() {value = dense<[1.0, -2.0, 3.0, 0.5]> : tensor<4xf32>} : () -> tensor<4xf32>
  %0 = "tf.DepthwiseConv2dNative"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x3x3x2xf32>, tensor<1x1x2x2xf32>) -> tensor<1x3x3x4xf32>
  %1 = "tf.Sub"(%0, %c) : (tensor<1x3x3x4xf32>, tensor<4xf32>) -> tensor<1x3x3x4xf32>
  %2 = "tf.Mul"(%1, %c) : (tensor<1x3x3x4xf32>, tensor<4xf32>) -> tensor<1x3x3x4xf32>
  %3 = "tf.AddV2"(%2, %c) : (tensor<1x3x3x4xf32>, tensor<4xf32>) -> tensor<1x3x3x4xf32>
  return %3 : tensor<1x3x3x4xf32>
}

// CHECK-LABEL: @product_with_another_user
// CHECK: "tf.Mul"
func.func @product_with_another_user(%x: tensor<2x3xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %w = "tf.Const"() {value = dense<0.5> : tensor<3x2xf32>} : () -> tensor<3x2xf32>
  %c = "tf.Const"() {value = dense<[3.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %0 = "tf.MatMul"(%x, %w) : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  %1 = "tf.Mul"(%0, %c) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  return %0, %1 : tensor<2x2xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @steps_after_a_reshape
// CHECK: "tf.MatMul"{{.*}}transpose_b = false
// CHECK: "tf.BiasAdd"
// CHECK: "tf.Relu"
// CHECK: "tf.Reshape"
// CHECK: "tf.MatMul"
// CHECK: "tf.Reshape"
// CHECK: "tf.BiasAdd"
func.func @steps_after_a_reshape(%x: tensor<4x3xf32>) -> (tensor<2x2x2xf32>, tensor<2x4xf32>) {
  %w = "tf.Const"() {value = dense<[[1.0, 2.0, 3.0], [-4.0, 5.0, 6.0]]> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %b = "tf.Const"() {value = dense<[3.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %long = "tf.Const"() {value = dense<[3.0, 2.0, 1.0, 0.0]> : tensor<4xf32>} : () -> tensor<4xf32>
  %keeps = "tf.Const"() {value = dense<2> : tensor<3xi32>} : () -> tensor<3xi32>
  %merges = "tf.Const"() {value = dense<[2, 4]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.MatMul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<2x3xf32>) -> tensor<4x2xf32>
  %1 = "tf.Reshape"(%0, %keeps) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %2 = "tf.BiasAdd"(%1, %b) : (tensor<2x2x2xf32>, tensor<2xf32>) -> tensor<2x2x2xf32>
  %3 = "tf.Relu"(%2) : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %4 = "tf.MatMul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<2x3xf32>) -> tensor<4x2xf32>
  %5 = "tf.Reshape"(%4, %merges) : (tensor<4x2xf32>, tensor<2xi32>) -> tensor<2x4xf32>
  %6 = "tf.BiasAdd"(%5, %long) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %3, %6 : tensor<2x2x2xf32>, tensor<2x4xf32>
}

// CHECK-LABEL: @fake_quant
// CHECK: "quantfork.qcast"{{.*}}!quant.uniform<i8:f32, 1.{{0+}}e+00:-128>
// CHECK: "quantfork.dcast"
// CHECK: "tf.FakeQuantWithMinMaxArgs"{{.*}}num_bits = 16
func.func @fake_quant(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = 0.0 : f32, max = 255.0 : f32} : (tensor<8xf32>) -> tensor<8xf32>
  %1 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = 0.0 : f32, max = 1.0 : f32, num_bits = 16} : (tensor<8xf32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}
