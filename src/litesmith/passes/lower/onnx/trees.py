"""Ensembles of decision trees. Every row goes down all trees at once, one level at a time."""

from __future__ import annotations

import functools
import operator

import numpy as np

from litesmith.dialects.onnx.trees import AGGREGATES, TreeEnsemble
from litesmith.ir import Array, dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.rules import RULES

_COMPARISONS = (Expr.__le__, Expr.__lt__, Expr.__ge__, Expr.__gt__, Expr.equals, Expr.differs)


@RULES.rule(TreeEnsemble)
def lower_tree_ensemble(op: TreeEnsemble, x: Expr) -> Expr:
    forest = op.forest
    is_inner = forest.children[:, 0] != np.arange(len(forest.children))
    kinds = np.unique(forest.comparisons[is_inner]).tolist()

    def table(array: Array) -> Expr:
        return x.wrap(x.builder.constant(array))

    features, thresholds, comparisons, takes_missing = map(table, forest[:4])
    children = table(forest.children.ravel())
    nodes = table(forest.roots).broadcast_to(x.dim(0), len(forest.roots))
    for _ in range(forest.depth):
        values, limits = x.gather(features.gather(nodes), 1, batch_dims=1), thresholds.gather(nodes)
        tests = [_COMPARISONS[kind](values, limits) for kind in kinds]
        if len(kinds) > 1:
            kind_of_node = comparisons.gather(nodes)
            tests = [test & kind_of_node.equals(kind) for test, kind in zip(tests, kinds, strict=True)]
        if forest.takes_missing[is_inner].any():
            tests.append(values.differs(values) & takes_missing.gather(nodes))
        nodes = children.gather(nodes * 2 + functools.reduce(operator.or_, tests).cast(dtypes.I32))
    combine = (Expr.mean, Expr.sum, Expr.min, Expr.max)[AGGREGATES.index(op.aggregate)]
    result: Expr = combine(table(forest.weights).gather(nodes), 1)
    return result
