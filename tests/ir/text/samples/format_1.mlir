// litesmith MLIR text, format 1
module {
  func.func @main(%arg0: tensor<?x2xf32> {tf_saved_model.index_path = ["x"]} loc("x")) -> (tensor<?x1xf32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["serving_default"]} {
    %0 = "tfl.pseudo_qconst"() {qtype = tensor<1x2x!quant.uniform<i8<-127:127>:f32, 1.000000e-02>>, value = dense<[[127, -64]]> : tensor<1x2xi8>} : () -> tensor<1x2x!quant.uniform<i8<-127:127>:f32, 1.000000e-02>> loc("dense/kernel")
    %1 = "tfl.pseudo_const"() {value = dense<5.000000e-01> : tensor<1xf32>} : () -> tensor<1xf32> loc("dense/bias")
    %2 = "tfl.fully_connected"(%arg0, %0, %1) {asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<?x2xf32>, tensor<1x2x!quant.uniform<i8<-127:127>:f32, 1.000000e-02>>, tensor<1xf32>) -> tensor<?x1xf32> loc(fused["MatMul:", "dense/MatMul"("model.py":7:1)])
    return %2 : tensor<?x1xf32> loc("y")
  } loc("main")
} loc("model")
