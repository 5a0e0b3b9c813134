import pytest

from litesmith.passes.optimize.reshapes import RESHAPES
from litesmith.passes.optimize.rounds import push_transposes
from support.rules import assert_keeps_numbers, build, op_names, rule_tests, untested

rule = rule_tests(RESHAPES)


@rule("it has a stride, changes the rank, or is quantized or empty")
def test_convert_to_slice(g, miss):
    return g.index(g.input(4, 6), slice(-3, None), slice(1, 9, 1 + miss))


@rule("it reorders elements")
def test_convert_to_reshape(g, miss):
    return g.transpose(g.input(None, 1 + miss, 3), [0, 2, 1])


@rule("the shape has several dynamic sizes")
def test_convert_to_reshape__two_dynamic_sizes(g, miss):
    return g.expand_dims(g.input(None, None if miss else 2), 1)


@rule("it is quantized, or an axis may be longer than 1")
def test_drop_reduction_of_unit_axes(g, miss):
    return g.mean(g.input(2, 1 + miss, 3), 1)


@rule("the other keep_dims gives another shape")
def test_fold_reshape_into_reduction(g, miss):
    return g.reshape(g.sum(g.input(3, 3), 1), [1, 3] if miss else [3, 1])


@rule("another operand does not fit the shape before the reshape")
def test_sink_reshape(g, miss):
    return g.add(g.reshape(g.input(2, 6), [3, 4] if miss else [2, 1, 6]), g.weights(4 if miss else 6))


@rule("another operand does not fit the shape before the reshape")
def test_sink_reshape__both_operands(g, miss):
    return g.sub(g.reshape(g.input(2, 6), [12]), g.reshape(g.input(*((6, 2) if miss else (2, 6))), [12]))


@rule("no float convolution follows")
def test_sink_pad(g, miss):
    x = g.expand_dims(g.pad(g.input(1, None, 2), [(0, 0), (2, 0), (0, 0)]), 1)
    return g.relu(x) if miss else g.conv(x)


@rule("the reshape does more than drop one axis")
def test_reduce_before_squeeze(g, miss):
    return g.mean(g.reshape(g.input(2, 1 + miss, 4, 3), [2, -1, 3]), 1)


def test_every_rule_has_a_test():
    assert untested(RESHAPES) == []


TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]

BETWEEN_TRANSPOSES = {
    "constant on the left": lambda g, x: g.sub(1, g.div(g.weights(3, 1, 1), g.exp(x))),
    "skip connection": lambda g, x: g.mul(g.sigmoid(x), g.add(x, g.relu(x))),
    "pad": lambda g, x: g.pad(x, [(0, 0), (1, 0), (2, 3), (0, 4)], 1.0),
    "concat of a split": lambda g, x: g.concat(g.split(x, [1, 2], 1)[::-1], -3),
    "slices": lambda g, x: g.index(g.slice(x, [0, 1, 0, 2], [-1, 2, 3, -1]), ..., slice(None, None, -2)),
    "reduction": lambda g, x: g.sub(x, g.mean(x, [2, 3], keep_dims=True)),
    "scan and reversal": lambda g, x: g.tile(g.reverse(g.cumsum(x, 1), [-1]), [1, 2, 1, 3]),
}


@pytest.mark.parametrize("name", BETWEEN_TRANSPOSES)
def test_transposes_cancel_across(name):
    module = build(
        lambda g: g.transpose(BETWEEN_TRANSPOSES[name](g, g.transpose(g.input(None, 4, 5, 3), TO_NCHW)), TO_NHWC)
    )
    assert_keeps_numbers(module, push_transposes)
    assert "transpose" not in op_names(module)


@pytest.mark.parametrize(("axes", "transposes"), [([2, 3], 0), ([2], 1)])
def test_a_reduction_leaves_only_the_order_of_its_other_axes(axes, transposes):
    module = build(lambda g: g.mean(g.transpose(g.input(2, 4, 5, 3), TO_NCHW), axes))
    assert_keeps_numbers(module, push_transposes)
    assert op_names(module) == ["mean"] + ["transpose"] * transposes


def test_a_transpose_stays_where_moving_it_would_add_another():
    module = build(lambda g: g.add(g.transpose(g.input(3, 3), [1, 0]), g.input(3, 3)))
    assert_keeps_numbers(module, push_transposes)
    assert op_names(module) == ["transpose", "add"]
