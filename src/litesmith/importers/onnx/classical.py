"""The ops of ai.onnx.ml, which scikit-learn, XGBoost and LightGBM are exported to, as ops on tensors."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from litesmith.dialects import onnx
from litesmith.dialects.onnx import OnnxBuilder
from litesmith.dialects.onnx.trees import AGGREGATES
from litesmith.importers.onnx.forests import build_forest, forest_by_ids, forest_by_places, pop_array
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.importers.onnx.upgrades import Upgrade, upgrade
from litesmith.ir import Array, Value, dtypes, op_class

_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def _op(op_type: str) -> Callable[[Upgrade], Upgrade]:
    """Registers a function that builds the outputs of a node, and that pops each attribute that it reads."""

    def add(build: Upgrade) -> Upgrade:
        def closed(node: Node) -> Sequence[Value] | None:
            outputs = build(node)
            node.require_no_attrs()
            return outputs

        return upgrade(f"ai.onnx.ml.{op_type}")(closed)

    return add


def _floats(node: Node) -> Value:
    return node.b.op(onnx.Cast, node.required(0), to=dtypes.F32)


def _as_rows(b: OnnxBuilder, x: Value) -> Value:
    return b.op(onnx.Unsqueeze, x, b.ints([0])) if x.rank == 1 else x


def _table(node: Node, name: str, default: Any = ()) -> Value:
    return node.b.constant(pop_array(node, name, np.float32, default))


def _listed(node: Node, *names: str) -> Array:
    """Takes whichever of these attributes the node has. Strings become bytes, and floats float32."""
    given = [array for name in names if (array := pop_array(node, name)).size]
    if len(given) != 1:
        raise Unsupported(f"it needs exactly one of the attributes {', '.join(names)}")
    if given[0].dtype.kind == "U":
        return np.char.encode(given[0], "utf-8", "surrogateescape").astype(object)
    return given[0].astype(np.float32) if given[0].dtype.kind == "f" else given[0]


def _transformed(b: OnnxBuilder, scores: Value, transform: str) -> Value:
    if transform not in _TRANSFORMS[:3]:
        raise Unsupported(f"its post_transform is {transform}")
    if transform == "SOFTMAX":
        return b.op(op_class("onnx.Softmax"), scores)
    return b.op(onnx.Sigmoid, scores) if transform == "LOGISTIC" else scores


def _matches(b: OnnxBuilder, x: Value, keys: Array) -> Value:
    """Whether each element equals each key, along a new last axis."""
    column = b.op(onnx.Unsqueeze, x, b.ints([-1]))
    found = b.op(onnx.Equal, column, b.constant(keys, x.dtype))
    if keys.dtype.kind == "f" and np.isnan(keys).any():
        found = b.op(onnx.Or, found, b.op(onnx.And, b.op(onnx.IsNaN, column), b.constant(np.isnan(keys))))
    return found


# Preprocessing.


@_op("Scaler")
def scaler(node: Node) -> list[Value]:
    shifted = node.b.op(onnx.Sub, _floats(node), _table(node, "offset", 0))
    return [node.b.op(onnx.Mul, shifted, _table(node, "scale", 1))]


@_op("Binarizer")
def binarizer(node: Node) -> list[Value]:
    is_above = node.b.op(onnx.Greater, _floats(node), node.b.constant(node.attrs.pop("threshold", 0.0), dtypes.F32))
    return [node.b.op(onnx.Cast, is_above, to=node.required(0).dtype)]


@_op("Imputer")
def imputer(node: Node) -> list[Value]:
    b, x = node.b, node.required(0)
    replaced = [node.attrs.pop(f"replaced_value_{kind}", 0) for kind in ("int64", "float")][x.dtype.is_float]
    is_missing = b.op(onnx.IsNaN, x) if math.isnan(replaced) else b.op(onnx.Equal, x, b.constant(replaced, x.dtype))
    imputed = b.constant(_listed(node, "imputed_value_floats", "imputed_value_int64s"), x.dtype)
    return [b.op(onnx.Where, is_missing, imputed, x)]


@_op("Normalizer")
def normalizer(node: Node) -> list[Value]:
    b, x = node.b, _floats(node)
    reduce = {"MAX": onnx.ReduceMax, "L1": onnx.ReduceL1, "L2": onnx.ReduceL2}[node.attrs.pop("norm", "MAX")]
    norm = b.op(reduce, x, b.ints([-1]))
    return [b.op(onnx.Div, x, b.op(onnx.Where, b.op(onnx.Equal, norm, b.constant(0.0)), b.constant(1.0), norm))]


@_op("ArrayFeatureExtractor")
def array_feature_extractor(node: Node) -> list[Value]:
    b = node.b
    return [
        b.op(onnx.Gather, _as_rows(b, node.required(0)), b.op(onnx.Reshape, node.required(1), b.ints([-1])), axis=-1)
    ]


@_op("OneHotEncoder")
def one_hot_encoder(node: Node) -> list[Value]:
    b, x, categories = node.b, node.required(0), _listed(node, "cats_int64s", "cats_strings")
    node.attrs.pop("zeros", None)  # Without it an unknown category is an error, so any result will do.
    x = x if categories.dtype.hasobject else b.op(onnx.Cast, x, to=dtypes.I64)
    return [b.op(onnx.Cast, _matches(b, x, categories), to=dtypes.F32)]


@_op("LabelEncoder")
def label_encoder(node: Node) -> list[Value]:
    b, kinds = node.b, ("floats", "int64s", "strings", "tensor")
    keys, values = (_listed(node, *(f"{side}_{kind}" for kind in kinds)) for side in ("keys", "values"))
    defaults = {
        "f": node.attrs.pop("default_float", -0.0),
        "i": node.attrs.pop("default_int64", -1),
        "O": node.attrs.pop("default_string", "_Unused").encode(errors="surrogateescape"),
    }
    default = pop_array(node, "default_tensor", values.dtype, [defaults[values.dtype.kind]])
    numbers = b.op(onnx.Where, _matches(b, node.required(0), keys), b.ints(range(1, len(keys) + 1)), b.ints(0))
    found = b.op(onnx.ReduceMax, numbers, b.ints([-1]), keepdims=False)
    return [b.op(onnx.Gather, b.constant(np.concatenate([default, values])), found)]


@_op("ZipMap")
def zip_map(node: Node) -> list[Value]:
    _listed(node, "classlabels_int64s", "classlabels_strings")
    message = f"a .tflite file has no dictionaries, so '{node.outputs[0]}' is a matrix with a column for each class"
    warnings.warn(message, stacklevel=2)
    return [node.b.op(onnx.Identity, _as_rows(node.b, node.required(0)))]


# Models.


def _linear_scores(node: Node, count: int) -> Value:
    b = node.b
    weights = b.constant(pop_array(node, "coefficients", np.float32).reshape(count, -1))
    return b.op(onnx.Gemm, _as_rows(b, _floats(node)), weights, _table(node, "intercepts", 0), transB=True)


def _classified(node: Node, labels: Array, scores: Value) -> list[Value]:
    b = node.b
    label = b.op(onnx.Gather, b.constant(labels), b.op(onnx.ArgMax, scores, axis=1, keepdims=False))
    return [label, _transformed(b, scores, node.attrs.pop("post_transform", "NONE"))]


@_op("LinearRegressor")
def linear_regressor(node: Node) -> list[Value]:
    scores = _linear_scores(node, node.attrs.pop("targets", 1))
    return [_transformed(node.b, scores, node.attrs.pop("post_transform", "NONE"))]


@_op("LinearClassifier")
def linear_classifier(node: Node) -> list[Value]:
    labels = _listed(node, "classlabels_ints", "classlabels_strings")
    node.attrs.pop("multi_class", None)  # It tells how the model was trained.
    if len(node.attrs.get("intercepts", labels)) != len(labels):
        raise Unsupported("it has one score for two classes, and runtimes differ on what that means")
    return _classified(node, labels, _linear_scores(node, len(labels)))


@_op("TreeEnsemble")
def tree_ensemble(node: Node) -> list[Value]:
    aggregate = AGGREGATES[node.attrs.pop("aggregate_function", 1)]
    scores = build_forest(node, node.required(0), forest_by_places(node), aggregate)
    return [_transformed(node.b, scores, _TRANSFORMS[node.attrs.pop("post_transform", 0)])]


def _tree_scores(node: Node, prefix: str, targets: int, aggregate: str) -> Value:
    b, x = node.b, node.required(0)
    rows = _as_rows(b, x if x.dtype.is_float else _floats(node))
    return b.op(onnx.Cast, build_forest(node, rows, forest_by_ids(node, prefix, targets), aggregate), to=dtypes.F32)


@_op("TreeEnsembleRegressor")
def tree_ensemble_regressor(node: Node) -> list[Value]:
    scores = _tree_scores(node, "target", node.attrs.pop("n_targets"), node.attrs.pop("aggregate_function", "SUM"))
    scores = node.b.op(onnx.Add, scores, _table(node, "base_values", 0))
    return [_transformed(node.b, scores, node.attrs.pop("post_transform", "NONE"))]


@_op("TreeEnsembleClassifier")
def tree_ensemble_classifier(node: Node) -> list[Value]:
    """With two classes the trees give one score: the second class's probability, or else its margin."""
    b, labels = node.b, _listed(node, "classlabels_int64s", "classlabels_strings")
    base, transform = _table(node, "base_values", 0), node.attrs.get("post_transform", "NONE")
    if len(labels) != 2:
        return _classified(node, labels, b.op(onnx.Add, _tree_scores(node, "class", len(labels), "SUM"), base))
    weights = pop_array(node, "class_weights")
    node.attrs["class_weights"], is_probability = weights, (weights >= 0).all()
    if (
        any(node.attrs["class_ids"])
        or base.shape != (1,)
        or transform not in ("NONE", "LOGISTIC")[: 2 - is_probability]
    ):
        raise Unsupported("runtimes differ on what its scores for two classes mean")
    score = b.op(onnx.Add, _tree_scores(node, "class", 1, "SUM"), base)
    rest = b.op(onnx.Sub, b.constant(float(is_probability)), score)
    return _classified(node, labels, b.op(onnx.Concat, rest, score, axis=1))
