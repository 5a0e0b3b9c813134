"""Each rule on broadcasts, selects, regrouped axes and rounded weights: a match, and a near miss."""

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantize, quantized_constant
from litesmith.ir import Dense, Quantization, Type, dtypes, op_class
from litesmith.passes.optimize.broadcasts import BROADCASTS
from litesmith.passes.optimize.regrouping import REGROUPING
from litesmith.passes.optimize.rounded_weights import ROUNDED_WEIGHTS, ROUNDING_LAST
from litesmith.passes.optimize.selects import SELECTS
from support.rules import rule_tests, untested

RULES = BROADCASTS + SELECTS + REGROUPING + ROUNDED_WEIGHTS + ROUNDING_LAST
rule = rule_tests(RULES)
PER_CHANNEL = Quantization(dtypes.I8, (0.02, 0.03, 0.01), (0, 0, 0), axis=0, narrowed=(-127, 127))


@rule
def test_dequantize_before_broadcast(g, miss):
    spread = g.broadcast_to(quantize(g, g.input(1, 3), Quantization(dtypes.I8, (0.05,), (3,))), [4, 3])
    return [dequantize(g, spread), *[spread] * miss]


@rule
def test_rearrange_before_rounding(g, miss):
    x = g.input(2, 3)
    rounded = dequantize(g, quantize(g, g.exp(x) if miss else x, Quantization(dtypes.I8, (0.05,), (3,))))
    return g.transpose(rounded, [1, 0])


@rule
def test_rearrange_before_fake_quant(g, miss):
    kind = op_class("tf.FakeQuantWithMinMaxVars" + "PerChannel" * miss)
    top = g.exp(g.input(3) if miss else g.input())
    return g.transpose(g.op(kind, g.input(3, 3), g.neg(top), top), [1, 0])


@rule
def test_sink_broadcast(g, miss):
    return g.sub(g.input(*((4, 3) if miss else (3,))), g.broadcast_to(g.input(1, 3), [4, 3]))


@rule
def test_sink_broadcast__through_a_cast(g, miss):
    spread = g.broadcast_to(g.input(3, dtype=dtypes.I8), [4, 3])
    return [g.cast(spread, dtypes.F32), spread] if miss else g.cast(spread, dtypes.F32)


@rule
def test_reduce_before_broadcast(g, miss):
    return g.sum(g.broadcast_to(g.input(1, 3, 2), [4, 3, 2]), 0 if miss else 1)


@rule
def test_select_by_broadcasting(g, miss):
    condition = g.input(*((3,) if miss else (3, 3)), dtype=dtypes.BOOL)
    return g.op(tfl.Select, condition, g.broadcast_to(g.input(3), [3, 3]), g.input(3, 3))


@rule
def test_mask_rows_once(g, miss):
    mask = g.input(2, 4, 3 if miss else 1, dtype=dtypes.BOOL)
    return g.where(mask, 0.0, g.dense(g.where(mask, 0.0, g.input(2, 4, 3))))


@rule
def test_swap_negated_select(g, miss):
    condition = g.input(2, 3, dtype=dtypes.BOOL)
    return g.where(condition if miss else g.logical_not(condition), g.input(2, 3), g.input(3))


@rule
def test_drop_select_of_truth_values(g, miss):
    false = g.full([2, 3] if miss else [3], False, dtypes.BOOL)
    return g.where(g.input(3, dtype=dtypes.BOOL), false, g.full([3], True, dtypes.BOOL))


@rule
def test_compare_truth_values(g, miss):
    number = g.cast(g.input(9, dtype=dtypes.I8 if miss else dtypes.BOOL), dtypes.I32)
    return [g.equal(number, 0), g.less(0, number), g.greater_equal(number, 1), g.greater(1, number)]


@rule
def test_recognise_selected_leaky_relu(g, miss):
    x = g.input(2, 8)
    return g.where(g.less(x, 0.5 if miss else 0), g.mul(x, 0.1), x)


@rule
def test_recognise_selected_leaky_relu__per_channel(g, miss):
    x = g.input(1, 3, 3, 3)
    return g.where(g.greater(x, 0), x, g.mul(g.weights(3, 1) if miss else g.weights(1, 1, 3), x))


@rule
def test_recognise_elu(g, miss):
    x = g.input(2, 8)
    positive = g.greater(x, 0)
    return g.where(positive, x, g.sub(g.exp(g.where(positive, 0, x)), 2 if miss else 1))


@rule
def test_recognise_sigmoid(g, miss):
    return g.div(1, g.add(g.exp(g.neg(g.input(8))), g.full([2, 8] if miss else [8], 1, dtypes.F32)))


@rule
def test_recognise_spelled_out_log_softmax(g, miss):
    x = g.input(4, 4)
    return g.sub(x, g.log(g.sum(g.exp(x), 0 if miss else 1, keep_dims=True)))


