"""Each rule on broadcasts, selects and regrouped axes: a match, and a near miss."""

import pytest

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantize
from litesmith.ir import Quantization, Type, dtypes, op_class, rewrite
from litesmith.passes.optimize.broadcasts import BROADCASTS
from litesmith.passes.optimize.regrouping import REGROUPING
from litesmith.passes.optimize.selects import SELECTS
from litesmith.passes.optimize.upsampling import UPSAMPLING
from support.rules import build, rule_tests, untested

RULES = BROADCASTS + SELECTS + REGROUPING + UPSAMPLING
rule = rule_tests(RULES)


@rule("the tensors do not share one scale")
def test_dequantize_before_broadcast(g, miss):
    quant = Quantization(dtypes.I8, (0.05,), (3,))
    wide = Type(dtypes.I8, None, quant._replace(scales=(0.1,)) if miss else quant)
    return dequantize(g, g.op(tfl.BroadcastTo, quantize(g, g.input(1, 3), quant), g.ints([4, 3]), type=wide))


@rule("the other operand has the full size")
def test_sink_broadcast(g, miss):
    return g.sub(g.input(*((4, 3) if miss else (3,))), g.broadcast_to(g.input(1, 3), [4, 3]))


@rule("the kernels do not take these types or ranks")
def test_sink_broadcast__through_a_cast(g, miss):
    return g.cast(g.broadcast_to(g.input(3, dtype=dtypes.I8), [4, 3]), dtypes.I16 if miss else dtypes.F32)


@rule("the broadcast adds axes, or repeats what is reduced")
def test_reduce_before_broadcast(g, miss):
    return g.sum(g.broadcast_to(g.input(1, 3, 2), [4, 3, 2]), 0 if miss else 1)


@rule("the condition picks rows, or SELECT_V2 has no such kernel")
def test_select_by_broadcasting(g, miss):
    condition = g.input(*((3,) if miss else (3, 3)), dtype=dtypes.BOOL)
    return g.op(tfl.Select, condition, g.broadcast_to(g.input(3), [3, 3]), g.input(3, 3))


@rule("the mask varies within a row, or broadcasts")
def test_mask_rows_once(g, miss):
    mask = g.input(2, 4, 3 if miss else 1, dtype=dtypes.BOOL)
    return g.where(mask, 0.0, g.dense(g.where(mask, 0.0, g.input(2, 4, 3))))


@rule("it is quantized")
def test_swap_negated_select(g, miss):
    type = Type(dtypes.I8, (2, 3), Quantization(dtypes.I8, (0.05,), (3,))) if miss else Type(dtypes.F32, (2, 3))
    x, y = (g.block.add_argument(type) for _ in range(2))
    return g.op(tfl.SelectV2, g.logical_not(g.input(3, dtype=dtypes.BOOL)), x, y, type=type)


@rule("one operand broadcasts the other to a larger shape")
def test_drop_select_of_truth_values(g, miss):
    false = g.full([2, 3] if miss else [3], False, dtypes.BOOL)
    return g.where(g.input(3, dtype=dtypes.BOOL), false, g.full([3], True, dtypes.BOOL))


@rule("the result is the same for 0 and 1, or is broadcast")
def test_compare_truth_values(g, miss):
    number, low = g.cast(g.input(9, dtype=dtypes.BOOL), dtypes.I32), 5 * miss
    return [g.equal(number, low), g.less(low, number), g.greater_equal(number, low + 1), g.greater(low + 1, number)]


@rule("the slope is neither one small number nor one for each channel")
def test_recognise_selected_leaky_relu(g, miss):
    x = g.input(2, 8)
    return g.where(g.less(x, 0), g.mul(x, 1.5 if miss else 0.1), x)


@rule("the slope is neither one small number nor one for each channel")
def test_recognise_selected_leaky_relu__per_channel(g, miss):
    x = g.input(1, 3, 3, 3)
    return g.where(g.greater(x, 0), x, g.mul(g.weights(3, 1) if miss else g.weights(1, 1, 3), x))


@rule("the exponential is of another tensor")
def test_recognise_elu(g, miss):
    x = g.input(2, 8)
    positive = g.greater(x, 0)
    return g.where(positive, x, g.sub(g.exp(g.where(positive, 0, g.input(2, 8) if miss else x)), 1))


