// RUN: litesmith opt %s -quant-replace-cast-hacks-with-tf-xla-ops

// CHECK-LABEL: @two_zero_points
// CHECK: "tf.XlaDotV2"(%arg0, %arg1)
// CHECK-NOT: tf.BatchMatMulV2
func.func @two_zero_points(%x: tensor<2x3x4xi8>, %y: tensor<2x5x3xi8>) -> tensor<2x4x5xi32> {
  %zx = "tf.Const"() {value = dense<-7> : tensor<i32>} : () -> tensor<i32>
  %zy = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Cast"(%x) : (tensor<2x3x4xi8>) -> tensor<2x3x4xi32>
  %1 = "tf.Sub"(%0, %zx) : (tensor<2x3x4xi32>, tensor<i32>) -> tensor<2x3x4xi32>
  %2 = "tf.Cast"(%y) : (tensor<2x5x3xi8>) -> tensor<2x5x3xi32>
  %3 = "tf.Sub"(%2, %zy) : (tensor<2x5x3xi32>, tensor<i32>) -> tensor<2x5x3xi32>
  %4 = "tf.BatchMatMulV2"(%1, %3) {adj_x = true, adj_y = true} : (tensor<2x3x4xi32>, tensor<2x5x3xi32>) -> tensor<2x4x5xi32>
  return %4 : tensor<2x4x5xi32>
}

// CHECK-LABEL: @batches_that_broadcast
// CHECK: "tf.BatchMatMulV2"
func.func @batches_that_broadcast(%x: tensor<2x3x4xi8>, %y: tensor<1x4x5xi8>) -> tensor<2x3x5xi32> {
  %0 = "tf.Cast"(%x) : (tensor<2x3x4xi8>) -> tensor<2x3x4xi32>
  %1 = "tf.Cast"(%y) : (tensor<1x4x5xi8>) -> tensor<1x4x5xi32>
  %2 = "tf.BatchMatMulV2"(%0, %1) : (tensor<2x3x4xi32>, tensor<1x4x5xi32>) -> tensor<2x3x5xi32>
  return %2 : tensor<2x3x5xi32>
}

// CHECK-LABEL: @depthwise_on_dynamic_sizes
// CHECK: "tf.PadV2"
// CHECK: "tf.XlaConvV2"{{.*}}tensor<2x3x1x6xi8>
func.func @depthwise_on_dynamic_sizes(%x: tensor<1x?x?x3xi8>) -> tensor<1x?x?x6xi32> {
  %zx = "tf.Const"() {value = dense<-7> : tensor<i32>} : () -> tensor<i32>
  %w = "tf.Const"() {value = dense<5> : tensor<2x3x3x2xi8>} : () -> tensor<2x3x3x2xi8>
  %0 = "tf.Cast"(%x) : (tensor<1x?x?x3xi8>) -> tensor<1x?x?x3xi32>
  %1 = "tf.Sub"(%0, %zx) : (tensor<1x?x?x3xi32>, tensor<i32>) -> tensor<1x?x?x3xi32>
  %2 = "tf.Cast"(%w) : (tensor<2x3x3x2xi8>) -> tensor<2x3x3x2xi32>
  %3 = "tf.Cast"(%1) : (tensor<1x?x?x3xi32>) -> tensor<1x?x?x3xf32>
  %4 = "tf.Cast"(%2) : (tensor<2x3x3x2xi32>) -> tensor<2x3x3x2xf32>
  %5 = "tf.DepthwiseConv2dNative"(%3, %4) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x?x?x3xf32>, tensor<2x3x3x2xf32>) -> tensor<1x?x?x6xf32>
  %6 = "tf.Cast"(%5) : (tensor<1x?x?x6xf32>) -> tensor<1x?x?x6xi32>
  return %6 : tensor<1x?x?x6xi32>
}

// CHECK-LABEL: @filter_with_a_zero_point
// CHECK: "tf.Conv2D"
func.func @filter_with_a_zero_point(%x: tensor<1x3x3x1xi8>) -> tensor<1x3x3x1xi32> {
  %zw = "tf.Const"() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
  %w = "tf.Const"() {value = dense<5> : tensor<2x2x1x1xi8>} : () -> tensor<2x2x1x1xi8>
  %0 = "tf.Cast"(%x) : (tensor<1x3x3x1xi8>) -> tensor<1x3x3x1xi32>
  %1 = "tf.Cast"(%w) : (tensor<2x2x1x1xi8>) -> tensor<2x2x1x1xi32>
  %2 = "tf.Sub"(%1, %zw) : (tensor<2x2x1x1xi32>, tensor<i32>) -> tensor<2x2x1x1xi32>
  %3 = "tf.Conv2D"(%0, %2) {padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x3x3x1xi32>, tensor<2x2x1x1xi32>) -> tensor<1x3x3x1xi32>
  return %3 : tensor<1x3x3x1xi32>
}
