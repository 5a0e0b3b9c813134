from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import quantize, quantized_constant
from litesmith.ir import Dense, Quantization, dtypes, rewrite
from litesmith.ir.text import parse
from litesmith.passes.optimize.dense import DENSE
from support.rules import op_names, rule_tests, untested

RULES = DENSE
rule = rule_tests(RULES)


@rule("each matrix of the batch has weights of its own")
def test_matmul_by_weights_as_dense(g, miss):
    return g.matmul(g.input(2, 4, 3), g.weights(1 + miss, 4, 5), adj_x=True)


@rule("the hybrid kernel takes floats, and symmetric weights with a scale for each unit")
def test_matmul_by_integer_weights_as_dense(g, miss):
    quant = Quantization(dtypes.I8, (0.5,), (int(miss),))
    weights = quantized_constant(g, Dense.of([[1, -2], [3, 4], [5, 6]], dtypes.I8), quant)
    return g.matmul(g.input(4, 2), g.transpose(weights, [1, 0]))


@rule("it has a bias, or its input is not a sequence of single features")
def test_dense_of_one_feature_as_mul(g, miss):
    return g.fully_connected(g.input(2, 3, 1), g.weights(4, 1), g.weights(4) if miss else None)


@rule("kernels are slower or missing for a broadcast of more than four axes")
def test_dense_of_one_feature_as_mul__rank(g, miss):
    return g.fully_connected(g.input(*[2] * (3 + miss), 1), g.weights(4, 1))


@rule("no transpose swaps just the last two axes")
def test_absorb_transposed_operand(g, miss):
    return g.matmul(g.input(3, 3, 3), g.transpose(g.input(3, 3, 3), [2, 1, 0] if miss else [0, 2, 1]))


@rule("no transpose swaps just the last two axes")
def test_absorb_transposed_result(g, miss):
    return g.transpose(g.matmul(g.input(2, 3, 4), g.input(2, 5, 4), adj_y=True), [1, 0, 2] if miss else [0, 2, 1])


@rule("delegates want the last axis to be the depth")
def test_drop_reshape_before_dense(g, miss):
    return g.dense(g.reshape(g.input(2, 3, 4), [2, 12] if miss else [6, 4]))


@rule("it neither restores nor flattens the leading axes")
def test_drop_reshape_after_dense(g, miss):
    rows = g.op(tfl.FullyConnected, g.input(2, 3, 4), g.weights(5, 4), None)
    return g.reshape(rows, [3, 2, 5] if miss else [2, 3, 5])


@rule("the transpose moves elements between rows")
def test_fold_flattened_transpose_into_weights(g, miss):
    return g.dense(g.reshape(g.transpose(g.input(2, 2, 3, 4), [1, 3, 0, 2] if miss else [0, 3, 1, 2]), [2, 24]))


@rule("the weights are no symmetric matrix with one scale, or the input is transposed")
def test_integer_matmul_as_dense(g, miss):
    activations = Quantization(dtypes.I8, (0.1,), (5,))
    stored = Dense.of([[1, -2, 7], [3, 4, -8]], dtypes.I4)
    weights = quantized_constant(g, stored, Quantization(dtypes.I4, (0.25,), (miss,)))
    x = quantize(g, g.input(2, 4, 2), activations)
    return g.op(tfl.BatchMatMul, x, weights, type=x.type.with_shape(None))


@rule("the reshapes do more than merge the rows and part them")
def test_drop_reshapes_around_product(g, miss):
    product = g.matmul(g.reshape(g.input(2, 3, 4), [6, 4]), g.input(4, 5))
    return g.reshape(product, [3, 2, 5] if miss else [2, 3, 5])


@rule("the layer regroups its input, has over four axes, or is quantized")
def test_leave_flattening_to_reshape(g, miss):
    x = g.input(2, 3, 8 if miss else 4)
    return g.reshape(g.op(tfl.FullyConnected, x, g.weights(5, 4), None, keep_num_dims=False), [1, -1])


def test_weights_without_data_stay_with_their_product():
    text = """func.func @main(%x: tensor<2x4xf32>) -> tensor<2x3xf32> {
      %w = arith.constant dense_resource<__elided__> : tensor<4x3xf32>
      %0 = "tfl.batch_matmul"(%x, %w) : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
      return %0 : tensor<2x3xf32>
    }"""
    module = parse(text, "model.mlir")
    assert list(rewrite(module, DENSE).skipped.values())
    assert op_names(module) == ["batch_matmul"]


def test_every_rule_has_a_test():
    assert untested(RULES) == []