@rule("one operand broadcasts the other to a larger shape")
def test_recognise_sigmoid(g, miss):
    return g.div(1, g.add(g.exp(g.neg(g.input(8))), g.full([2, 8] if miss else [8], 1, dtypes.F32)))


@rule("it does not reduce just the last axis of the same tensor, and keep that axis")
def test_recognise_spelled_out_log_softmax(g, miss):
    x = g.input(4, 4)
    return g.sub(x, g.log(g.sum(g.exp(x), 0 if miss else 1, keep_dims=True)))


@rule("the reshape both splits and merges axes")
def test_merge_transposes_across_reshape__that_merges(g, miss):
    turned = g.transpose(g.input(2, 3, 4, 5), [0, 3, 1, 2])
    return g.transpose(g.reshape(turned, [2, 10, 6] if miss else [2, 5, 12]), [0, 2, 1])


@rule("the reshape both splits and merges axes")
def test_merge_transposes_across_reshape(g, miss):
    turned = g.transpose(g.input(5, 1, 6), [2, 1, 0])
    return g.transpose(g.reshape(turned, [2, 15, 1, 1] if miss else [2, 3, 5, 1]), [0, 2, 3, 1])


@rule("the transpose does not swap the axes of the rows with those of the columns")
def test_absorb_flattened_transpose(g, miss):
    turned = g.transpose(g.input(2, 3, 4), [1, 0, 2] if miss else [1, 2, 0])
    return g.matmul(g.input(5, 12), g.reshape(turned, [12, 2]))


@rule("the transpose does not swap the axes of the rows with those of the columns")
def test_absorb_flattened_transpose__on_the_left(g, miss):
    turned = g.transpose(g.input(2, 3, 4), [2, 0, 1])
    return g.matmul(g.reshape(turned, [8, 3] if miss else [4, 6]), g.input(3 if miss else 6, 5))


@rule("the transpose does not swap the axes of the rows with those of the columns")
def test_absorb_transpose_of_unflattened_product(g, miss):
    product = g.reshape(g.matmul(g.input(4, 5), g.input(5, 6)), [4, 2, 3])
    return g.transpose(product, [2, 0, 1] if miss else [1, 2, 0])


@rule("both reshapes regroup elements")
def test_keep_unit_batch_through_product(g, miss):
    product = g.matmul(g.reshape(g.input(4, 2, 3), [4, 6]), g.input(6, 5))
    return g.reshape(product, [2, 2, 5] if miss else [1, 4, 5])


@rule("both reshapes regroup elements")
def test_keep_unit_batch_through_product__of_the_operand(g, miss):
    product = g.matmul(g.reshape(g.input(*((2, 2, 6) if miss else (1, 4, 6))), [4, 6]), g.input(6, 5))
    return g.reshape(product, [2, 10])


@rule("the layer has weights, a bias or an activation")
def test_multiply_by_untransposed_matrix(g, miss):
    return g.fully_connected(g.input(2, 3, 4), g.transpose(g.input(4, 5), [1, 0]), g.weights(5) if miss else None)


@rule("it is no plain product with one row")
def test_sum_instead_of_multiplying_by_ones(g, miss):
    return g.matmul(g.full([2 if miss else 1, 4], 1, dtypes.F32), g.input(3, 4, 5))


@rule("the input is no matrix")
def test_let_dense_flatten_its_input(g, miss):
    rows = g.reshape(g.input(2, 3, 4), [1, 6, 4] if miss else [6, 4])
    return g.op(tfl.FullyConnected, rows, g.weights(3, 4), None, keep_num_dims=True)


@rule("one operand broadcasts the other to a larger shape")
def test_add_axes_after_arithmetic(g, miss):
    return g.sub(g.weights(2 if miss else 1, 1, 3), g.dense(g.input(2, 4)))


@rule("the reshape does more than add leading axes")
def test_drop_reshape_that_broadcasting_does(g, miss):
    return g.sub(g.reshape(g.input(3), [1, 3, 1] if miss else [1, 1, 3]), g.input(2, 3, 3))


@rule("the cast does not widen integers")
def test_gather_before_widening(g, miss):
    table = g.input(6, 2, dtype=dtypes.F32 if miss else dtypes.I8)
    return g.gather(g.cast(table, dtypes.I32), g.ints([4, 0, 4]))


