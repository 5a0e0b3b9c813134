// RUN: litesmith opt %s --split-input-file -tf-layout-assignment | FileCheck %s

module attributes {tf.devices = {"/device:GPU:0" = #tf_type.gpu_device_metadata<cc_major = 7, cc_minor = 0>}} {
  // CHECK-LABEL: @float
  // CHECK:       "tf.Conv2D"{{.*}}data_format = "NCHW"
  func.func @float(%x: tensor<1x4x4x4xf32>, %w: tensor<3x3x4x4xf32>) -> tensor<1x4x4x4xf32> {
    %0 = "tf.Conv2D"(%x, %w) {data_format = "NHWC", padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x4x4xf32>, tensor<3x3x4x4xf32>) -> tensor<1x4x4x4xf32>
    return %0 : tensor<1x4x4x4xf32>
  }

  // CHECK-LABEL: @pointwise
  // CHECK:       "tf.Conv2D"{{.*}}data_format = "NHWC"
  func.func @pointwise(%x: tensor<1x4x4x4xf32>, %w: tensor<1x1x4x4xf32>) -> tensor<1x4x4x4xf32> {
    %0 = "tf.Conv2D"(%x, %w) {data_format = "NCHW", padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x4x4xf32>, tensor<1x1x4x4xf32>) -> tensor<1x4x4x4xf32>
    return %0 : tensor<1x4x4x4xf32>
  }

  // CHECK-LABEL: @half_on_tensor_cores
  // CHECK:       "tf.Conv2D"{{.*}}data_format = "NHWC"
  func.func @half_on_tensor_cores(%x: tensor<1x4x4x4xf16>, %w: tensor<3x3x4x4xf16>) -> tensor<1x4x4x4xf16> {
    %0 = "tf.Conv2D"(%x, %w) {data_format = "NCHW", padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x4x4xf16>, tensor<3x3x4x4xf16>) -> tensor<1x4x4x4xf16>
    return %0 : tensor<1x4x4x4xf16>
  }
}

// -----

module attributes {tf.devices = {"/device:GPU:0" = #tf_type.gpu_device_metadata<cc_major = 6, cc_minor = 0>}} {
  // CHECK-LABEL: @half_on_an_older_gpu
  // CHECK:       "tf.Conv2D"{{.*}}data_format = "NCHW"
  func.func @half_on_an_older_gpu(%x: tensor<1x4x4x4xf16>, %w: tensor<3x3x4x4xf16>) -> tensor<1x4x4x4xf16> {
    %0 = "tf.Conv2D"(%x, %w) {data_format = "NHWC", padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x4x4xf16>, tensor<3x3x4x4xf16>) -> tensor<1x4x4x4xf16>
    return %0 : tensor<1x4x4x4xf16>
  }
}

// -----

module attributes {tf.devices = {"/device:CPU:0" = {}}} {
  // CHECK-LABEL: @no_gpu
  // CHECK:       "tf.Conv2D"{{.*}}data_format = "NHWC"
  func.func @no_gpu(%x: tensor<1x4x4x4xf32>, %w: tensor<3x3x4x4xf32>) -> tensor<1x4x4x4xf32> {
    %0 = "tf.Conv2D"(%x, %w) {data_format = "NHWC", padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x4x4x4xf32>, tensor<3x3x4x4xf32>) -> tensor<1x4x4x4xf32>
    return %0 : tensor<1x4x4x4xf32>
  }
}
