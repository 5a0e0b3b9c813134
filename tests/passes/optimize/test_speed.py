import math

import pytest

from litesmith.dialects import tfl
from litesmith.passes.optimize.depthwise import depthwise_splits
from litesmith.passes.optimize.parallel import PARALLEL
from litesmith.passes.optimize.reordering import ATTENTION, AVERAGES, POOLING
from litesmith.passes.optimize.scaling import SCALING
from litesmith.passes.optimize.slice_propagation import SLICE_PROPAGATION
from litesmith.passes.optimize.speed import propagate_slices, reorder_products, split_depthwise, winograd
from litesmith.passes.optimize.winograd import convolve_tiles, plans_for
from litesmith.targets import find_target
from support.rules import assert_keeps_numbers, build, op_names, rule_tests, untested

PATTERNS = SLICE_PROPAGATION + AVERAGES + POOLING + ATTENTION + PARALLEL + SCALING + depthwise_splits(find_target())
rule = rule_tests(PATTERNS)

NO_SAVING = "no layer would do less work"
READ_WHOLE = "another op reads the whole tensor"
NO_LINEAR_LAYER = "its input is not from a linear layer on single rows that nothing else reads"
NOT_POINTWISE = "a term is not a linear 1x1 convolution of stride 1 with one use"
NEEDS_PADDING = "only an odd, SAME kernel of stride 1 splits without padding ops"


@rule(NO_SAVING)
def test_move_slice_up(g, miss):
    x = g.dense(g.input(2, 5, 4))
    return g.index(g.sub(x, g.mean(x, 1 if miss else 2, keep_dims=True)), slice(None), -1)


@rule(NO_SAVING)
def test_move_slice_up__through_attention(g, miss):
    x = g.input(1, 6, 4)
    heads = g.transpose(g.reshape(g.dense(x, 4), [1, 6, 2, 2]), [0, 2, 1, 3])
    scores = g.softmax(g.matmul(heads, g.input(1, 2, 2, 6)))
    return g.slice(scores, [0, 0, 0, 2] if miss else [0, 0, 2, 0], [1, 2, 6, 3] if miss else [1, 2, 3, 6])


@rule(READ_WHOLE)
def test_move_slice_up__of_one_reader(g, miss):
    x = g.dense(g.input(2, 5, 4))
    return [g.index(x, slice(None), 0), *([x] if miss else [])]


@rule("it would take too many pieces")
def test_split_large_depthwise__few_pieces(g, miss):
    return g.depthwise(g.input(1, 9, 9, 2), (13, 13) if miss else (9, 9))


@rule(READ_WHOLE)
def test_move_stride_up(g, miss):
    x = g.input(1, 6, 7, 3)
    y = g.relu(g.add(x, g.conv(g.conv(x), size=1)))
    return [g.conv(y, size=1, stride=2), g.conv(y, size=3 if miss else 1, stride=2)]


@rule(NO_LINEAR_LAYER)
def test_pool_before_convolution(g, miss):
    y = g.conv(g.input(1, 5, 5, 2), size=1, fused_activation_function="RELU" if miss else "NONE")
    return g.op(tfl.AveragePool2D, y, padding="SAME", stride_h=2, stride_w=2, filter_height=2, filter_width=2)


@rule(NO_LINEAR_LAYER)
def test_pool_before_convolution__mean(g, miss):
    return g.mean(g.conv(g.input(2, 5, 5, 2), size=3 if miss else 1), [1, 2])


@rule(NEEDS_PADDING)
def test_split_large_depthwise(g, miss):
    return g.depthwise(g.input(1, None, 9, 2), (7, 7), stride=1 + miss, fused_activation_function="RELU")


@rule(NEEDS_PADDING)
def test_split_large_depthwise__same(g, miss):
    return g.depthwise(g.input(1, None, 9, 2), (7, 7), padding="VALID" if miss else "SAME")


@rule("the inputs are too wide to be joined")
def test_merge_summed_convolutions(g, miss):
    first, second = g.conv(g.input(2, 4, 5, 1), 1, 8), g.conv(g.input(2, 4, 5, 4 if miss else 3), 1, 8)
    return g.op(tfl.Add, first, second, fused_activation_function="RELU")


