from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Dense, Quantization, dtypes
from litesmith.passes.optimize.dense import DENSE
from support.rules import rule_tests, untested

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


def test_every_rule_has_a_test():
    assert untested(RULES) == []
