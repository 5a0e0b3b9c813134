// RUN: litesmith opt %s -quant-raise-flex-fallback | FileCheck %s --check-prefixes=CHECK,DEFAULT
// RUN: litesmith opt %s -tfl-fallback-to-flex='mode=LEGACY_INTEGER' | FileCheck %s --check-prefixes=CHECK,LEGACY
// RUN: litesmith opt %s -quant-raise-flex-fallback -tfl-lift-tflite-flex-ops | FileCheck %s --check-prefix=LIFTED
// NO-NUMERICS: the reference interpreter does not run Flex ops

// LIFTED-NOT: tfl.custom

// CHECK-LABEL: @bytes_of_a_flex_op
// CHECK: custom_code = "FlexErf", custom_option = #tfl<const_bytes : "0x03457266001212034572661A002A070A0154120230013200000219151414042801">
// LIFTED: "tf.Erf"(%arg0) : (tensor<2xf32>)
func.func @bytes_of_a_flex_op(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Erf"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @the_legacy_mode_keeps_more
// DEFAULT: FlexSoftmax
// LEGACY: "tf.Softmax"
// CHECK: FlexLeakyRelu
// LIFTED: "tf.LeakyRelu"{{.*}}alpha = 2.500000e-01
func.func @the_legacy_mode_keeps_more(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %0 = "tf.Softmax"(%x) : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %1 = "tf.LeakyRelu"(%0) {alpha = 0.25 : f32} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}

// CHECK-LABEL: @what_fuses_later_stays
// CHECK-NOT: tfl.custom
// CHECK: return
func.func @what_fuses_later_stays(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %bias = "tf.Const"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %low = "tf.Const"() {value = dense<-1.0> : tensor<f32>} : () -> tensor<f32>
  %high = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.MatMul"(%x, %x) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = "tf.AddV2"(%bias, %0) : (tensor<2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %2 = "tf.Minimum"(%high, %1) : (tensor<f32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %3 = "tf.Maximum"(%2, %low) : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x2xf32>
  return %3 : tensor<2x2xf32>
}

// CHECK-LABEL: @near_misses
// DEFAULT: FlexAddV2
// DEFAULT: FlexMinimum
// DEFAULT: FlexMaximum
// LIFTED-NOT: tfl.custom
func.func @near_misses(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %bias = "tf.Const"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %low = "tf.Const"() {value = dense<-2.0> : tensor<f32>} : () -> tensor<f32>
  %high = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "tf.AddV2"(%x, %bias) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  %2 = "tf.Minimum"(%1, %high) : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x2xf32>
  %3 = "tf.Maximum"(%2, %low) : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x2xf32>
  return %3 : tensor<2x2xf32>
}