@rule("a term is broadcast")
def test_merge_summed_convolutions__of_equal_size(g, miss):
    return g.add(g.conv(g.input(1, 4, 4, 1), 1, 8), g.conv(g.input(1, 1 if miss else 4, 4, 2), 1, 8))


@rule(NOT_POINTWISE)
def test_merge_summed_convolutions__that_are_two(g, miss):
    x = g.input(1, 4, 4, 2)
    y = g.conv(x, 1, 8)
    return g.add(y, y if miss else g.conv(x, 1, 8))


@rule(NOT_POINTWISE)
def test_merge_summed_convolutions__of_stride_one(g, miss):
    return g.add(g.conv(g.input(1, 4, 4, 1), 1, 8), g.conv(g.input(1, 4 << miss, 4 << miss, 2), 1, 8, stride=1 + miss))


@rule(NOT_POINTWISE)
def test_merge_summed_convolutions__with_no_activation(g, miss):
    x = g.input(1, 4, 4, 2)
    return g.add(g.conv(x, 1, 8), g.conv(x, 1, 8, fused_activation_function="RELU" if miss else "NONE"))


@rule("it is not a plain average of rows")
def test_average_before_layer(g, miss):
    return g.mean(g.dense(g.input(None, 4, 5, 2)), [1, 3] if miss else [1, 2])


@rule(NO_LINEAR_LAYER)
def test_average_before_layer__with_an_activation(g, miss):
    activation = "RELU" if miss else "NONE"
    y = g.op(tfl.FullyConnected, g.input(5, 2), g.weights(3, 2), None, fused_activation_function=activation)
    return g.mean(y, 0, keep_dims=True)


@rule("a term is broadcast")
def test_average_before_residual_sum(g, miss):
    return g.mean(g.add(g.input(2, 1 if miss else 4, 3), g.dense(g.input(2, 4, 5))), 1)


@rule("the pool shrinks the image, or the layer does not narrow it")
def test_narrow_before_pooling(g, miss):
    window = {"filter_height": 3, "filter_width": 3, "stride_h": 1, "stride_w": 1 + miss}
    pooled = g.op(tfl.AveragePool2D, g.input(2, 4, 5, 6), padding="SAME", **window)
    return g.conv(pooled, size=1, fused_activation_function="RELU")


@rule("the constants are not one for each channel of an image")
def test_scale_and_shift_in_one_pass(g, miss):
    scaled = g.mul(g.input(None, 4, 5, 3), g.weights(5, 1) if miss else g.weights(3))
    return g.op(tfl.Add, scaled, g.weights(1, 1, 1, 3), fused_activation_function="RELU")


def heads_of(g, tokens):
    return g.transpose(g.reshape(g.dense(tokens, 32), [-1, 20, 2, 16]), [0, 2, 1, 3])


@rule("there are too many queries to gain by it")
def test_attend_before_projecting__keys(g, miss):
    return g.matmul(g.input(3, 2, 3 if miss else 2, 16), heads_of(g, g.input(3, 20, 7)), adj_y=True)


@rule("the queries are broadcast")
def test_attend_before_projecting__values(g, miss):
    return g.matmul(g.input(1 if miss else 3, 2, 2, 20), heads_of(g, g.input(3, 20, 7)))


def test_one_query_attends_at_any_batch_size():
    def attention(g):
        x = g.input(None, 20, 64)
        query = g.reshape(g.dense(g.index(x, slice(None), 0), 32), [-1, 2, 1, 16])
        return g.matmul(g.softmax(g.matmul(g.mul(query, 0.002), heads_of(g, x), adj_y=True)), heads_of(g, x))

    module = build(attention)
    assert_keeps_numbers(module, reorder_products)
    assert op_names(module).count("fully_connected") == 1


def test_every_rule_has_a_test():
    assert untested(PATTERNS) == []


def taps_after_split(size):
    module = build(lambda g: g.depthwise(g.input(1, 12, 40, 2), size, dilation_h_factor=2))
    assert_keeps_numbers(module, split_depthwise)
    taps = [math.prod(op.window.size) for op in module.walk() if isinstance(op, tfl.DepthwiseConv2D)]
    assert sum(taps) == math.prod(size)
    assert max(taps) <= 25
    return taps


