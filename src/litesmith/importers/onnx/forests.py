"""Reads the two ways in which ONNX lists the nodes of decision trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects.onnx.trees import Forest, TreeEnsemble
from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.ir import Array, Dense, Value

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_AT_MOST, _BELOW, _AT_LEAST, _ABOVE, _EQUAL = range(5)
_MEMBER = 6


def pop_array(node: Node, name: str, dtype: Any = None, default: Any = ()) -> Array:
    """Takes an attribute that is a list or a tensor. Some come in both forms, under two names."""
    value = node.attrs.pop(name, node.attrs.pop(f"{name}_as_tensor", default))
    return np.asarray(value.array() if isinstance(value, Dense) else value, dtype).ravel()


def forest_by_ids(node: Node, prefix: str, targets: int) -> Forest:
    """Takes the attributes of the older ops, in which a node is named by its tree and a number."""
    trees, modes = pop_array(node, "nodes_treeids").tolist(), pop_array(node, "nodes_modes", str).tolist()
    place = {key: index for index, key in enumerate(zip(trees, pop_array(node, "nodes_nodeids").tolist(), strict=True))}
    sides = [pop_array(node, f"nodes_{side}nodeids").tolist() for side in ("false", "true")]
    children = [
        (index, index) if mode == "LEAF" else (place[tree, fails], place[tree, passes])
        for index, (tree, mode, fails, passes) in enumerate(zip(trees, modes, *sides, strict=True))
    ]
    keys = zip(*(pop_array(node, f"{prefix}_{what}ids").tolist() for what in ("tree", "node")), strict=True)
    leaves = [place[key] for key in keys]
    node.attrs.pop("nodes_hitrates", node.attrs.pop("nodes_hitrates_as_tensor", None))
    return Forest(
        pop_array(node, "nodes_featureids") * (np.array(modes) != "LEAF"),
        pop_array(node, "nodes_values"),
        np.array([0 if mode == "LEAF" else _MODES.index(mode) for mode in modes]),
        _takes_missing(node, len(modes)),
        np.array(children),
        _weights(
            len(modes), targets, leaves, pop_array(node, f"{prefix}_ids", int), pop_array(node, f"{prefix}_weights")
        ),
        np.unique(trees, return_index=True)[1],
    )


def forest_by_places(node: Node) -> Forest:
    """Takes the attributes of TreeEnsemble, which lists its inner nodes and its leaves apart."""
    modes, values = pop_array(node, "nodes_modes", int), pop_array(node, "leaf_weights")
    inner, leaves = len(modes), len(modes) + np.arange(len(values))
    children = [
        pop_array(node, f"nodes_{side}nodeids", int) + inner * pop_array(node, f"nodes_{side}leafs", bool)
        for side in ("false", "true")
    ]
    node.attrs.pop("nodes_hitrates", None)
    columns = (pop_array(node, "nodes_featureids"), pop_array(node, "nodes_splits"), modes, _takes_missing(node, inner))
    features, thresholds, comparisons, takes_missing = (np.pad(column, (0, len(leaves))) for column in columns)
    forest = Forest(
        features,
        thresholds,
        comparisons,
        takes_missing,
        np.concatenate([np.stack(children, 1), np.stack([leaves, leaves], 1)]),
        _weights(inner + len(leaves), node.attrs.pop("n_targets"), leaves, pop_array(node, "leaf_targetids"), values),
        pop_array(node, "tree_roots", int),
    )
    return _without_sets(forest, pop_array(node, "membership_values", float))


def _without_sets(forest: Forest, members: Array) -> Forest:
    """Makes each test for membership a chain of tests for equality. In `members`, a NaN ends each set."""
    sets = [each[:-1] for each in np.split(members, np.flatnonzero(np.isnan(members)) + 1)[:-1]]
    tests = np.flatnonzero(forest.comparisons == _MEMBER)
    copied = np.concatenate([np.arange(len(forest.children)), np.repeat(tests, [len(each) - 1 for each in sets])])
    longer, free = Forest._make([*(column[copied] for column in forest[:-1]), forest.roots]), len(forest.children)
    for test, values in zip(tests, sets, strict=True):
        chain = [test, *range(free, free := free + len(values) - 1)]
        longer.thresholds[chain], longer.comparisons[chain], longer.children[chain[:-1], 0] = values, _EQUAL, chain[1:]
    return longer


def _takes_missing(node: Node, count: int) -> Array:
    flags = pop_array(node, "nodes_missing_value_tracks_true", bool)
    return flags if flags.size else np.zeros(count, bool)


def _weights(count: int, targets: int, leaves: Any, ids: Array, values: Array) -> Array:
    TABLE_ELEMENTS.check(count * targets)
    weights = np.zeros((count, targets))
    np.add.at(weights, (leaves, ids), values)
    return weights


def build_forest(node: Node, x: Value, forest: Forest, aggregate: str) -> Value:
    count, dtype = len(forest.children), x.dtype.numpy
    places = np.concatenate([forest.children.ravel(), forest.roots])
    if any(len(column) != count for column in forest[:-1]) or not 0 <= places.min() <= places.max() < count:
        raise ValueError("the tables of its nodes do not fit together")
    if not 0 <= forest.comparisons.min() <= forest.comparisons.max() < len(_MODES):
        raise ValueError("a node has an unknown mode")
    if aggregate in ("MIN", "MAX") and forest.weights.shape[1] > 1:
        raise Unsupported("it takes the least or the greatest leaf for several targets")
    # A threshold is rounded in the direction that keeps the answer for every value of the narrower type.
    near = forest.thresholds.astype(dtype)
    rounds_up = np.isin(forest.comparisons, (_BELOW, _AT_LEAST)) & (near < forest.thresholds)
    rounds_down = np.isin(forest.comparisons, (_AT_MOST, _ABOVE)) & (near > forest.thresholds)
    thresholds = np.nextafter(near, np.select([rounds_up, rounds_down], [np.inf, -np.inf], near).astype(dtype))
    typed = forest._replace(thresholds=thresholds, weights=forest.weights.astype(dtype))
    tables = tuple(Dense.of(each.astype(np.int32) if each.dtype.kind == "i" else each) for each in typed)
    return node.b.verified(TreeEnsemble, [x], {"tables": tables, "aggregate": aggregate}).result
