// RUN: litesmith opt %s -tfl-target-annotation=device-specs=GPU -tfl-get-op-cost | FileCheck %s --check-prefix=COST
// RUN: litesmith opt %s -tfl-tac-filter='skip-functions=convolution|quantized include-functions=quant skip-ops=^kept' -tfl-target-annotation=device-specs=NNAPI | FileCheck %s --check-prefix=FILTER
// RUN: litesmith opt %s -tfl-target-annotation=device-specs=GPU -tfl-raise-target-subgraphs -tfl-fold-constants-to-subgraph -tfl-get-alternative-subgraph='device-specs=GPU keep-rounding' -tfl-compute-cost -tfl-pick-subgraphs
// NO-NUMERICS @convolution: its batch of 256 makes it slow, and the pipeline's tests run convolutions

// 2 * 432 * 262144 + 4194304 operations, at 0.2 each.
// COST-LABEL: @convolution
// COST-NEXT: tac.cost = 0x4C300000 : f32, tac.device = "GPU", tac.inference_type = "FLOAT"
// FILTER-LABEL: @convolution
// FILTER-NOT: tac.device
// CHECK-LABEL: @convolution
// CHECK-NEXT: call @func_0_GPU_FLOAT
func.func @convolution(%x: tensor<256x32x32x3xf32>, %w: tensor<16x3x3x3xf32>, %b: tensor<16xf32>) -> tensor<256x32x32x16xf32> {
  %0 = "tfl.conv_2d"(%x, %w, %b) {padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}
      : (tensor<256x32x32x3xf32>, tensor<16x3x3x3xf32>, tensor<16xf32>) -> tensor<256x32x32x16xf32>
  return %0 : tensor<256x32x32x16xf32>
}

// The second add cannot join the first: their subgraph would wait for the floor, which waits for it.
// FILTER-LABEL: @detour
// FILTER-NEXT: tac.device = "NNAPI"
// FILTER-NEXT: "tfl.floor"(%0) {tac.skip_target_annotation}
// CHECK-LABEL: @detour
// CHECK-NEXT: call @func_1_CPU_FLOAT
// CHECK-NEXT: call @func_3_CPU_FLOAT
// CHECK-NEXT: call @func_2_CPU_FLOAT
// CHECK-NEXT: call @func_4_CPU_FLOAT
func.func @detour(%x: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = tfl.add %x, %x {fused_activation_function = "NONE"} : tensor<4xf32>
  %1 = "tfl.floor"(%0) : (tensor<4xf32>) -> tensor<4xf32> loc("kept/floor")
  %2 = tfl.add %0, %1 {fused_activation_function = "NONE"} : tensor<4xf32>
  %3 = "tfl.pack"(%2, %x) {axis = 0 : i32, values_count = 2 : i32} : (tensor<4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %3 : tensor<2x4xf32>
}

// COST-LABEL: @quantized
// COST-NEXT: tac.cost = 1.200000e+00 : f32, tac.device = "CPU", tac.inference_type = "QUANTIZED_INT8"
// FILTER-LABEL: @quantized
// FILTER-NEXT: tac.device = "NNAPI"
// CHECK-LABEL: @quantized
// CHECK-NEXT: call @func_5_GPU_FLOAT
// CHECK-LABEL: func.func private @func_5_GPU_FLOAT
// CHECK-NEXT: tfl.dequantize
// CHECK-NEXT: tfl.mul
// CHECK-NEXT: tfl.quantize
// CHECK-NEXT: tfl.dequantize
// CHECK-NEXT: tfl.add
// CHECK-NEXT: tfl.quantize
func.func @quantized(%x: tensor<4x!quant.uniform<i8:f32, 0.05>>) -> tensor<4x!quant.uniform<i8:f32, 0.05>> {
  %0 = tfl.mul %x, %x {fused_activation_function = "NONE"} : tensor<4x!quant.uniform<i8:f32, 0.05>>
  %1 = tfl.add %0, %x {fused_activation_function = "NONE"} : tensor<4x!quant.uniform<i8:f32, 0.05>>
  return %1 : tensor<4x!quant.uniform<i8:f32, 0.05>>
}
