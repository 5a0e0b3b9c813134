"""The ops of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper

from litesmith.errors import ConversionError
from support.converting import converted
from support.onnx_models import Const, assert_model, assert_node, floats, imported, integers, node_model

ML = "ai.onnx.ml"
ROWS = floats(40, 3)
WITH_GAPS = np.where(floats(40, 3, seed=1) > 1, np.nan, np.round(ROWS * 2) / 2).astype(np.float32)


def numbers(count, seed=0, **limits):
    return floats(count, seed=seed, **limits).tolist()


@pytest.mark.parametrize(
    ("op", "operands", "settings"),
    [
        ("Scaler", [ROWS], {"offset": numbers(3), "scale": numbers(3, 1)}),
        ("Binarizer", [ROWS], {"threshold": 0.5}),
        ("Imputer", [WITH_GAPS], {"imputed_value_floats": numbers(3), "replaced_value_float": np.nan}),
        ("Imputer", [integers(9, 2)], {"imputed_value_int64s": [77], "replaced_value_int64": 3}),
        *(("Normalizer", [ROWS * (ROWS[:, :1] > -1)], {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("ArrayFeatureExtractor", [ROWS, Const([2, 0])], {}),
        ("OneHotEncoder", [integers(9, 1)], {"cats_int64s": [-3, 0, 3, 5]}),
        (
            "LabelEncoder",
            [integers(30)],
            {"keys_int64s": [1, -2, 5], "values_floats": numbers(3), "default_float": 9.0},
        ),
        ("LinearRegressor", [ROWS], {"coefficients": numbers(6), "intercepts": numbers(2), "targets": 2}),
        *(
            (
                "LinearClassifier",
                [ROWS],
                {"coefficients": numbers(9), "intercepts": numbers(3), "classlabels_ints": [7, 3, 5], "outputs": 2}
                | {"post_transform": transform},
            )
            for transform in ("NONE", "SOFTMAX", "LOGISTIC")
        ),
    ],
)
def test_op(op, operands, settings):
    assert_node(op, operands, domain=ML, dynamic=[0], **settings)


def trees(prefix, targets, *, low=-2.0):
    """Three trees of five nodes, whose tests differ in kind. Each leaf has a weight for each target."""
    leaves = [(tree, node, target) for tree in range(3) for node in (1, 3, 4) for target in range(targets)]
    kinds = [("LEQ", "LT"), ("GTE", "GT"), ("EQ", "NEQ")]
    return {
        "nodes_treeids": [tree for tree in range(3) for _ in range(5)],
        "nodes_nodeids": [0, 1, 2, 3, 4] * 3,
        "nodes_modes": [mode for a, b in kinds for mode in (f"BRANCH_{a}", "LEAF", f"BRANCH_{b}", "LEAF", "LEAF")],
        "nodes_featureids": integers(15, low=0, high=3).tolist(),
        "nodes_values": (integers(15, low=-2, high=3) / 2).tolist(),
        "nodes_truenodeids": [1, 0, 3, 0, 0] * 3,
        "nodes_falsenodeids": [2, 0, 4, 0, 0] * 3,
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0, 0, 1, 0, 0] + [0] * 5,
        **{f"{prefix}_{name}": column for name, *column in zip(("treeids", "nodeids", "ids"), *leaves, strict=True)},
        f"{prefix}_weights": (floats(len(leaves), low=low) / 6).tolist(),
    }


@pytest.mark.parametrize(("aggregate", "targets"), [("SUM", 2), ("AVERAGE", 2), ("MIN", 1), ("MAX", 1)])
def test_regression_trees(aggregate, targets):
    settings = trees("target", targets) | {"n_targets": targets, "base_values": numbers(targets)}
    assert_node("TreeEnsembleRegressor", [WITH_GAPS], domain=ML, dynamic=[0], aggregate_function=aggregate, **settings)


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        ([4, 2, 9], trees("class", 3) | {"post_transform": "SOFTMAX", "base_values": numbers(3)}),
        ([0, 1], trees("class", 1) | {"post_transform": "LOGISTIC", "base_values": [0.1]}),
        ([0, 1], trees("class", 1, low=0)),
    ],
)
def test_classification_trees(labels, settings):
    assert_node("TreeEnsembleClassifier", [WITH_GAPS], domain=ML, outputs=2, classlabels_int64s=labels, **settings)


def test_the_newer_form_of_trees_with_sets():
    def tensor(values, dtype=np.float32):
        return numpy_helper.from_array(np.array(values, dtype))

    model, inputs = node_model(
        "TreeEnsemble",
        [np.round(ROWS)],
        domain=ML,
        n_targets=2,
        tree_roots=[0],
        nodes_featureids=[0, 1, 2],
        nodes_modes=tensor([0, 6, 6], np.uint8),
        nodes_splits=tensor([0.5, 0, 0]),
        membership_values=tensor([-1, 0, 2, np.nan, 1, np.nan]),
        nodes_truenodeids=[1, 0, 2],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 3],
        nodes_falseleafs=[0, 1, 1],
        leaf_targetids=[0, 1, 0, 1],
        leaf_weights=tensor([1, 2, 3, 4]),
    )
    next(opset for opset in model.opset_import if opset.domain == ML).version = 5
    assert_model(model, inputs)


def test_a_tree_with_a_cycle_is_refused():
    settings = trees("target", 1) | {"n_targets": 1, "nodes_falsenodeids": [2, 0, 0, 0, 0] * 3}
    with pytest.raises(ConversionError, match="a tree has a cycle"):
        imported(node_model("TreeEnsembleRegressor", [ROWS], domain=ML, **settings)[0])


def test_a_zip_map_becomes_its_matrix():
    with pytest.warns(UserWarning, match="'y0' is a matrix"):
        module = imported(node_model("ZipMap", [ROWS], domain=ML, classlabels_int64s=[1, 2, 3])[0])
    assert converted(module).entries[0].body.results[0].shape == ROWS.shape
