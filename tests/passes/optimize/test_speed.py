import math

import pytest

from litesmith.ops import tfl
from litesmith.passes.optimize.depthwise import DEPTHWISE_SPLIT
from litesmith.passes.optimize.rounds import split_depthwise, thin_out, winograd
from litesmith.passes.optimize.thinning import THINNING
from litesmith.passes.optimize.winograd import WINOGRAD
from support.rules import assert_keeps_numbers, build, rule_tests, untested

PATTERNS = THINNING + DEPTHWISE_SPLIT + WINOGRAD
rule = rule_tests(PATTERNS)


@rule
def test_move_slice_up(g, miss):
    x = g.dense(g.input(2, 5, 4))
    return g.index(g.sub(x, g.mean(x, 1 if miss else 2, keep_dims=True)), slice(None), -1)


@rule
def test_move_slice_up__through_attention(g, miss):
    x = g.input(1, 6, 4)
    heads = g.transpose(g.reshape(g.dense(x, 4), [1, 6, 2, 2]), [0, 2, 1, 3])
    scores = g.softmax(g.matmul(heads, g.input(1, 2, 2, 6)))
    return g.slice(scores, [0, 0, 0, 2] if miss else [0, 0, 2, 0], [1, 2, 6, 3] if miss else [1, 2, 3, 6])


@rule
def test_move_stride_up(g, miss):
    x = g.input(1, 6, 7, 3)
    y = g.relu(g.add(x, g.conv(g.conv(x), size=1)))
    return [g.conv(y, size=1, stride=2), g.conv(y, size=3 if miss else 1, stride=2)]


@rule
def test_average_before_pointwise_convolution(g, miss):
    y = g.conv(g.input(1, 5, 5, 2), size=1, fused_activation_function="RELU" if miss else "NONE")
    return g.op(tfl.AveragePool2D, y, padding="SAME", stride_h=2, stride_w=2, filter_height=2, filter_width=2)


@rule
def test_average_before_pointwise_convolution__mean(g, miss):
    return g.mean(g.conv(g.input(2, 5, 5, 2), size=3 if miss else 1), [1, 2])


@rule
def test_split_large_depthwise_kernel(g, miss):
    return g.depthwise(g.input(1, None, 9, 2), (7, 7), stride=1 + miss, fused_activation_function="RELU")


@rule
def test_convolve_pairs_of_pixels(g, miss):
    return g.conv(g.input(None, 15, 14 + miss, 64), outputs=65, fused_activation_function="RELU")


def test_every_rule_has_a_test():
    assert untested(PATTERNS) == []


@pytest.mark.parametrize(("size", "count"), [((7, 7), 3), ((9, 9), 4), ((1, 31), 2), ((11, 11), 6), ((5, 5), 1)])
def test_split_kernels_hold_each_tap_once(size, count):
    module = build(lambda g: g.depthwise(g.input(1, 12, 40, 2), size, dilation_h_factor=2))
    assert_keeps_numbers(module, split_depthwise)
    taps = [math.prod(op.window.size) for op in module.walk() if isinstance(op, tfl.DepthwiseConv2D)]
    assert (len(taps), sum(taps)) == (count, math.prod(size))
    assert max(taps) <= 25


def test_winograd_spends_its_bytes_on_the_largest_images():
    def network(g):
        small, large = (g.conv(g.input(1, side, side, 64), outputs=64) for side in (14, 16))
        return [small, large, g.dense(g.input(1, 500), 500)]  # Room for one filter to grow, but not for two.

    module = build(network)
    assert_keeps_numbers(module, winograd)
    convolutions = [(op.window.size, op.result.shape[1]) for op in module.walk() if isinstance(op, tfl.Conv2D)]
    assert convolutions == [((3, 3), 14)] + [((3, 1), 16)] * 4


def test_two_strided_convolutions_share_one_thinned_block():
    def block(g):
        x = g.input(1, 8, 8, 3)
        y = g.add(x, g.conv(g.conv(x), size=1))
        return [g.conv(y, size=1, stride=2, outputs=outputs) for outputs in (4, 5)]

    module = build(block)
    assert_keeps_numbers(module, thin_out)
    assert [op.result.shape[1] for op in module.walk() if isinstance(op, tfl.Conv2D)] == [4] * 4