@pytest.mark.parametrize("size", [(7, 7), (9, 9), (1, 31), (11, 11), (5, 5)])
def test_split_kernels_hold_each_tap_once(size):
    assert (len(taps_after_split(size)) > 1) == (math.prod(size) > 25)


def test_one_piece_of_a_7x7_kernel_fits_the_kernel_for_nine_taps():
    assert min(taps_after_split((7, 7))) <= 9


def convolutions_after_winograd(make):
    module = build(lambda g: [make(g), g.dense(g.input(1, 3300), 3300)])  # Room for the filter to grow.
    winograd(module)
    return [op.window.size for op in module.walk() if isinstance(op, tfl.Conv2D)]


def convolution(g, image, size=(3, 3), outputs=65, channels=64, **attrs):
    attrs = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "fused_activation_function": "RELU"} | attrs
    x = g.input(None, *image, channels)
    return g.op(tfl.Conv2D, x, g.weights(outputs, *size, channels), g.weights(outputs), **attrs)


@pytest.mark.parametrize(
    ("image", "size", "wanted"),
    [
        ((14, 14), (3, 3), [(1, 3)] * 4),
        ((28, 29), (3, 3), [(1, 3)] * 6),
        ((29, 28), (3, 3), [(3, 1)] * 6),
        ((20, 20), (5, 5), [(1, 5)] * 8),
        ((17, 17), (7, 1), [(1, 1)] * 8),
        ((1, 400), (1, 7), [(1, 1)] * 8),
    ],
)
def test_winograd_chooses_the_axis_and_the_tile(image, size, wanted):
    assert convolutions_after_winograd(lambda g: convolution(g, image, size, channels=160, outputs=160)) == wanted


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("taps", [3, 5, 7])
@pytest.mark.parametrize("length", [8, 9, 10, 11])
def test_winograd_keeps_the_numbers_whether_or_not_the_tiles_fit(length, taps, padding):
    def layers(g):
        attrs = {"channels": 2, "outputs": 3, "padding": padding}
        along_height = [convolution(g, (length, 5), (taps, 2), stride_w=2, **attrs) for _ in range(2)]
        return along_height + [convolution(g, (2, length), (1, taps), **attrs) for _ in range(2)]

    def by_each_tile(module):
        for index, conv in enumerate([op for op in module.walk() if isinstance(op, tfl.Conv2D)]):
            plan = list(plans_for(conv))[-(index % 2)]
            conv.result.replace_with(convolve_tiles(tfl.TflBuilder.before(conv), plan))
            conv.erase()

    assert_keeps_numbers(build(layers), by_each_tile)


@pytest.mark.parametrize(
    ("image", "attrs"),
    [
        ((6, 6), {}),
        ((None, 28), {}),
        ((28, 28), {"channels": 8, "outputs": 8}),
        ((28, 28), {"size": (4, 4)}),
        ((28, 28), {"size": (9, 9)}),
        ((56, 56), {"stride_h": 2, "stride_w": 2}),
        ((28, 28), {"dilation_h_factor": 2, "dilation_w_factor": 2}),
    ],
)
def test_winograd_leaves_other_convolutions_alone(image, attrs):
    assert len(convolutions_after_winograd(lambda g: convolution(g, image, **attrs))) == 1


def test_winograd_spends_its_bytes_on_the_largest_images():
    def network(g):
        small, large = (g.conv(g.input(1, side, side, 64), outputs=64) for side in (14, 16))
        return [small, large, g.dense(g.input(1, 400), 400)]  # Room for one filter to grow, but not for two.

    module = build(network)
    assert_keeps_numbers(module, winograd)
    convolutions = [(op.window.size, op.result.shape[1]) for op in module.walk() if isinstance(op, tfl.Conv2D)]
    assert convolutions == [((3, 3), 14)] + [((1, 3), 8)] * 4


def test_two_strided_convolutions_share_one_strided_block():
    def block(g):
        x = g.input(1, 8, 8, 3)
        y = g.add(x, g.conv(g.conv(x), size=1))
        return [g.conv(y, size=1, stride=2, outputs=outputs) for outputs in (4, 5)]

    module = build(block)
    assert_keeps_numbers(module, propagate_slices)
    assert [op.result.shape[1] for op in module.walk() if isinstance(op, tfl.Conv2D)] == [4] * 4
