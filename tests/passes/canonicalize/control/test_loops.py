"""Loop inference and the rewrites of loops, on graphs built by hand."""

import pytest

from litesmith.dialects import tf
from litesmith.dialects.common.control import Loop
from litesmith.dialects.tf import control, lists
from litesmith.dialects.tf.loops import scan
from litesmith.ir import Block, Type, dtypes
from litesmith.ir.inference import infer_block
from litesmith.passes.canonicalize.control.induction import trip_count
from litesmith.passes.canonicalize.control.loop_bounds import LOOP_BOUNDS
from litesmith.passes.canonicalize.shapes.share import share_dynamic_sizes
from litesmith.passes.lower.control import simplify_control_flow
from litesmith.passes.lower.control.pipeline import simplify_to_fixed_point
from litesmith.passes.lower.control.regions import legalize_control_flow
from litesmith.passes.lower.lists.lower import lower_lists
from litesmith.passes.lower.lists.shortcuts import SHORTCUTS
from litesmith.passes.optimize.rnn.hoist import HOISTS
from litesmith.passes.optimize.rnn.unroll import unroll_loops
from support.rules import TfGraph, assert_keeps_numbers, build, op_names, rule_tests, untested

hoist_test, counter_test, list_test = (rule_tests(rules, TfGraph) for rules in (HOISTS, LOOP_BOUNDS, SHORTCUTS))
NO_ROW = "its input is not a row of a sequence that a loop walks along"


def loop(g, step, *variables, start=0, by=1, go_on=lambda b, i: b.less(i, 3)):
    """`step(b, i, *variables)` gives the next variables. Their shapes are left for inference to find."""
    types = [Type(dtypes.I32, ()), *(value.type.with_shape(None) for value in variables)]
    test, body = g.at(Block(types)), g.at(Block(types))
    test.create(control.Yield, [go_on(test, test.block.arguments[0])])
    body.create(control.Yield, [body.add(body.block.arguments[0], by), *step(body, *body.block.arguments)])
    return g.create(control.WhileRegion, [g.ints(start), *variables], regions=[test.block, body.block]).results[1:]


def made(make):
    return build(make, graph=TfGraph)


def the_loop(module):
    (found,) = (op for op in module.walk() if isinstance(op, Loop))
    return found


def test_a_variable_keeps_only_the_sizes_that_the_body_gives_back():
    g = TfGraph(Block())
    x, rows, square = g.input(None, 4), g.input(1, 4), g.input(2, 3)
    same, grown, turned, deeper = loop(
        g,
        lambda b, i, x, rows, square, deep: [
            b.tanh(x),
            b.concat([rows, rows], 0),
            b.transpose(square, [1, 0]),
            b.pack([deep]),
        ],
        *(x, rows, square, square),
    )
    assert same.shape == x.shape
    assert (grown.type.sizes, turned.type.sizes, deeper.type.sizes) == ((-1, 4), (-1, -1), None)


def test_what_was_inferred_for_the_first_turn_alone_is_forgotten():
    """The second variable takes the first one's shape a turn late."""
    g = TfGraph(Block())
    x = g.input(2)
    _, follower, size = loop(g, lambda b, i, x, y, n: [b.concat([x, x], 0), x, b.shape(y)], x, x, g.ints([0]))
    assert follower.type.sizes == (-1,)
    assert not the_loop(module := g.module([size])).body.results[-1].is_known
    assert not infer_block(module.body)


@pytest.mark.parametrize(
    ("start", "by", "go_on", "turns"),
    [
        (0, 1, lambda b, i: b.less(i, 5), 5),
        (1, 3, lambda b, i: b.less_equal(i, 7), 3),
        (4, -1, lambda b, i: b.greater_equal(i, 0), 5),
        (0, 2, lambda b, i: b.logical_and(b.greater(9, b.add(i, 2)), b.less(i, 20)), 4),
        (0, 1, lambda b, i: b.greater(b.sub(b.sub(6, i), 1), 1), 4),
        (7, 1, lambda b, i: b.less(i, 5), 0),
        (0, 1, lambda b, i: b.less(b.mul(i, i), 5), None),
        (0, -1, lambda b, i: b.less(i, 5), None),
    ],
)
def test_trip_count_and_unrolling(start, by, go_on, turns):
    module = made(lambda g: loop(g, lambda b, i, x: [b.tanh(x)], g.input(2), start=start, by=by, go_on=go_on))
    assert trip_count(the_loop(module)) == turns
    if turns is not None:
        assert_keeps_numbers(module, unroll_loops)
        assert op_names(module).count("Tanh") == turns


