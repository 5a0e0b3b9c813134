// RUN: litesmith opt %s -quant-lift-quantizable-spots-as-functions
// RUN: litesmith opt %s -quant-lift-quantizable-spots-as-functions="target-opset=XLA skip-layers=head" | FileCheck %s --check-prefix=XLA
// RUN: litesmith opt %s -quant-lift-quantizable-spots-as-functions-drq="min-num-elements-for-weights=1024" | FileCheck %s --check-prefix=DRQ
// RUN: litesmith opt %s -quant-lift-quantizable-spots-as-functions -quant-insert-custom-aggregation-ops="test-case=HISTOGRAM_PERCENTILE" | FileCheck %s --check-prefix=MEASURED
// RUN: litesmith opt %s -quant-lift-quantizable-spots-as-functions -quant-add-dump-tensor-op="debugger_type=float_per_layer" | FileCheck %s --check-prefix=DUMPED

// CHECK-LABEL: @main
// CHECK: "tf.PartitionedCall"{{.*}}_tfl_quant_trait = "fully_quantizable"{{.*}}f = @composite_conv2d_with_bias_and_relu6_fn_1
// CHECK: f = @composite_depthwise_conv2d_fn_1
// CHECK: "tf.Relu"
// CHECK: f = @composite_conv2d_fn_1
// CHECK-LABEL: private @composite_conv2d_with_bias_and_relu6_fn_1
// CHECK-SAME: tf_quant.composite_function
// CHECK-NEXT: attr_map = "0:strides,1:use_cudnn_on_gpu,2:padding,3:explicit_paddings,4:dilations"
// CHECK-NEXT: "tf.BiasAdd"
// CHECK-NEXT: "tf.Relu6"

// XLA: _tfl_quant_trait{{.*}}f = @composite_conv2d_with_bias_and_relu6_fn_1
// XLA-NOT: _tfl_quant_trait
// XLA: left_in_float = "left out by name"

// DRQ: _tfl_quant_trait{{.*}}f = @composite_conv2d_fn_2
// DRQ-NEXT: "tf.BiasAdd"
// DRQ-NOT: _tfl_quant_trait
// DRQ: f = @composite_conv2d_fn_1{{.*}}"fewer than 1024 weights"

// MEASURED: "tf.CustomAggregator"(%arg0) {calibration_method = 3 : i32, id = "composite_conv2d_with_bias_and_relu6_fn_1_arg_0_calibration_method_3"
// MEASURED-SAME: num_bins = 512 : i32{{.*}}tensor<512xi64>
// MEASURED: id = "composite_conv2d_fn_1_calibration_method_3"

// DUMPED: %[[INT:.*]] = "tf.PartitionedCall"{{.*}}f = @composite_conv2d_with_bias_and_relu6_fn_1}
// DUMPED: "tf.DumpTensor"(%[[INT]]){{.*}}file_name = "quantized_tensor_data.pb"
// DUMPED: %[[FLOAT:.*]] = "tf.PartitionedCall"{{.*}}f = @composite_conv2d_with_bias_and_relu6_fn_1_0}
// DUMPED: "tf.DumpTensor"(%[[FLOAT]]){{.*}}file_name = "unquantized_tensor_data.pb"
// DUMPED: "tf.PartitionedCall"(%[[FLOAT]],
func.func @main(%x: tensor<1x3x4x512xf32>) -> (tensor<1x3x2x3xf32>, tensor<1x3x2x2xf32>) {
  %large = "tf.Const"() {value = dense<0.01> : tensor<2x3x512x2xf32>} : () -> tensor<2x3x512x2xf32>
  %b = "tf.Const"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %thin = "tf.Const"() {value = dense<0.5> : tensor<2x3x2x1xf32>} : () -> tensor<2x3x2x1xf32>
  %small = "tf.Const"() {value = dense<0.5> : tensor<2x3x2x3xf32>} : () -> tensor<2x3x2x3xf32>
  %0 = "tf.Conv2D"(%x, %large) {padding = "SAME", strides = [1, 1, 2, 1]} : (tensor<1x3x4x512xf32>, tensor<2x3x512x2xf32>) -> tensor<1x3x2x2xf32>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<1x3x2x2xf32>, tensor<2xf32>) -> tensor<1x3x2x2xf32>
  %2 = "tf.Relu6"(%1) : (tensor<1x3x2x2xf32>) -> tensor<1x3x2x2xf32>
  // Its result is needed too, so the Relu stays outside.
  %3 = "tf.DepthwiseConv2dNative"(%2, %thin) {padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x3x2x2xf32>, tensor<2x3x2x1xf32>) -> tensor<1x3x2x2xf32>
  %4 = "tf.Relu"(%3) : (tensor<1x3x2x2xf32>) -> tensor<1x3x2x2xf32>
  %5 = "tf.Conv2D"(%4, %small) {padding = "SAME", strides = [1, 1, 1, 1]} : (tensor<1x3x2x2xf32>, tensor<2x3x2x3xf32>) -> tensor<1x3x2x3xf32> loc("head")
  return %5, %3 : tensor<1x3x2x3xf32>, tensor<1x3x2x2xf32>
}
