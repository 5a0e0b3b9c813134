// RUN: litesmith opt %s -tfl-prepare-tf -tfl-legalize-tf

// CHECK-LABEL: @transposed_convolution
// CHECK:       "tfl.transpose"{{.*}} -> tensor<1x3x3x32xf32>
// CHECK:       "tfl.transpose_conv"{{.*}}padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32{{.*}} -> tensor<15x28x28x1xf32>
func.func @transposed_convolution(%w: tensor<3x3x1x32xf32>, %y: tensor<15x14x14x32xf32>) -> tensor<15x28x28x1xf32> {
  %sizes = arith.constant dense<[15, 28, 28, 1]> : tensor<4xi32>
  %0 = "tf.Conv2DBackpropInput"(%sizes, %w, %y) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<4xi32>, tensor<3x3x1x32xf32>, tensor<15x14x14x32xf32>) -> tensor<15x28x28x1xf32>
  return %0 : tensor<15x28x28x1xf32>
}

// CHECK-LABEL: @depthwise
// CHECK:       "tfl.reshape"{{.*}} -> tensor<1x2x3x6xf32>
// CHECK:       "tfl.depthwise_conv_2d"{{.*}}depth_multiplier = 2 : i32
func.func @depthwise(%x: tensor<1x3x4x3xf32>, %w: tensor<2x3x3x2xf32>) -> tensor<1x2x2x6xf32> {
  %0 = "tf.DepthwiseConv2dNative"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]} : (tensor<1x3x4x3xf32>, tensor<2x3x3x2xf32>) -> tensor<1x2x2x6xf32>
  return %0 : tensor<1x2x2x6xf32>
}

// CHECK-LABEL: @filter_of_unknown_size
// CHECK:       "tf.Conv2D"
func.func @filter_of_unknown_size(%x: tensor<?x?x?x96xf32>, %w: tensor<3x3x96x?xf32>) -> tensor<?x?x?x?xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<?x?x?x96xf32>, tensor<3x3x96x?xf32>) -> tensor<?x?x?x?xf32>
  return %0 : tensor<?x?x?x?xf32>
}

// CHECK-LABEL: @hinted_rnn
// CHECK:       "tfl.unidirectional_sequence_rnn"(%arg0, %arg1, %arg2, %arg3, %arg4) {{.*}}"TANH", time_major = true
// NO-NUMERICS @hinted_rnn: TensorFlow has no kernel for the hint op
func.func @hinted_rnn(%x: tensor<5x1x2xf32>, %w: tensor<3x2xf32>, %u: tensor<3x3xf32>, %b: tensor<3xf32>, %h: tensor<1x3xf32>) -> tensor<5x1x3xf32> {
  %0:2 = "tf.UnidirectionalSequenceRnn"(%x, %w, %u, %b, %h) {_tflite_input_indices = [0, 1, 2, 3, 4]} : (tensor<5x1x2xf32>, tensor<3x2xf32>, tensor<3x3xf32>, tensor<3xf32>, tensor<1x3xf32>) -> (tensor<*xf32>, tensor<5x1x3xf32>)
  return %0#1 : tensor<5x1x3xf32>
}

// CHECK-LABEL: @hinted_rnn_whose_state_is_read
// CHECK:       "tf.UnidirectionalSequenceRnn"
func.func @hinted_rnn_whose_state_is_read(%x: tensor<5x1x2xf32>, %w: tensor<3x2xf32>, %u: tensor<3x3xf32>, %b: tensor<3xf32>, %h: tensor<1x3xf32>) -> tensor<*xf32> {
  %0:2 = "tf.UnidirectionalSequenceRnn"(%x, %w, %u, %b, %h) {_tflite_input_indices = [0, 1, 2, 3, 4]} : (tensor<5x1x2xf32>, tensor<3x2xf32>, tensor<3x3xf32>, tensor<3xf32>, tensor<1x3xf32>) -> (tensor<*xf32>, tensor<5x1x3xf32>)
  return %0#0 : tensor<*xf32>
}