def test_invariant_twin_and_unused_variables_go():
    def make(g):
        def step(b, i, total, fixed, twin, feeder, unused):
            total = b.add(total, b.mul(b.exp(fixed), b.add(feeder, b.cast(twin, dtypes.F32))))
            return [total, fixed, b.add(twin, 1), b.cos(feeder), b.sin(unused)]

        x = g.input(2)
        return loop(g, step, x, x, g.ints(0), x, x)[0]

    module = made(make)
    assert_keeps_numbers(module, simplify_to_fixed_point)
    assert len(the_loop(module).operands) == 3  # The counter, `total` and `feeder`.
    assert {"tf.Exp", "tf.Sin"}.isdisjoint(op.name for op in the_loop(module).walk())


@pytest.mark.parametrize("runs_at_least_once", [True, False])
def test_an_op_that_may_fail_leaves_only_a_loop_that_surely_turns(runs_at_least_once):
    def make(g):
        x, count = g.input(4), g.input(dtype=dtypes.I32)
        go_on = (lambda b, i: b.less(i, 3)) if runs_at_least_once else (lambda b, i: b.less(i, count))
        return loop(g, lambda b, i, y: [b.add(y, b.gather(x, count))], x, go_on=go_on)

    module = made(make)
    simplify_to_fixed_point(module)
    assert ("tf.GatherV2" in [op.name for op in the_loop(module).walk()]) is not runs_at_least_once


@pytest.mark.parametrize("is_known", [True, False])
def test_a_known_branch_is_taken(is_known):
    def make(g):
        x, regions = g.input(2), [Block(), Block()]
        for region, apply in zip(regions, (tf.Tanh, tf.Neg), strict=True):
            g.at(region).create(control.Yield, [g.at(region).op(apply, x), x])
        selector = g.constant(False) if is_known else g.input(dtype=dtypes.BOOL)
        return g.create(control.IfRegion, [selector], regions=regions).results

    module = made(make)
    assert_keeps_numbers(module, simplify_to_fixed_point)
    assert op_names(module) == (["Neg"] if is_known else ["IfRegion", "Tanh", "Yield", "Neg", "Yield"])
    assert module.entries[0].body.results[1] is module.entries[0].arguments[0]


def walk(g, sequence, width, step):
    """The last state of `step(b, row, state)` along the sequence."""
    state = g.full((2, *width), 0, dtypes.F32)
    return scan(g, lambda b, rows, states: ([], [b.tanh(step(b, rows[0], states[0]))]), [sequence], [state])[1]


@hoist_test("the weights are not loop-invariant")
def test_project_all_rows(g, miss):
    weights = g.weights(2, 2)
    return walk(
        g, g.input(None, 2, 2), [2], lambda b, row, state: b.add(b.matmul(row, state if miss else weights), state)
    )


@hoist_test(NO_ROW)
def test_project_all_rows__at_an_index_from_the_data(g, miss):
    table, index, weights = g.input(3, 2, 2), g.ints(1), g.weights(2, 2)
    return loop(g, lambda b, i, y: [b.add(y, b.matmul(b.gather(table, index if miss else i), weights))], g.input(2, 2))


@hoist_test(NO_ROW)
def test_split_joint_product(g, miss):
    weights = g.weights(7, 4)
    return walk(g, g.input(5, 2, 3), [4], lambda b, x, h: b.matmul(b.concat([b.neg(x) if miss else x, h], 1), weights))


@hoist_test(NO_ROW)
def test_convolve_all_rows(g, miss):
    return walk(
        g,
        g.input(None, 2, 4, 4, 3),
        [4, 4, 3],
        lambda b, x, h: b.add(b.conv(b.add(x, h) if miss else x, padding="SAME"), h),
    )


@hoist_test("the constant is not a vector along the last axis")
def test_add_bias_to_all_rows(g, miss):
    bias = g.weights(2, 3) if miss else g.weights(3)
    return walk(g, g.neg(g.input(5, 2, 3)), [3], lambda b, row, state: b.add(b.add(state, row), bias))


@counter_test("the rank of a tensor is not known")
def test_expand_to_bool(g, miss):
    return [
        g.op(control.ToBool, g.op(tf.Squeeze, g.input(None)) if miss else g.input(*shape)) for shape in ((), (None, 2))
    ]


@counter_test("the two do not limit the same integer")
def test_merge_limits(g, miss):
    i, j, m, n = (g.input(6, dtype=dtypes.I32) for _ in range(4))
    return g.logical_and(g.less(i, m), g.less(j if miss else i, n))


@counter_test("the counter may pass the bound")
def test_drop_redundant_bound(g, miss):
    x = g.input(3, 2)
    return loop(g, lambda b, i, y: [b.add(y, b.gather(x, b.clip(i, int(miss), 2 - miss)))], g.input(2))


