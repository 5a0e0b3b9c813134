import numpy as np
import pytest

from litesmith.dialects import tf, tfl
from litesmith.ir import Quantization, Type, dtypes, rewrite
from litesmith.ir.attributes import ShapeAttr
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.canonicalize.simplify import CANONICAL, simplify
from support.rules import UNCONDITIONAL, TfGraph, assert_keeps_numbers, build, op_names, rule_tests, untested

rule = rule_tests(CANONICAL, TfGraph)
tfl_rule = rule_tests(CANONICAL)


def typed(step):
    """A float type of any shape if `step` is 0, and else a quantized one."""
    return Type(dtypes.I8, None, Quantization(dtypes.I8, (step,), (0,))) if step else Type(dtypes.F32, None)


def tensor(g, step, *shape):
    return g.block.add_argument(typed(step).with_shape(shape))


@rule(UNCONDITIONAL)
def test_drop_pass_through(g):
    return g.op(tf.StopGradient, g.input(2))


@rule(UNCONDITIONAL)
def test_drop_identity_n(g):
    return g.results(tf.IdentityN, g.input(2), g.input(2))


@rule(UNCONDITIONAL)
def test_separate_shapes(g):
    return g.results(tf.ShapeN, g.input(None, 2), g.input(None))


@rule("the type may change")
def test_drop_op_that_keeps_the_shape(g, miss):
    return g.tile(g.input(None, 3), [1, 1 + miss])


@rule("the type may change")
def test_drop_op_that_keeps_the_shape__two_unknown_sizes_are_not_one(g, miss):
    x = g.input(None, None)
    return g.op(tf.Reshape, x, g.pack([g.dim(x, int(miss)), g.dim(x, 1 - miss)]))


@rule("it may cut or reverse an axis")
def test_drop_whole_slice(g, miss):
    return g.index(g.input(None, 3), slice(None), slice(None, None, -1 if miss else 1))


@tfl_rule("it is quantized, or has a fused activation")
def test_drop_trivial_join(g, miss):
    return g.op(tfl.Concat, g.input(2, 3), g.input(0, 3), axis=0, fused_activation_function="RELU" if miss else "NONE")


@tfl_rule("it is quantized")
def test_drop_single_split(g, miss):
    return g.results(tfl.Split, g.ints(0), tensor(g, miss, 4), types=[typed(2 * miss)], num_splits=1)


@rule("the sum is exclusive")
def test_drop_sum_of_one_element(g, miss):
    return g.cumsum(g.input(1, 2, 1, 3), -2, exclusive=bool(miss), reverse=True)


@rule("an axis may be longer than 1")
def test_drop_reversal_of_unit_axes(g, miss):
    return g.reverse(g.input(1, 3), int(miss))


@rule("the first cast rounds or wraps")
def test_shorten_casts(g, miss):
    return g.cast(g.cast(g.input(8), dtypes.F16 if miss else dtypes.F64), dtypes.F32)


@rule("the first cast rounds or wraps")
def test_shorten_casts__integers(g, miss):
    return g.cast(g.cast(g.input(8, dtype=dtypes.I8), dtypes.U32 if miss else dtypes.I32), dtypes.F32)


@rule("its operand is no integer")
def test_drop_rounding_of_integers(g, miss):
    return g.round(g.input(4, dtype=dtypes.F32 if miss else dtypes.I32))


@tfl_rule("it is quantized, or has a fused activation")
def test_drop_double_negation(g, miss):
    return g.op(tfl.Neg, g.neg(g.input(4)), type=typed(miss))


@rule("a size is known only at run time")
def test_fill_known_shape(g, miss):
    return g.op(tf.OnesLike, g.input(None if miss else 2, 3))


@rule("one operand broadcasts the other to a larger shape")
def test_select_by_constant(g, miss):
    return g.where(g.constant([True] * 3), g.input(1 if miss else 2, 3), g.input(2, 3))


@rule("a size is known only at run time")
def test_compare_sizes(g, miss):
    x = g.input(None, None)
    return g.less(g.dim(x, 0), g.add(g.dim(x, int(miss)), 1))


