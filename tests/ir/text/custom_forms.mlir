// RUN: litesmith opt %s --split-input-file

// CHECK: // litesmith MLIR text, format 1
// CHECK-LABEL: func.func private @declared(tensor<?xf32> {tf.name = "x"}) -> (tensor<*xf32>, i32)
func.func private @declared(tensor<?xf32> {tf.name = "x"}) -> (tensor<*xf32>, i32)

// CHECK-LABEL: func.func @arith(%arg0: tensor<2xf32>) -> (tensor<2xi1>, tensor<2xi32>)
// CHECK-NEXT: %cst = arith.constant dense<[1.000000e+00, -2.500000e-01]> : tensor<2xf32>
// CHECK-NEXT: %0 = "arith.addf"(%arg0, %cst) {fastmath = #arith.fastmath<fast>}
// CHECK-NEXT: %1 = "arith.cmpf"(%0, %cst) {predicate = 4 : i64} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
// CHECK-NEXT: %2 = "arith.fptosi"(%0) : (tensor<2xf32>) -> tensor<2xi32>
func.func @arith(tensor<2xf32>) -> (tensor<2xi1>, tensor<2xi32>) {
^bb0(%x: tensor<2xf32>):
  %c = arith.constant dense<[1.0, -0.25]> : tensor<2xf32>
  %sum = arith.addf %x, %c fastmath<fast> : tensor<2xf32>
  %less = arith.cmpf olt, %sum, %c : tensor<2xf32>
  %whole = arith.fptosi %sum : tensor<2xf32> to tensor<2xi32>
  func.return %less, %whole : tensor<2xi1>, tensor<2xi32>
}

// -----

!activations = tensor<2x!quant.uniform<u8<1:255>:f32, 0.1:3>>
#options = {depth = 3 : i32}

// Aliases are resolved, properties become attributes, and what we do not know passes through.
// CHECK-LABEL: @unknown
// CHECK-NEXT: %0:2 = "acme.blend"(%arg0) ({
// CHECK-NEXT: ^bb0(%arg1: !acme.cell<4, "a>b">):
// CHECK-NEXT: "acme.done"() : () -> ()
// CHECK-NEXT: }) {flag, mode = #acme.mode<fast | loose>, options = {depth = 3 : i32}}
// CHECK-SAME: (tensor<2x!quant.uniform<u8<1:255>:f32, 1.000000e-01:3>>) -> (tensor<2xf32>, tensor<2xf32>)
// CHECK-NEXT: %1 = "tfl.add"(%0#0, %0#1) {fused_activation_function = "RELU"}
func.func @unknown(%x: !activations) -> tensor<2xf32> {
  %a, %b = "acme.blend"(%x) <{options = #options}> ({
  ^entry(%cell: !acme.cell<4, "a>b">):
    acme.done
  }) {mode = #acme.mode<fast | loose>, flag} : (!activations) -> (tensor<2xf32>, tensor<2xf32>) loc(#here)
  %0 = tfl.add %a, %b {fused_activation_function = "RELU"} : tensor<2xf32>
  return %0 : tensor<2xf32>
}
#here = loc("model.py":3:4)

// -----

// CHECK-LABEL: @replicated
// CHECK-NEXT: %0:2 = "tf_device.replicate"(%arg0, %arg1, %arg0) ({
// CHECK-NEXT: ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
// CHECK-NEXT: "tf_device.return"(%arg2)
// CHECK-NEXT: }) {n = 2 : i32, operandSegmentSizes = array<i32: 2, 1>}
func.func @replicated(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %0:2 = tf_device.replicate(%a as %shared: tensor<f32>, [%a, %b] as %own: tensor<f32>) {n = 2 : i32} {
    tf_device.return %own : tensor<f32>
  }
  return %0#1 : tensor<f32>
}

// -----

// CHECK-LABEL: @v1_loop
// CHECK: %1:3 = "tf_executor.NextIteration.Source"() : () -> (tensor<i32>, !tf_executor.token, !tf_executor.control)
// CHECK: %2:2 = "tf_executor.Enter"(%arg0) {frame_name = "loop", is_constant = false, parallel_iterations = 4 : i64}
// CHECK: %3:3 = "tf_executor.Merge"(%2#0, %1#0)
// CHECK: %5:3 = "tf_executor.Switch"(%3#0, %4#0)
// CHECK: "tf_executor.NextIteration.Sink"(%1#1, %5#1, %5#2)
func.func @v1_loop(%start: tensor<i32>, %goes_on: tensor<i1>) -> tensor<i32> {
  %result = tf_executor.graph {
    %next:3 = tf_executor.NextIteration.Source : tensor<i32>
    %enter:2 = tf_executor.Enter %start frame "loop" parallel_iterations 4 : tensor<i32>
    %merge:3 = tf_executor.Merge %enter#0, %next#0 : tensor<i32>
    %cond:2 = tf_executor.LoopCond %goes_on : tensor<i1>
    %switch:3 = tf_executor.Switch %merge#0, %cond#0 : tensor<i32>
    tf_executor.NextIteration.Sink [%next#1] %switch#1, %switch#2 : tensor<i32>
    %exit:2 = tf_executor.Exit %switch#0 : tensor<i32>
    tf_executor.fetch %exit#0 : tensor<i32>
  }
  return %result : tensor<i32>
}

// -----

// MLIR keeps the elements of a u8 constant in a signless i8.
// CHECK-LABEL: @unsigned_storage
// CHECK-NEXT: value = dense<[180, 1]> : tensor<2xui8>
func.func @unsigned_storage() -> tensor<2x!quant.uniform<u8:f32, 0.5>> {
  %0 = "tfl.pseudo_qconst"() {value = dense<[-76, 1]> : tensor<2xi8>} : () -> tensor<2x!quant.uniform<u8:f32, 0.5>>
  return %0 : tensor<2x!quant.uniform<u8:f32, 0.5>>
}

// CHECK-LABEL: @resources
// CHECK-NEXT: dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
// CHECK-NEXT: dense_resource<__elided__> : tensor<2xf32>
func.func @resources() -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = arith.constant dense_resource<weights> : tensor<2xf32>
  %1 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
{-# dialect_resources: {builtin: {weights: "0x040000000000803F00000040"}} #-}
