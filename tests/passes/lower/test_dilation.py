import pytest

from litesmith.dialects import tf
from litesmith.ir import Type, dtypes, rewrite
from litesmith.passes.lower.dilation import DILATION
from litesmith.passes.upstream.flags import identify_dilated_convolutions
from support.rules import TfGraph, assert_keeps_numbers, build, op_names, rule_tests, untested

rule = rule_tests(DILATION, TfGraph)


def shuffled(g, x, inner, block=(2, 2), paddings=((2, 2), (2, 2)), crops=((0, 0), (0, 0))):
    y = inner(g.op(tf.SpaceToBatchND, x, g.ints(block), g.ints(paddings)))
    return g.op(tf.BatchToSpaceND, y, g.ints(block), g.ints(crops))


@rule("the convolution has a stride, or the two blocks differ")
def test_dilate_convolution(g, miss):
    return shuffled(g, g.input(1, 8, 8, 2), lambda x: g.conv(x, stride=1 + miss))


@rule("the convolution's result is needed too")
def test_dilate_convolution__shared_result(g, miss):
    seen = []
    y = shuffled(
        g, g.input(2, 8, 8, 2), lambda x: seen.append(g.conv(x, padding="SAME")) or seen[0], crops=((3, 1), (0, 5))
    )
    return [y, *seen * miss]


@rule("the op does not treat every pixel of one image alike")
def test_unshuffle_before_pointwise_op(g, miss):
    return shuffled(g, g.input(1, 6, 6, 2), lambda x: g.mul(g.conv(x), g.weights(3, 1) if miss else g.weights(3)))


@rule("the batch is padded")
def test_unshuffle_before_pad(g, miss):
    pairs = [(4 * miss, 0), (2, 0), (0, 1), (0, 0)]
    return shuffled(g, g.input(1, 8, 8, 2), lambda x: g.pad(g.conv(x), pairs), crops=((1, 0), (0, 3)))


def test_an_input_of_unknown_rank_is_left():
    def make(g):
        x = g.block.add_argument(Type(dtypes.F32, None))
        blocks = g.op(tf.SpaceToBatchND, x, g.ints([2, 2]), g.ints([[2, 2]] * 2), type=Type(dtypes.F32, (4, 6, 6, 2)))
        return g.op(tf.BatchToSpaceND, g.conv(blocks), g.ints([2, 2]), g.ints([[0, 0]] * 2))

    assert not rewrite(build(make, graph=TfGraph), DILATION).fired


def test_every_rule_has_a_test():
    assert untested(DILATION) == []


def test_causal_padding_is_not_taken_for_same():
    def causal(g):
        def inner(x):
            return g.squeeze(g.conv(g.expand_dims(x, 1), size=(1, 3)), 1)

        return shuffled(g, g.input(1, 8, 2), inner, [2], [(4, 0)], [(0, 0)])

    module = build(causal, graph=TfGraph)
    assert_keeps_numbers(module, identify_dilated_convolutions)
    assert op_names(module) == ["ExpandDims", "Pad", "Conv2D", "Squeeze"]


@pytest.mark.parametrize("rate", [2, 3])
def test_paddings_computed_from_a_dynamic_size_cancel(rate):
    def dynamic(g):
        x = g.input(None, None, None, 2)
        extra = [g.floor_mod(g.sub(rate, g.floor_mod(g.add(g.dim(x, axis), 2 * rate), rate)), rate) for axis in (1, 2)]
        paddings = g.pack([g.pack([rate, g.add(amount, rate)]) for amount in extra])
        return shuffled(g, x, g.conv, (rate, rate), paddings, g.pack([g.pack([0, amount]) for amount in extra]))

    module = build(dynamic, graph=TfGraph)
    assert_keeps_numbers(module, identify_dilated_convolutions)
    (conv,) = (op for op in module.walk() if isinstance(op, tf.Conv2D))
    assert (op_names(module), conv.padding, conv.dilations) == (["Conv2D"], "SAME", (1, rate, rate, 1))
