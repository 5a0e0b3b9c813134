// RUN: litesmith opt %s -tf-unroll-batch-matmul

// CHECK-LABEL: @broadcast_batches
// CHECK-COUNT-6: "tf.MatMul"
// CHECK: tf.Pack
func.func @broadcast_batches(%x: tensor<2x1x4x5xf32>, %y: tensor<3x6x5xf32>) -> tensor<2x3x4x6xf32> {
  %0 = "tf.BatchMatMulV2"(%x, %y) {adj_y = true} : (tensor<2x1x4x5xf32>, tensor<3x6x5xf32>) -> tensor<2x3x4x6xf32>
  return %0 : tensor<2x3x4x6xf32>
}

// CHECK-LABEL: @dynamic_batch
// CHECK: tf.BatchMatMulV2
func.func @dynamic_batch(%x: tensor<?x4x5xf32>, %y: tensor<5x6xf32>) -> tensor<?x4x6xf32> {
  %0 = "tf.BatchMatMulV2"(%x, %y) : (tensor<?x4x5xf32>, tensor<5x6xf32>) -> tensor<?x4x6xf32>
  return %0 : tensor<?x4x6xf32>
}