@rule("a user takes other elements")
def test_take_fewer_of_top_k(g, miss):
    types = [Type(dtypes.F32, None), Type(dtypes.I32, None)]
    values, indices = g.results(op_class("tfl.topk_v2"), g.input(2, 9), g.ints(6), types=types)
    return [g.slice(values, [0, 0], [2, 3]), g.slice(indices, [0, int(miss)], [2, 3])]


LOOK_ALIKES = {
    "a threshold other than 0": lambda g, x: g.where(g.less(x, 0.5), g.mul(x, 0.1), x),
    "exp(x) - 2": lambda g, x: g.where(g.greater(x, 0), x, g.sub(g.exp(x), 2)),
    "a cast of numbers": lambda g, x: g.equal(g.cast(x, dtypes.I32), 0),
    "a broadcast with two users": lambda g, x: [spread := g.broadcast_to(x, [4, 2, 8]), g.exp(spread)],
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_no_rule_matches(name):
    assert not rewrite(build(lambda g: LOOK_ALIKES[name](g, g.input(2, 8))), RULES).fired


@rule("it sums more than copies, or nothing")
def test_multiply_instead_of_summing_copies(g, miss):
    return g.sum(g.broadcast_to(g.input(3, 1), [2, 3, 5]), [1, 2] if miss else [2])


@rule("it has no axis of size 1")
def test_broadcast_without_unit_axes(g, miss):
    wide = g.broadcast_to(g.reshape(g.input(6), [1, 2, 1, 3, 1]), [1 + miss, 2, 4, 3, 1 + miss])
    return g.reshape(wide, [2, -1])


@rule("the condition picks rows, or SELECT_V2 has no such kernel")
def test_select_by_broadcasting__in_five_axes(g, miss):
    shape = [2] * (5 + miss)
    return g.op(tfl.Select, g.broadcast_to(g.input(2, dtype=dtypes.BOOL), shape), g.input(*shape), g.input(*shape))


@rule("the transpose does not swap the axes of the rows with those of the columns")
def test_absorb_flattened_transpose__in_a_batch(g, miss):
    turned = g.transpose(g.input(2, 2, 3, 4), [1, 3, 0, 2] if miss else [0, 3, 1, 2])
    return g.matmul(g.input(2, 5, 4), g.reshape(turned, [2, 4, 6]))


@rule("the layer has weights, a bias or an activation")
def test_multiply_untransposed_input(g, miss):
    return g.fully_connected(g.transpose(g.input(4, 2), [1, 0]), g.weights(3, 4) if miss else g.input(3, 4))


@rule("another op needs the reshape")
def test_drop_reshape_that_broadcasting_does__with_other_users(g, miss):
    padded = g.reshape(g.input(3), [1, 1, 3])
    return [g.mul(g.input(2, 4, 3), padded), g.exp(padded) if miss else g.add(g.input(2, 2, 3), padded)]


@rule("its shape is known only at run time")
def test_fix_output_shape(g, miss):
    x = g.input(-1 if miss else 1, 2, 2, 3)
    sizes = g.create(tfl.ShapeOf, [g.create(tfl.Tile, [g.index(x, ..., slice(2)), g.ints([1, 2, 2, 1])]).result]).result
    return g.op(tfl.TransposeConv, sizes, g.weights(2, 2, 2, 3), x, None, padding="VALID", stride_h=2, stride_w=2)


@rule("the gathers take other pixels than the nearest", "the gathers do not lengthen the height and the width")
def test_recognise_nearest_resize(g, miss):
    rows = g.gather(g.input(2, 2, 3, 2), [0, 1, 1, 1] if miss == 1 else [0, 0, 1, 1], 1)
    return g.gather(rows, [0, 0, 1, 1], 3) if miss == 2 else g.gather(rows, [0, 0, 1, 2, 2], 2)


@rule("the gathers do not lengthen the height and the width")
def test_recognise_nearest_resize__between_transposes(g, miss):
    places = g.ints([[0], [0], [0], [1], [1], [1]])
    rows = g.op(tfl.GatherNd, g.input(2, 1, 2, 3), places)
    columns = g.op(tfl.GatherNd, g.transpose(rows, [2, 1, 0, 3]), places)
    return g.transpose(columns, [1, 3, 0, 2] if miss else [1, 2, 0, 3])


def test_every_rule_is_tested():
    assert untested(RULES) == []
