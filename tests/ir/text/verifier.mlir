// RUN: litesmith opt %s --split-input-file --verify-diagnostics

func.func @input_rank(%x: tensor<8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires operands to be 4D tensor}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]}
      : (tensor<8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @filter_rank(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires operands to be 4D tensor}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @three_axes(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires operands to be 5D tensor}}
  %0 = "tf.Conv3D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @stride_count(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires strides attribute length to be 4}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @zero_stride(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires positive strides}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 0, 1, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @dilation_count(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires dilations attribute length to be 4}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1], dilations = [1, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @zero_dilation(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires positive dilations}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1], dilations = [1, 1, 0, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @padding_count(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires explicit_paddings attribute length to be 8}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "EXPLICIT", strides = [1, 1, 1, 1], explicit_paddings = [1, 1, 1, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @negative_padding(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires non negative explicit paddings}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "EXPLICIT", strides = [1, 1, 1, 1], explicit_paddings = [0, 0, 1, -1, 1, 1, 0, 0]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @channels(%x: tensor<1x8x8x4xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires the number of input channels to be divisible by the number of filter input channels; found 4 and 3, respectively}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]}
      : (tensor<1x8x8x4xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @result(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<1x6x6x2xf32> {
  // expected-error @+1 {{inferred type(s) 'tensor<1x8x8x2xf32>' are incompatible with return type(s) of operation 'tensor<1x6x6x2xf32>'}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<1x6x6x2xf32>
  return %0 : tensor<1x6x6x2xf32>
}

// -----

func.func @window(%x: tensor<1x1x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{larger than its input}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "VALID", strides = [1, 1, 1, 1]}
      : (tensor<1x1x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @format(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{attribute 'data_format' failed to satisfy constraint: 'NHWC' or 'NCHW' convnet data format}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1], data_format = "HWCN"}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @no_padding(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires attribute 'padding'}}
  %0 = "tf.Conv2D"(%x, %w) {strides = [1, 1, 1, 1]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @strides_of_words(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{has operands or attributes that make no sense}}
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = ["a", "b", "c", "d"]}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// What is not known passes.
func.func @unknown(%x: tensor<?x?x?x96xf32>, %w: tensor<3x3x96x?xf32>) -> tensor<?x?x?x?xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 1, 1, 1]}
      : (tensor<?x?x?x96xf32>, tensor<3x3x96x?xf32>) -> tensor<?x?x?x?xf32>
  return %0 : tensor<?x?x?x?xf32>
}
func.func @unranked(%x: tensor<16x224x224x3xf32>, %w: tensor<*xf32>) -> tensor<16x?x?x?xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "SAME", strides = [1, 2, 2, 1]}
      : (tensor<16x224x224x3xf32>, tensor<*xf32>) -> tensor<16x?x?x?xf32>
  return %0 : tensor<16x?x?x?xf32>
}
func.func @empty(%x: tensor<1x2x8x3xf32>, %w: tensor<3x3x3x2xf32>) -> tensor<1x0x6x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) {padding = "VALID", strides = [1, 1, 1, 1]}
      : (tensor<1x2x8x3xf32>, tensor<3x3x3x2xf32>) -> tensor<1x0x6x2xf32>
  return %0 : tensor<1x0x6x2xf32>
}

// -----

func.func @too_early(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{operand #0 does not dominate this use}}
  %0 = "tf.Abs"(%1) : (tensor<f32>) -> tensor<f32>
  %1 = "tf.Abs"(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @twice() {
  func.call @nowhere() : () -> ()
  // expected-error-re @above {{'{{[a-z]+}}' does not reference a valid function}}
  return
}
func.func @twice() {  // expected-error {{redefines the symbol @twice}}
  return
}

// -----

func.func @bare_op_in_graph(%x: tensor<f32>) {
  tf_executor.graph {
    // expected-error @+1 {{is not allowed directly inside a tf_executor.graph}}
    %0 = "tf.Abs"(%x) : (tensor<f32>) -> tensor<f32>
  }
  return
}

// -----

func.func @tfl_input_rank(%x: tensor<8x8x3xf32>, %w: tensor<2x3x3x3xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires x to be a 4D tensor, but found tensor<8x8x3xf32>}}
  %0 = "tfl.conv_2d"(%x, %w) {padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}
      : (tensor<8x8x3xf32>, tensor<2x3x3x3xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @tfl_filter_rank(%x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires filter to be a 4D tensor, but found tensor<3x3x3xf32>}}
  %0 = "tfl.depthwise_conv_2d"(%x, %w) {padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}
      : (tensor<1x8x8x3xf32>, tensor<3x3x3xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @tfl_pool_rank(%x: tensor<8x8x3xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires x to be a 4D tensor}}
  %0 = "tfl.max_pool_2d"(%x) {filter_height = 2 : i32, filter_width = 2 : i32, padding = "SAME", stride_h = 1 : i32,
      stride_w = 1 : i32} : (tensor<8x8x3xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

func.func @tfl_weights_rank(%x: tensor<2x3xf32>, %w: tensor<3xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{requires filter to be a 2D tensor}}
  %0 = "tfl.fully_connected"(%x, %w) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