@counter_test("the indices are no clamp of equal vectors, and no concat of single elements")
def test_pick_from_clamped_indices(g, miss):
    def step(b, i, y):
        indices = b.concat([b.reshape(i, [1]), [0]], 0)
        return [b.add(y, b.cast(b.index(b.minimum(indices, 1 if miss else [1, 0]), 0), dtypes.F32))]

    return loop(g, step, g.input(2))


def reserve(g, size):
    return g.op(lists.TensorListReserve, g.ints(-1), g.size(size), type=lists.list_type(Type(dtypes.F32, None)))


def filled(g, size, *indices):
    items = reserve(g, size)
    for index in indices:
        items = g.op(lists.TensorListSetItem, items, g.ints(index), g.input(2))
    return items


@list_test("it may read an element that no known write has set")
def test_read_written_item(g, miss):
    return g.op(lists.TensorListGetItem, filled(g, 3, 0, 1, 0), g.ints(2 if miss else 0), g.ints(-1))


@list_test("it may read an element that no known write has set")
def test_stack_written_items(g, miss):
    return g.op(lists.TensorListStack, filled(g, 2 + miss, 1, 0, 1), g.ints(-1))


@list_test("it may read an element that no known write has set")
def test_join_written_items(g, miss):
    return g.results(lists.TensorListConcatV2, filled(g, 2 + miss, 1, 0), g.ints(-1), g.ints(()))


@list_test("it does not fill the whole list in order")
def test_scatter_of_every_row(g, miss):
    items = g.op(lists.TensorListScatterIntoExistingList, reserve(g, 3 + miss), g.input(3, 2), g.ints(range(3)))
    return g.op(lists.TensorListStack, items, g.ints(-1))


@list_test("the range is not that of the whole list")
def test_gather_of_every_element(g, miss):
    items = filled(g, 2, 0, 1)
    return g.op(lists.TensorListGather, items, g.range(int(miss), g.op(lists.TensorListLength, items)), g.ints(-1))


@pytest.mark.parametrize("rules", [HOISTS, LOOP_BOUNDS, SHORTCUTS], ids=["hoists", "counters", "shortcuts"])
def test_every_rule_is_tested(rules):
    assert not untested(rules)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("last_only", [False, True])
def test_scan_becomes_a_loop_of_tensors(reverse, last_only):
    def make(g):
        x = g.input(None, None, 3)

        def step(b, rows, states):
            return [b.neg(rows[0])], [b.add(states[0], rows[0])]

        (outputs,), states = scan(g, step, [x], [g.zeros_like(g.index(x, 0))], reverse=reverse)
        return [g.index(outputs, -1) if last_only else outputs, *states]

    module = made(make)
    assert_keeps_numbers(module, simplify_control_flow)
    assert not any(value.dtype.is_handle for op in module.walk() for value in op.results)
    assert ("XlaDynamicUpdateSlice" in op_names(module)) is (reverse or not last_only)


def test_a_list_that_the_model_returns_stays_and_says_why():
    module = made(lambda g: filled(g, 2, 0))
    lower_lists(module)
    assert "an output of the model" in module.entries[0].body.results[0].producer.attrs["litesmith.refusal"]


@pytest.mark.parametrize("is_shared", [True, False], ids=["match", "near_miss"])
def test_each_vector_of_sizes_is_made_once(is_shared):
    def make(g):
        x, results = g.input(None, None, 4), []
        for _ in range(3):
            x = g.tanh(x if is_shared else g.input(None, None, 4))
            results.append(g.reshape(x, g.pack([g.dim(x, 0), g.dim(x, 1), 2, 2])))
        return results

    module = made(make)
    assert_keeps_numbers(module, share_dynamic_sizes)
    count = 1 if is_shared else 3
    assert [op_names(module).count(name) for name in ("Shape", "ConcatV2")] == [count, count]
    assert all(op.x.producer is None for op in module.walk() if isinstance(op, tf.ShapeOf))


@pytest.mark.parametrize("may_differ", [True, False])
def test_branches_whose_shapes_may_differ_get_a_result_that_always_does(may_differ):
    def make(g):
        x, regions = g.input(None), [Block(), Block()]
        for region, value in zip(regions, (x, g.input(None) if may_differ else x), strict=True):
            g.at(region).create(control.Yield, [g.at(region).neg(value)])
        return g.create(control.IfRegion, [g.input(dtype=dtypes.BOOL)], regions=regions).results

    module = made(make)
    assert_keeps_numbers(module, legalize_control_flow)
    assert len(module.entries[0].body.results[0].producer.results) == 1 + may_differ
