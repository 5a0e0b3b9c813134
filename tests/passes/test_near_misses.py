"""Ops whose declared shapes or sizes are impossible, which the rewrites that would trust them leave alone."""

import pytest

from litesmith.dialects import tf, tfl
from litesmith.ir import dtypes, op_class, rewrite
from litesmith.passes.lower import slices
from litesmith.passes.lower.decompose import builtins
from litesmith.passes.lower.decompose.rules import DECOMPOSITIONS
from litesmith.passes.lower.dilation import DILATION, dilate_convolution
from litesmith.passes.matching import MISDECLARED
from litesmith.passes.optimize import reshapes
from support.rules import TfGraph, TflGraph, build


def unit_sum(g):
    return g.op(tfl.Sum, g.input(3, 1), g.ints([1]), keep_dims=False)


def new_axis(g):
    return g.op(tf.StridedSlice, g.input(3), g.ints([0]), g.ints([0]), g.ints([1]), new_axis_mask=1)


def empty_slice(g):
    return g.op(tf.StridedSlice, g.input(3, None), g.ints([1]), g.ints([0]), g.ints([1]))


def dilated(g):
    blocks = g.op(tf.SpaceToBatchND, g.input(1, 8, 8, 2), g.ints([2, 2]), g.ints([[2, 2], [2, 2]]))
    return g.op(tf.BatchToSpaceND, g.conv(blocks), g.ints([2, 2]), g.ints([[0, 0], [0, 0]]))


@pytest.mark.parametrize(
    ("make", "graph", "rules", "reasons"),
    [
        (unit_sum, TflGraph, reshapes.RESHAPES.only(reshapes.drop_reduction_of_unit_axes), [MISDECLARED.reason]),
        (new_axis, TfGraph, slices.SLICES.only(slices.expand_slice_masks), [MISDECLARED.reason]),
        (empty_slice, TfGraph, slices.SLICES.only(slices.keep_empty_slice_from_xnnpack), []),
        (
            dilated,
            TfGraph,
            DILATION.only(dilate_convolution),
            ["the shapes before and after the blocks are not known to fit"],
        ),
    ],
)
def test_a_misdeclared_result(make, graph, rules, reasons):
    assert rewrite(build(make, graph=graph), rules, folding=False).fired
    module = build(make, graph=graph)
    (result,) = module.entries[0].body.results
    module.trusts_declared_shapes, result.type = True, result.type.with_shape([7] * result.rank)
    done = rewrite(module, rules, folding=False)
    assert not done.fired
    assert list(done.skipped.values()) == reasons


def test_a_top_k_of_more_than_there_are():
    module = build(lambda g: g.results(op_class("tf.ApproxTopK"), g.input(2, 3), k=4), graph=TfGraph)
    done = rewrite(module, DECOMPOSITIONS, folding=False)
    assert list(done.skipped.values()) == ["the axis has fewer than k elements"]


@pytest.mark.parametrize(("axes", "name"), [(4, "tfl.sparse_to_dense"), (5, "tf.SparseToDense")])
def test_the_sparse_to_dense_kernel_takes_four_axes(axes, name):
    def make(g):
        indices, shape = g.input(2, axes, dtype=dtypes.I32), g.input(None, dtype=dtypes.I32)
        return g.op(op_class("tf.SparseToDense"), indices, shape, g.input(2), g.input())

    rewrite(module := build(make, graph=TfGraph), builtins._RULES, folding=False)
    assert module.entries[0].body.results[0].producer.name == name