@tfl_rule("the quantization changes on the way")
def test_merge_reshapes(g, miss):
    return g.op(tfl.Reshape, g.reshape(tensor(g, miss, 2, 6), [6, 2]), g.ints([3, 4]), type=typed(2 * miss))


@rule("the shape has several dynamic sizes")
def test_make_shape_constant(g, miss):
    x = g.input(None, None if miss else 3, 4)
    return g.op(tf.Reshape, x, g.pack([g.dim(x, 0), g.dim(x, 1), 2, 2]))


@tfl_rule("the quantization changes on the way")
def test_merge_transposes(g, miss):
    x = g.transpose(tensor(g, miss, 2, 3, 4), [1, 2, 0])
    return g.op(tfl.Transpose, x, g.ints([1, 0, 2]), type=typed(2 * miss))


@rule("the reshape does more than move axes of size 1")
def test_fold_reshape_into_transpose(g, miss):
    return g.reshape(g.transpose(g.input(2, 1, 3, 4), [2, 3, 0, 1]), [1, 4, 3, 2] if miss else [1, 3, 4, 2])


@rule("the two shape vectors differ in type")
def test_read_shape_from_its_source(g, miss):
    x = g.input(None, 2)
    return g.op(tf.ShapeOf, g.op(tf.Fill, g.dim(x, 0) if miss else g.shape(x), g.constant(1.0)))


@tfl_rule(
    "the elements end in another order", "the elements end in another order", "the quantization changes on the way"
)
def test_cancel_transposes_across_reshape(g, miss):
    image = g.transpose(g.input(None, None, None, 3), [0, 3, 2, 1] if miss == 1 else [0, 3, 1, 2])
    batch, channels, height, width = image.shape
    rows = g.reshape(image, [batch, channels, height * width])
    return g.op(tfl.Transpose, rows, g.ints([1, 2, 0] if miss == 2 else [0, 2, 1]), type=typed(miss == 3))


@rule("the elements end in another order")
def test_cancel_transposes_across_reshape__that_splits(g, miss):
    image = g.reshape(g.transpose(g.input(1, 6, 4), [0, 2, 1]), [1, 2, 3, 4] if miss else [1, 4, 2, 3])
    return g.transpose(image, [0, 2, 3, 1])


@rule("the transposed elements are needed too")
def test_read_shape_before_transpose(g, miss):
    y = g.transpose(g.input(None, 2, None), [1, 2, 0])
    return [g.shape(y), *[y] * miss]


@tfl_rule("it is quantized")
def test_merge_pads(g, miss):
    return g.op(tfl.Pad, g.pad(g.input(2, 3), [(1, 0), (0, 2)]), g.ints([(1, 1), (0, 0)]), type=typed(miss))


@tfl_rule("it is quantized")
def test_pad_with_plain_zeros(g, miss):
    return g.op(tfl.PadV2, g.input(2), g.ints([(1, 2)]), g.constant(0.0), type=typed(miss))


@tfl_rule("it is quantized")
def test_merge_slices(g, miss):
    inner = g.slice(g.input(6, 5), [1, 2], [4, -1])
    return g.op(tfl.Slice, inner, g.ints([1, 0]), g.ints([-1, 2]), type=typed(miss))


@rule("it would have too many operands")
def test_merge_concats(g, miss):
    x = g.input(2, 2)
    return g.concat([g.concat([x] * (256 if miss else 2), -1), g.input(2, 1)], 1)


@rule("the axes differ")
def test_rejoin_parts(g, miss):
    return g.concat(g.split(g.input(4, 4), 2, 1), 0 if miss else -1)


@rule("it does not join just those parts, unchanged and in order")
def test_rejoin_parts__pack(g, miss):
    return g.pack(g.unpack(g.input(2, 3, 4), 1)[:: -1 if miss else 1], 2)


@rule("the axes differ")
def test_rejoin_parts__unpack(g, miss):
    return g.concat(g.unpack(g.input(2, 3, 4), 1), 0 if miss else 1)


