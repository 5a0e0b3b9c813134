// RUN: litesmith opt %s -tfl-runtime-verify --split-input-file --verify-diagnostics

func.func @every_blocker_at_once(%x: tensor<2xf64>, %y: tensor<1x1x1x1x1x2xf32>, %pads: tensor<6x2xi32>) -> (tensor<2xf64>, tensor<*xf32>, tensor<2xf64>) {
  // expected-error @+1 {{ADD on litert does not take f64}}
  %0 = "tfl.add"(%x, %x) : (tensor<2xf64>, tensor<2xf64>) -> tensor<2xf64>
  // expected-error @+1 {{PAD on litert does not take rank 6, only up to 5}}
  %1 = "tfl.pad"(%y, %pads) : (tensor<1x1x1x1x1x2xf32>, tensor<6x2xi32>) -> tensor<*xf32>
  // expected-error @+1 {{NoSuchOp has no builtin TFLite operator}}
  %2 = "tf.NoSuchOp"(%x) : (tensor<2xf64>) -> tensor<2xf64>
  return %0, %1, %2 : tensor<2xf64>, tensor<*xf32>, tensor<2xf64>
}

// -----

func.func @inside_a_region(%go: tensor<i1>, %x: tensor<2xi32>) -> tensor<2xi32> {
  %0 = "tfl.if"(%go) ({
    // expected-error @+1 {{SQUARE on litert does not take i32, only f32}}
    %1 = "tfl.square"(%x) : (tensor<2xi32>) -> tensor<2xi32>
    "tfl.yield"(%1) : (tensor<2xi32>) -> ()
  }, {
    "tfl.yield"(%x) : (tensor<2xi32>) -> ()
  }) : (tensor<i1>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}
