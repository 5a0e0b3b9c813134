// RUN: litesmith opt %s -tf-to-quant | FileCheck %s
// RUN: litesmith opt %s -quant-convert-fake-quant-to-qdq | FileCheck %s --check-prefix=CLAMPED
// TOLERANCE: 0.04 a tie may round to the other of 32 steps

// CHECK-LABEL: @five_bits
// CHECK-NEXT: "quantfork.qcast"(%arg0)
// CLAMPED-LABEL: @five_bits
// CLAMPED: tf.Maximum
// CLAMPED: quantfork.qcast
func.func @five_bits(%x: tensor<6xf32>) -> tensor<6xf32> {
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = -0.7 : f32, max = 2.4 : f32, num_bits = 5 : i64} : (tensor<6xf32>) -> tensor<6xf32>
  return %0 : tensor<6xf32>
}

// CHECK-LABEL: @cast_already
// CHECK-NEXT: tf.FakeQuantWithMinMaxArgs
func.func @cast_already(%x: tensor<6xf32>) -> tensor<6x!quant.uniform<i8:f32, 0.1>> {
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = -0.7 : f32, max = 2.4 : f32, num_bits = 5 : i64} : (tensor<6xf32>) -> tensor<6xf32>
  %1 = "quantfork.qcast"(%0) : (tensor<6xf32>) -> tensor<6x!quant.uniform<i8:f32, 0.1>>
  return %1 : tensor<6x!quant.uniform<i8:f32, 0.1>>
}
