import numpy as np

from litesmith.dialects import tf
from litesmith.ir import Type, dtypes
from litesmith.ir.attributes import ShapeAttr
from litesmith.passes.canonicalize.simplify import CANONICAL, merge_equal_ops, simplify
from support.rules import TfGraph, assert_keeps_numbers, build, op_names, rule_tests, untested

rule = rule_tests(CANONICAL, TfGraph)


@rule
def test_drop_pass_through(g, miss):
    return g.op(tf.Neg if miss else tf.StopGradient, g.input(2))


@rule
def test_drop_identity_n(g, miss):
    return g.results(tf.AddN if miss else tf.IdentityN, g.input(2), g.input(2))


@rule
def test_drop_op_that_keeps_the_shape(g, miss):
    return g.tile(g.input(None, 3), [1, 1 + miss])


@rule
def test_drop_op_that_keeps_the_shape__two_unknown_sizes_are_not_one(g, miss):
    x = g.input(None, None)
    return g.op(tf.Reshape, x, g.pack([g.dim(x, int(miss)), g.dim(x, 1 - miss)]))


@rule
def test_drop_whole_slice(g, miss):
    return g.index(g.input(None, 3), slice(None), slice(None, None, -1 if miss else 1))


@rule
def test_drop_single_join(g, miss):
    return g.concat([g.input(2, 3), g.input(int(miss), 3)], 0)


@rule
def test_drop_single_split(g, miss):
    return g.results(tf.Split, g.ints(0), g.input(4), num_split=1 + miss)


@rule
def test_drop_sum_of_one_element(g, miss):
    return g.cumsum(g.input(1, 2, 1, 3), -2, exclusive=miss, reverse=True)


@rule
def test_drop_reversal_of_unit_axes(g, miss):
    return g.reverse(g.input(1, 3), int(miss))


@rule
def test_shorten_casts(g, miss):
    return g.cast(g.cast(g.input(8), dtypes.F16 if miss else dtypes.F64), dtypes.F32)


@rule
def test_shorten_casts__integers(g, miss):
    return g.cast(g.cast(g.input(8, dtype=dtypes.I8), dtypes.U32 if miss else dtypes.I32), dtypes.F32)


@rule
def test_drop_rounding_of_integers(g, miss):
    return g.round(g.input(4, dtype=dtypes.F32 if miss else dtypes.I32))


@rule
def test_drop_double_negation(g, miss):
    return g.neg((g.abs if miss else g.neg)(g.input(4)))


@rule
def test_fill_known_shape(g, miss):
    return g.op(tf.OnesLike, g.input(None if miss else 2, 3))


@rule
def test_select_by_constant(g, miss):
    return g.where(g.constant([True] * 3), g.input(1 if miss else 2, 3), g.input(2, 3))


@rule
def test_compare_sizes(g, miss):
    x = g.input(None, None)
    return g.less(g.dim(x, 0), g.add(g.dim(x, int(miss)), 1))


@rule
def test_merge_reshapes(g, miss):
    x = g.input(2, 6)
    return g.reshape(g.transpose(x, [1, 0]) if miss else g.reshape(x, [6, 2]), [3, 4])


@rule
def test_make_shape_constant(g, miss):
    x = g.input(None, None if miss else 3, 4)
    return g.op(tf.Reshape, x, g.pack([g.dim(x, 0), g.dim(x, 1), 2, 2]))


@rule
def test_merge_transposes(g, miss):
    x = g.transpose(g.input(2, 3, 4), [1, 2, 0])
    return g.transpose(g.reshape(x, [4, 3, 2]) if miss else x, [1, 0, 2])


@rule
def test_let_transpose_place_unit_axes(g, miss):
    return g.reshape(g.transpose(g.input(2, 1, 3, 4), [2, 3, 0, 1]), [1, 4, 3, 2] if miss else [1, 3, 4, 2])


@rule
def test_read_shape_from_its_source(g, miss):
    x = g.input(None, 2)
    return g.shape(g.reshape(x, g.pack([-1, g.dim(x, 0)])) if miss else g.fill(g.shape(x), 1.0))


@rule
def test_merge_pads(g, miss):
    return g.pad(g.pad(g.input(2, 3), [(1, 0), (0, 2)], 1.0 if miss else None), [(1, 1), (0, 0)])


@rule
def test_pad_with_plain_zeros(g, miss):
    return g.pad(g.input(2), [(1, 2)], float(miss))


@rule
def test_merge_slices(g, miss):
    inner = g.slice(g.input(6, 5), [1, 2], [4, -1])
    return [g.slice(inner, [1, 0], [-1, 2]), *[inner] * miss]


@rule
def test_merge_concats(g, miss):
    inner = g.concat([g.input(2, 2), g.input(2, 2)], 0 if miss else -1)
    return g.concat([inner, g.input(inner.shape[0], 1)], 1)


@rule
def test_rejoin_parts(g, miss):
    return g.concat(g.split(g.input(4, 4), 2, 1), 0 if miss else -1)


@rule
def test_rejoin_parts__pack(g, miss):
    return g.pack(g.unpack(g.input(2, 3, 4), 1)[:: -1 if miss else 1], 2)


@rule
def test_unpack_packed(g, miss):
    return g.unpack(g.pack([g.input(2), g.input(2)], 1), 0 if miss else -1)


@rule
def test_index_packed(g, miss):
    return g.index(g.pack([g.input(2), g.input(2)], int(miss)), -1)


@rule
def test_drop_neutral_operand(g, miss):
    return g.mul(np.ones((2 if miss else 1, 3)), g.input(1, 3))


@rule
def test_drop_neutral_operand__on_the_wrong_side(g, miss):
    return g.sub(0, g.input(3)) if miss else g.sub(g.input(3), 0)


@rule
def test_name_the_power(g, miss):
    return g.pow(g.abs(g.input(5)), 1.5 if miss else -0.5)


@rule
def test_divide_one_by_root(g, miss):
    return g.div(1 + miss, g.sqrt(g.abs(g.input(5))))


@rule
def test_absorb_negation(g, miss):
    return (g.sub if miss else g.add)(g.neg(g.input(3)), g.input(3))


@rule
def test_negate_comparison(g, miss):
    dtype = dtypes.F32 if miss else dtypes.I32
    return g.logical_not(g.less(g.input(9, dtype=dtype), g.input(9, dtype=dtype)))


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