@rule("the axes differ")
def test_unpack_packed(g, miss):
    return g.unpack(g.pack([g.input(2), g.input(2)], 1), 0 if miss else -1)


@rule("it does not index just the packed axis")
def test_index_packed(g, miss):
    return g.index(g.pack([g.input(2), g.input(2)], int(miss)), -1)


@rule("one operand broadcasts the other to a larger shape")
def test_drop_neutral_operand(g, miss):
    return g.mul(np.ones((2 if miss else 1, 3)), g.input(1, 3))


@tfl_rule("it is quantized, or has a fused activation")
def test_drop_neutral_operand__before_an_activation(g, miss):
    return g.op(tfl.Sub, g.input(3), g.constant(0.0), fused_activation_function="RELU" if miss else "NONE")


@rule("one operand broadcasts the other to a larger shape")
def test_expand_constant_power(g, miss):
    return g.pow(g.abs(g.input(1, 5)), np.full((1 + miss, 5), -0.5))


@rule("one operand broadcasts the other to a larger shape")
def test_divide_one_by_root(g, miss):
    return g.div(np.ones((1 + miss, 5)), g.sqrt(g.abs(g.input(1, 5))))


@tfl_rule("it is quantized, or has a fused activation")
def test_absorb_negation(g, miss):
    return g.op(tfl.Add, g.neg(g.input(3)), g.input(3), fused_activation_function="RELU" if miss else "NONE")


@rule("floats are unordered where one is NaN")
def test_negate_comparison(g, miss):
    dtype = dtypes.F32 if miss else dtypes.I32
    return g.logical_not(g.less(g.input(9, dtype=dtype), g.input(9, dtype=dtype)))


LOOK_ALIKES = {
    "zero on the left of a subtraction": lambda g: g.sub(0, g.input(3)),
    "negation on the left of a subtraction": lambda g: g.sub(g.neg(g.input(3)), g.input(3)),
    "two over a root": lambda g: g.div(2, g.sqrt(g.input(5))),
    "another power": lambda g: g.pow(g.input(5), 1.5),
    "pads with different values": lambda g: g.pad(g.pad(g.input(2), [(1, 0)], 1.0), [(1, 1)]),
    "concats along different axes": lambda g: g.concat([g.concat([g.input(2, 2), g.input(2, 2)], 0), g.input(4, 1)], 1),
    "a slice with two users": lambda g: [inner := g.slice(g.input(6), [1], [4]), g.slice(inner, [1], [2])],
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_no_rule_matches(name):
    assert not rewrite(build(LOOK_ALIKES[name], graph=TfGraph), CANONICAL).fired


def test_every_rule_has_a_test():
    assert untested(CANONICAL) == []


def test_computed_shape_folds_away():
    def flatten(g):
        x = g.input(None, 2, 3)
        return g.op(tf.Reshape, x, g.pack([g.dim(x, 0), g.mul(g.index(g.op(tf.ShapeOf, x), 1), 3)]))

    module = build(flatten, graph=TfGraph)
    assert_keeps_numbers(module, simplify)
    assert op_names(module) == ["Reshape"]


def test_ensure_shape_tells_its_operand():
    def ensured(g):
        return g.op(tf.ShapeOf, g.op(tf.EnsureShape, g.neg(g.input(None)), shape=ShapeAttr((4,))))

    module = build(ensured, graph=TfGraph)
    simplify(module)
    assert module.function("main").body.results[0].ints == (4,)


def test_cse_merges_only_what_is_equal():
    def graph(g):
        x, y = g.input(3), g.input(3)
        casts = [g.op(tf.Cast, x, type=Type(dtype, None)) for dtype in (dtypes.I32, dtypes.I64)]
        return [g.add(x, y), g.add(y, x), g.sub(x, y), g.sub(y, x), g.div(x, 0.0), g.div(x, -0.0), *casts]

    module = build(graph, graph=TfGraph)
    assert_keeps_numbers(module, merge_equal_ops)
    assert op_names(module) == ["Cast", "Cast", "AddV2", "Sub", "Sub", "Div", "Div"]
