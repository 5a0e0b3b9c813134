// RUN: litesmith opt %s -tfl-default-quant -tfl-quantize | FileCheck %s
// RUN: litesmith opt %s -tfl-default-quant="is-signed=true" -tfl-quantize -tfl-modify-io-nodes="test-io-types=uint8,int8" | FileCheck %s --check-prefix=EDGES
// NO-NUMERICS: the default range is for trying a model out, and clips

// CHECK-LABEL: @conv
// CHECK: "tfl.conv_2d"(%arg0, %arg1, %arg2){{.*}} -> tensor<1x112x112x32x!quant.uniform<u8:f32, 0.0078431372549019607:128>>
func.func private @conv(%x: tensor<1x224x224x3x!quant.uniform<u8:f32, 1.0>>, %w: tensor<32x3x3x3x!quant.uniform<u8<1:255>:f32, 1.0>>, %b: tensor<32x!quant.uniform<i32:f32, 1.0>>) -> tensor<1x112x112x32xf32> {
  %0 = "tfl.dequantize"(%x) : (tensor<1x224x224x3x!quant.uniform<u8:f32, 1.0>>) -> tensor<1x224x224x3xf32>
  %1 = "tfl.dequantize"(%w) : (tensor<32x3x3x3x!quant.uniform<u8<1:255>:f32, 1.0>>) -> tensor<32x3x3x3xf32>
  %2 = "tfl.dequantize"(%b) : (tensor<32x!quant.uniform<i32:f32, 1.0>>) -> tensor<32xf32>
  %3 = "tfl.conv_2d"(%0, %1, %2) {padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32} : (tensor<1x224x224x3xf32>, tensor<32x3x3x3xf32>, tensor<32xf32>) -> tensor<1x112x112x32xf32>
  return %3 : tensor<1x112x112x32xf32>
}

// EDGES:      @main(%arg0: tensor<2x!quant.uniform<u8:f32, 0.0078431372549019607:127>>) -> tensor<2x!quant.uniform<i8:f32, 0.0078431372549019607:-1>>
// EDGES-NEXT: "tfl.quantize"(%arg0)
// EDGES-NEXT: "tfl.mul"
// EDGES-NEXT: return
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.mul"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