@rule
def test_drop_relu_of_square(g, miss):
    return g.relu((g.sub if miss else g.squared_difference)(g.input(8), g.input(8)))


@rule
def test_merge_transposes_across_reshape(g, miss):
    turned = g.transpose(g.input(5, 1, 6), [2, 1, 0])
    return g.transpose(g.reshape(turned, [2, 15, 1, 1] if miss else [2, 3, 5, 1]), [0, 2, 3, 1])


@rule
def test_absorb_flattened_transpose(g, miss):
    turned = g.transpose(g.input(2, 3, 4), [1, 0, 2] if miss else [1, 2, 0])
    return g.matmul(g.input(5, 12), g.reshape(turned, [12, 2]))


@rule
def test_absorb_flattened_transpose__on_the_left(g, miss):
    turned = g.transpose(g.input(2, 3, 4), [2, 0, 1])
    return g.matmul(g.reshape(turned, [8, 3] if miss else [4, 6]), g.input(3 if miss else 6, 5))


@rule
def test_absorb_transpose_of_unflattened_product(g, miss):
    product = g.reshape(g.matmul(g.input(4, 5), g.input(5, 6)), [4, 2, 3])
    return g.transpose(product, [2, 0, 1] if miss else [1, 2, 0])


@rule
def test_keep_unit_batch_through_product(g, miss):
    product = g.matmul(g.reshape(g.input(4, 2, 3), [4, 6]), g.input(6, 5))
    return g.reshape(product, [2, 2, 5] if miss else [1, 4, 5])


@rule
def test_keep_unit_batch_through_product__of_the_operand(g, miss):
    product = g.matmul(g.reshape(g.input(*((2, 2, 6) if miss else (1, 4, 6))), [4, 6]), g.input(6, 5))
    return g.reshape(product, [2, 10])


@rule
def test_multiply_by_untransposed_matrix(g, miss):
    return g.fully_connected(g.input(2, 3, 4), g.transpose(g.input(4, 5), [1, 0]), g.weights(5) if miss else None)


@rule
def test_sum_instead_of_multiplying_by_ones(g, miss):
    return g.matmul(g.full([2 if miss else 1, 4], 1, dtypes.F32), g.input(3, 4, 5))


@rule
def test_let_dense_flatten_its_input(g, miss):
    rows = g.reshape(g.input(2, 3, 4), [1, 6, 4] if miss else [6, 4])
    return g.op(tfl.FullyConnected, rows, g.weights(3, 4), None, keep_num_dims=True)


@rule
def test_add_axes_after_arithmetic(g, miss):
    return g.sub(g.weights(2 if miss else 1, 1, 3), g.dense(g.input(2, 4)))


@rule
def test_drop_reshape_that_broadcasting_does(g, miss):
    return g.sub(g.reshape(g.input(3), [1, 3, 1] if miss else [1, 1, 3]), g.input(2, 3, 3))


@rule
def test_rejoin_unpacked_as_reshape(g, miss):
    return g.concat(g.unpack(g.input(2, 3, 4), 1), 0 if miss else 1)


@rule
def test_gather_before_widening(g, miss):
    table = g.input(6, 2, dtype=dtypes.F32 if miss else dtypes.I8)
    return g.gather(g.cast(table, dtypes.I32), g.ints([4, 0, 4]))


@rule
def test_take_fewer_of_top_k(g, miss):
    types = [Type(dtypes.F32, None), Type(dtypes.I32, None)]
    values, indices = g.results(op_class("tfl.topk_v2"), g.input(2, 9), g.ints(6), types=types)
    return [g.slice(values, [0, 0], [2, 3]), g.slice(indices, [0, int(miss)], [2, 3])]


@rule
def test_rearrange_weights_before_rounding(g, miss):
    rounded = dequantize(g, quantize(g, g.weights(3, 4), PER_CHANNEL))
    return g.reshape(rounded, [4, 3]) if miss else g.transpose(rounded, [1, 0])


@rule
def test_fold_scale_into_rounded_weights(g, miss):
    quant = Quantization(dtypes.I8, (0.02,), (0,)) if miss else PER_CHANNEL
    filter = dequantize(g, quantize(g, g.weights(3, 2, 2, 2), quant))
    convolved = g.op(tfl.Conv2D, g.input(1, 4, 4, 2), filter, g.weights(3), padding="SAME", stride_h=1, stride_w=1)
    return g.mul(convolved, [1.5, -2.0, 0.25])


@rule
def test_fold_scale_into_rounded_weights__that_are_stored(g, miss):
    stored = Dense.of(np.arange(-127, 125, 21).reshape(3, 4), dtypes.I8)
    filter = dequantize(g, quantized_constant(g, stored, PER_CHANNEL._replace(narrowed=None) if miss else PER_CHANNEL))
    return g.div(g.fully_connected(g.input(2, 4), filter), [1.5, -2.0, 0.25])


def test_every_rule_is_tested():
    assert untested(RULES) == []
