"""Each rule that removes a reshape around an op of lowered rank: a match, and a near miss."""

from litesmith.dialects import tfl
from litesmith.ir import dtypes
from litesmith.passes.legalize.adapters import ADAPTERS
from litesmith.passes.upstream.tac import reduce_ranks
from support.rules import assert_keeps_numbers, build, op_names, rule_tests, untested

rule = rule_tests(ADAPTERS)

NO_AXIS = "the other shape has no axis that holds the same elements"


@rule(NO_AXIS)
def test_concatenate_in_final_shape(g, miss):
    joined = g.concat([g.reshape(g.input(12), [2, 2, 3]), g.weights(2, 4, 3)], 1)
    return g.reshape(joined, [3, 12] if miss else [2, 3, 6])


@rule(NO_AXIS, "the slice does not cut exactly one axis")
def test_slice_in_final_shape(g, miss):
    cut = g.slice(g.reshape(g.input(48), [2, 6, 4]), [0, 1 if miss == 1 else 2, 0], [2, 4, 2 if miss == 2 else 4])
    return g.reshape(cut, [2, -1, 8])


@rule(NO_AXIS)
def test_accumulate_in_first_shape(g, miss):
    rows = g.reshape(g.input(2, 3, *((2, 4) if miss else (4, 2))), [6, 4, 2])
    return g.reshape(g.op(tfl.Cumsum, rows, g.ints(1), reverse=True), [1, 2, 3, 4, 2])


@rule("the cast does not widen, or the reshape drops no axis")
def test_cast_in_final_shape(g, miss):
    return g.reshape(g.cast(g.input(1, 2, 3, dtype=dtypes.I64 if miss else dtypes.U8), dtypes.F32), [6])


def test_every_rule_has_a_test():
    assert untested(ADAPTERS) == []


def test_a_concatenation_of_five_axes_needs_one_reshape_for_each_part():
    module = build(lambda g: g.reshape(g.concat([g.input(3, 1, 2, 4, 5), g.input(3, 2, 2, 4, 5)], 1), [3, 6, 4, 5]))
    assert_keeps_numbers(module, reduce_ranks)
    assert op_names(module) == ["reshape", "reshape", "concatenation"]


def test_unit_axes_join_their_neighbours():
    module = build(lambda g: g.mul(g.input(1, 3, 4, 1, 5), g.input(1, 3, 1, 1, 1)))
    assert_keeps_numbers(module, reduce_ranks)
    assert op_names(module) == ["reshape", "reshape", "mul", "reshape"]
