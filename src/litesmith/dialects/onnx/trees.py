"""Ensembles of decision trees."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.dialects.common import shape_of_rank
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Dense, Operand, Shape, dims

COMPARISONS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
"""The tests of a node, in the order in which ONNX numbers them."""

AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")


class Forest(NamedTuple):
    """The nodes of all trees in one table, with an entry in each array. A leaf is its own child on both sides."""

    features: Array
    thresholds: Array
    comparisons: Array
    takes_missing: Array
    """Whether NaN passes the test."""

    children: Array
    """The next node if the test fails, and the next if it passes."""

    weights: Array
    """What a leaf gives to each target."""

    roots: Array

    @property
    def depth(self) -> int:
        """The most tests between a root and a leaf."""
        reached = np.unique(self.roots)
        for depth in range(len(self.children) + 1):
            reached = reached[(self.children[reached] != reached[:, None]).any(1)]
            if not reached.size:
                return depth
            reached = np.unique(self.children[reached])
        raise ValueError("a tree has a cycle")


class TreeEnsemble(OnnxOp, name="onnx.ai.onnx.ml.Trees"):
    """The sum, mean, least or greatest of the leaves that each row of `x` reaches.

    ONNX has three ops for this, which list the nodes in two ways. The importer makes this one of each.
    """

    x = Operand(0, rank=2)
    tables = Attr[tuple[Dense, ...]]()
    aggregate = Attr("SUM", choices=AGGREGATES)

    @property
    def forest(self) -> Forest:
        return Forest(*(table.array() for table in self.tables))

    def verify(self) -> None:
        forest = self.forest
        if forest.depth and not 0 <= forest.features.min() <= forest.features.max() < dims.static(self.x.shape[1]):
            raise self.invalid(f"tests a feature that {self.x.type} does not have")

    def infer_shape(self) -> Shape:
        return shape_of_rank(self.x, 2)[0], self.forest.weights.shape[1]

    def evaluate(self, x: Array) -> Array:
        forest = self.forest
        nodes = np.broadcast_to(forest.roots, (len(x), len(forest.roots)))
        for _ in range(forest.depth):
            values, thresholds = np.take_along_axis(x, forest.features[nodes], 1), forest.thresholds[nodes]
            passes = np.choose(forest.comparisons[nodes], [compare(values, thresholds) for compare in COMPARISONS])
            nodes = forest.children[nodes, (passes | (np.isnan(values) & forest.takes_missing[nodes])).astype(int)]
        combine = (np.mean, np.sum, np.min, np.max)[AGGREGATES.index(self.aggregate)]
        return np.asarray(combine(forest.weights[nodes].astype(np.float64), 1))
