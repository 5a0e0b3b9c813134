// RUN: litesmith opt %s -tf-move-transposes=direction=begin | FileCheck %s --check-prefix=BEGIN
// RUN: litesmith opt %s -tf-move-transposes=direction=end | FileCheck %s --check-prefix=END

// BEGIN-LABEL: @after_a_difference
// BEGIN:       %[[X:.*]] = "tf.Transpose"(%arg0,
// BEGIN:       %[[TANH:.*]] = "tf.Tanh"(%[[X]])
// BEGIN:       %[[Y:.*]] = "tf.Transpose"(%arg1,
// BEGIN:       %[[SUB:.*]] = "tf.Sub"(%[[TANH]], %[[Y]])
// BEGIN-NEXT:  return %[[SUB]]
func.func @after_a_difference(%x: tensor<2x3x4xf32>, %y: tensor<2x1x4xf32>) -> tensor<4x2x3xf32> {
  %p = "tf.Const"() {value = dense<[2, 0, 1]> : tensor<3xi32>} : () -> tensor<3xi32>
  %0 = "tf.Tanh"(%x) : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  %1 = "tf.Sub"(%0, %y) : (tensor<2x3x4xf32>, tensor<2x1x4xf32>) -> tensor<2x3x4xf32>
  %2 = "tf.Transpose"(%1, %p) : (tensor<2x3x4xf32>, tensor<3xi32>) -> tensor<4x2x3xf32>
  return %2 : tensor<4x2x3xf32>
}

// BEGIN-LABEL: @needed_in_both_layouts
// BEGIN:       "tf.Tanh"(%arg0)
func.func @needed_in_both_layouts(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<3x2xf32>) {
  %p = "tf.Const"() {value = dense<[1, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.Tanh"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "tf.Transpose"(%0, %p) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  return %0, %1 : tensor<2x3xf32>, tensor<3x2xf32>
}

// BEGIN-LABEL: @broadcast_of_lower_rank
// BEGIN:       "tf.AddV2"(%arg0, %arg1)
func.func @broadcast_of_lower_rank(%x: tensor<3x3xf32>, %y: tensor<3xf32>) -> tensor<3x3xf32> {
  %p = "tf.Const"() {value = dense<[1, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.AddV2"(%x, %y) : (tensor<3x3xf32>, tensor<3xf32>) -> tensor<3x3xf32>
  %1 = "tf.Transpose"(%0, %p) : (tensor<3x3xf32>, tensor<2xi32>) -> tensor<3x3xf32>
  return %1 : tensor<3x3xf32>
}

// END-LABEL: @before_a_sum
// END:       %[[SUM:.*]] = "tf.AddV2"(%arg0, %arg1)
// END:       %[[T:.*]] = "tf.Transpose"(%[[SUM]],
// END-NEXT:  return %[[T]]
func.func @before_a_sum(%x: tensor<2x3x4xf32>, %y: tensor<2x3x4xf32>) -> tensor<4x2x3xf32> {
  %p = "tf.Const"() {value = dense<[2, 0, 1]> : tensor<3xi32>} : () -> tensor<3xi32>
  %0 = "tf.Transpose"(%x, %p) : (tensor<2x3x4xf32>, tensor<3xi32>) -> tensor<4x2x3xf32>
  %1 = "tf.Transpose"(%y, %p) : (tensor<2x3x4xf32>, tensor<3xi32>) -> tensor<4x2x3xf32>
  %2 = "tf.AddV2"(%0, %1) : (tensor<4x2x3xf32>, tensor<4x2x3xf32>) -> tensor<4x2x3xf32>
  return %2 : tensor<4x2x3xf32>
}

// END-LABEL: @different_permutations
// END:       tf.Transpose
// END:       tf.Transpose
// END-NEXT:  tf.AddV2
func.func @different_permutations(%x: tensor<3x3x3xf32>, %y: tensor<3x3x3xf32>) -> tensor<3x3x3xf32> {
  %p = "tf.Const"() {value = dense<[2, 0, 1]> : tensor<3xi32>} : () -> tensor<3xi32>
  %q = "tf.Const"() {value = dense<[1, 2, 0]> : tensor<3xi32>} : () -> tensor<3xi32>
  %0 = "tf.Transpose"(%x, %p) : (tensor<3x3x3xf32>, tensor<3xi32>) -> tensor<3x3x3xf32>
  %1 = "tf.Transpose"(%y, %q) : (tensor<3x3x3xf32>, tensor<3xi32>) -> tensor<3x3x3xf32>
  %2 = "tf.AddV2"(%0, %1) : (tensor<3x3x3xf32>, tensor<3x3x3xf32>) -> tensor<3x3x3xf32>
  return %2 : tensor<3x3x3xf32>
}

// END-LABEL: @into_a_pool
// END:       "tf.MaxPool"(%arg0) {data_format = "NCHW", ksize = [1, 1, 2, 3]
// END:       tf.Transpose
func.func @into_a_pool(%x: tensor<1x2x4x6xf32>) -> tensor<1x3x4x2xf32> {
  %p = "tf.Const"() {value = dense<[0, 2, 3, 1]> : tensor<4xi32>} : () -> tensor<4xi32>
  %0 = "tf.Transpose"(%x, %p) : (tensor<1x2x4x6xf32>, tensor<4xi32>) -> tensor<1x4x6x2xf32>
  %1 = "tf.MaxPool"(%0) {ksize = [1, 2, 3, 1], padding = "VALID", strides = [1, 1, 1, 1]} : (tensor<1x4x6x2xf32>) -> tensor<1x3x4x2xf32>
  return %1 : tensor<1x3x4x2xf32>
}

// The axes that survive change their order, so a transpose has to stay.
// END-LABEL: @into_a_mean_of_one_axis
// END:       "tf.Mean"(%arg0, {{.*}} -> tensor<2x4xf32>
// END:       "tf.Transpose"{{.*}} -> tensor<4x2xf32>
func.func @into_a_mean_of_one_axis(%x: tensor<2x3x4xf32>) -> tensor<4x2xf32> {
  %p = "tf.Const"() {value = dense<[2, 0, 1]> : tensor<3xi32>} : () -> tensor<3xi32>
  %axis = "tf.Const"() {value = dense<2> : tensor<1xi32>} : () -> tensor<1xi32>
  %0 = "tf.Transpose"(%x, %p) : (tensor<2x3x4xf32>, tensor<3xi32>) -> tensor<4x2x3xf32>
  %1 = "tf.Mean"(%0, %axis) : (tensor<4x2x3xf32>, tensor<1xi32>) -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}
