"""A model's JSON configuration as a tree of layers, with the same form for Keras 1, 2 and 3."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from litesmith.formats import limits
from litesmith.importers.keras.keras1 import modernize
from litesmith.importers.keras.settings import missing_setting
from litesmith.ir import Dense

Config: TypeAlias = dict[str, Any]

CELL_OF = {
    "SimpleRNN": "SimpleRNNCell",
    "GRU": "GRUCell",
    "LSTM": "LSTMCell",
    "CuDNNGRU": "CuDNNGRUCell",
    "CuDNNLSTM": "CuDNNLSTMCell",
    "ConvLSTM1D": "ConvLSTMCell",
    "ConvLSTM2D": "ConvLSTMCell",
    "ConvLSTM3D": "ConvLSTMCell",
}
TF_CALLS = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")
QUANTIZING_WRAPPERS = ("QuantizeWrapper", "QuantizeWrapperV2")
CLUSTERING_WRAPPERS = ("ClusterWeights", "ClusterWeightsRNN", "ClusterWeightsMHA")
TOOLKIT_WRAPPERS = ("QuantizeAnnotate", "PruneLowMagnitude", *QUANTIZING_WRAPPERS, *CLUSTERING_WRAPPERS)
_WRAPPERS = ("TimeDistributed", "SpectralNormalization", *TOOLKIT_WRAPPERS)
_STOCK_PACKAGES = ("keras", "keras_core", "tensorflow", "tf_keras", "tensorflow_model_optimization")
ATTENTIONS = ("MultiHeadAttention", "GroupedQueryAttention")
_CONSTANT = "_CONSTANT_VALUE"
_IMPLIED = "keras.implied"

MALFORMED_CONFIG = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""The exceptions that a missing or mistyped value in a configuration can raise."""

WHOLE = -1
"""The `position` of a `Ref` that means all outputs of a call, with their nesting."""


class Version(NamedTuple):
    """The release of Keras that saved a file. It compares with tuples such as `(3, 4)`."""

    major: int
    minor: int
    patch: int = 0
    is_standalone: bool = False
    """Whether it is the `keras` package up to 2.3.1. The `tf.keras` of that time has the same numbers."""


class Ref(NamedTuple):
    """The output `position` of the call number `node` of a layer."""

    layer: str
    node: int
    position: int


class Node(NamedTuple):
    """One call of a layer. `Ref`s stand for tensors, at any depth."""

    args: list[Any]
    kwargs: Config


class Graph(NamedTuple):
    """How a functional model's layers are wired. `inputs` and `outputs` are `Ref`s, or lists or dicts of them."""

    nodes: dict[str, list[Node]]
    inputs: Any
    outputs: Any


class LayerSpec:
    """A layer as its file describes it.

    `parts` are the layers inside it, in the order of their weights and by the attribute that holds them; `members`
    are those that it keeps in a list, as a model does.
    """

    __slots__ = ("attach_inside", "config", "graph", "identity", "kind", "members", "module", "name",
                 "output_shape", "parts", "version", "weights")  # fmt: skip

    def __init__(self, kind: str, name: str, config: Config, version: Version, module: str = "") -> None:
        self.kind = kind
        self.name = name
        self.config = config
        self.version = version
        self.module = module
        self.identity: int | None = None  # Equal for the entries of a layer that several models share.
        self.parts: dict[str, LayerSpec] = {}
        self.members: list[LayerSpec] = []
        self.graph: Graph | None = None
        self.output_shape: list[int | None] | None = None  # As Keras 3 records it where another layer reads it.
        self.weights: list[Dense] = []
        # For a .keras file: attaches the weights stored under one of this layer's attributes to a sublayer.
        self.attach_inside: Callable[[LayerSpec, str], None] | None = None

    @property
    def is_operation(self) -> bool:
        """Whether it is a call of `keras.ops`, which Keras 3 lists among the layers."""
        return self.module.startswith(("keras.src.ops", "keras.ops", "keras.src.activations", "keras.src.quantizers"))

    @property
    def is_implied(self) -> bool:
        """Whether it has no entry in the file, and takes its settings from the layer that holds it."""
        return self.module == _IMPLIED

    @property
    def is_custom(self) -> bool:
        """Whether the class is not Keras's, though it may have the name of one that is."""
        if not self.module:
            return self.missing_setting is not None
        return self.module.partition(".")[0] not in _STOCK_PACKAGES

    @property
    def missing_setting(self) -> str | None:
        """A key that Keras always writes and that this .h5 entry lacks, which shows a custom class of the same name."""
        return None if self.module or self.version < (2, 0) else missing_setting(self.kind, self.config)

    @property
    def policy(self) -> str:
        """The name of its dtype policy, such as `mixed_float16` or `int8_from_float32`."""
        policy = self.config.get("dtype") or "float32"
        while isinstance(policy, dict):
            config = dict(policy.get("config", {}))
            if "mode" in config:
                return f"{config['mode']}_from_{config.get('source_name') or 'float32'}"
            policy = config.get("name") or config.get("default_policy") or "float32"
        return str(policy)

    @property
    def quantization(self) -> str | None:
        """The mode that `model.quantize()` gave it."""
        return self.policy.rpartition("_from_")[0] or None

    @property
    def outline(self) -> tuple[tuple[str, str], ...]:
        """The classes and names of the layer and its sublayers. All entries of a shared layer have the same outline."""
        return tuple((layer.kind, layer.name) for layer in self.walk())

    @property
    def is_model(self) -> bool:
        return self.kind in ("Functional", "Sequential")

    def walk(self) -> Iterator[LayerSpec]:
        yield self
        for inner in (*self.parts.values(), *self.members):
            yield from inner.walk()

    def share_weights_of(self, original: LayerSpec) -> None:
        for copy, layer in zip(self.walk(), original.walk(), strict=True):
            copy.weights, copy.attach_inside = layer.weights, layer.attach_inside


def parse_layer(entry: Config, version: Version, depth: int = 0) -> LayerSpec:
    limits.NESTING.check(depth)
    (package, _, kind), config = entry["class_name"].rpartition(">"), entry["config"]
    config = {"layers": config} if isinstance(config, list) else dict(config)  # Old Sequentials are a bare list.
    if version < (2, 0):
        kind, config = modernize(kind, config)
    if kind == "Model" and "input_layers" in config:
        kind = "Functional"
    elif kind == "GroupQueryAttention":  # Keras exports the class under this alias, but stores weights by class name.
        kind = "GroupedQueryAttention"
    name = str(entry.get("name") or config.get("name") or kind)
    # Classes of the main script have a module of null; .h5 files name none at all.
    spec = LayerSpec(kind, name, config, version, str(entry.get("module", package) or "__main__" * ("module" in entry)))
    spec.identity = int(entry.get("shared_object_id") or 0) or None
    if spec.is_model or kind in ("StackedRNNCells", "Pipeline"):
        entries = config.pop("cells" if kind == "StackedRNNCells" else "layers")
        limits.NODES.check(len(entries))
        spec.members = [parse_layer(member, version, depth + 1) for member in entries]
        if kind == "Functional":
            spec.graph = _parse_graph(spec, entries)
        elif kind == "Sequential":
            spec.graph = _chain(spec, (entry.get("build_config") or {}).get("input_shape"))
    elif not spec.is_custom:
        spec.parts = _parts(spec, lambda inner: parse_layer(inner, version, depth + 1))
    return spec


def _parts(spec: LayerSpec, parse: Callable[[Config], LayerSpec]) -> dict[str, LayerSpec]:
    config = spec.config
    if spec.kind in _WRAPPERS:
        return {"layer": parse(config["layer"])}
    if spec.kind == "RNN":
        return {"cell": parse(config["cell"])}
    if spec.kind in CELL_OF:
        cell = LayerSpec(CELL_OF[spec.kind], spec.name, config, spec.version, _IMPLIED)
        cell.parts = _parts(cell, parse)
        return {"cell": cell}
    if spec.kind == "Bidirectional":
        forward, backward = parse(config["layer"]), parse(config.get("backward_layer") or config["layer"])
        if not config.get("backward_layer"):
            backward.config["go_backwards"] = not forward.config.get("go_backwards")
        return {"forward_layer": forward, "backward_layer": backward}
    if spec.kind in ATTENTIONS:
        roles = ("query", "key", "gate", "value", "output")
        shared = {key: config.get(key, True) for key in ("use_bias", "trainable")}
        return {
            f"{role}_dense": LayerSpec("Dense", spec.name, dict(shared), spec.version, _IMPLIED)
            for role in roles
            if role != "gate" or config.get("use_gate")
        }
    activations = {key: config.get(key) for key in ("activation", "recurrent_activation")}
    return {
        key: parse(entry)
        for key, entry in activations.items()
        if isinstance(entry, dict) and entry.get("class_name") not in ("function", "__lambda__")
    }


def _chain(model: LayerSpec, built_shape: Any) -> Graph:
    """Returns the graph of a Sequential model. An input layer is added if the file has none."""
    first = model.members[0]
    if first.kind != "InputLayer":
        shape = first.config.get("batch_input_shape") or model.config.get("build_input_shape") or built_shape
        dtype = first.config.get("dtype") if "batch_input_shape" in first.config else None
        config = {"batch_shape": shape, "dtype": dtype if isinstance(dtype, str) else None}
        model.members.insert(0, LayerSpec("InputLayer", f"{first.name}_input", config, model.version))
    refs = [Ref(member.name, 0, WHOLE) for member in model.members]
    nodes = {ref.layer: [Node([before], {})] for before, ref in itertools.pairwise(refs)}
    return Graph(nodes, refs[0], refs[-1])


def _parse_graph(model: LayerSpec, entries: list[Config]) -> Graph:
    names = {member.name for member in model.members}
    nodes = {
        member.name: [
            _keras3_node(node) if _is_keras3_node(node) else _keras2_node(node, member, names)
            for node in entry["inbound_nodes"]
        ]
        for member, entry in zip(model.members, entries, strict=True)
    }
    inputs, outputs = (_with_refs(decode(model.config[key]), names) for key in ("input_layers", "output_layers"))
    if not all(isinstance(ref, Ref) and ref.layer in names for ref in leaves([inputs, outputs])) or not leaves(outputs):
        raise ValueError(f"the inputs or outputs of '{model.name}' are none of its layers")
    shapes = dict(_recorded_shapes([entry["inbound_nodes"] for entry in entries]))
    for member in model.members:
        member.output_shape = shapes.get(member.name)
    graph = Graph(nodes, inputs, outputs)
    inner_models = {member.name: member for member in model.members if member.is_model}
    return _renumbered(graph, inner_models, model.version) if inner_models else graph


def _recorded_shapes(item: Any) -> Iterator[tuple[str, list[int | None]]]:
    """For each tensor that Keras 3 lists as an argument, the name of the layer that made it, and its shape."""
    match item:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": [name, *_], "shape": shape}}:
            yield name, list(decode(shape))
        case dict() | list():
            for inner in item.values() if isinstance(item, dict) else item:
                yield from _recorded_shapes(inner)


def _renumbered(graph: Graph, inner_models: dict[str, LayerSpec], version: Version) -> Graph:
    """Counts the calls of inner models from 0.

    Keras may count a model's own construction as its first call. When it does depends on the version and on how the
    model was built, but every listed call is used, so the highest number in use tells.
    """

    def from_zero(ref: Any) -> Any:
        is_inner = isinstance(ref, Ref) and ref.layer in inner_models
        return ref._replace(node=max(0, ref.node - first[ref.layer])) if is_inner else ref

    outputs = graph.outputs
    if version >= (3, 0):  # Keras 3 counts it only in the list of outputs, and only for functional models.
        first = {name: int(inner.kind == "Functional") for name, inner in inner_models.items()}
        outputs = map_nested(from_zero, outputs)
    first = dict.fromkeys(inner_models, 0)
    for ref in leaves([outputs, *([node.args, node.kwargs] for nodes in graph.nodes.values() for node in nodes)]):
        if isinstance(ref, Ref) and ref.layer in first:
            first[ref.layer] = max(first[ref.layer], ref.node + 1 - len(graph.nodes[ref.layer]))
    nodes = {
        name: [Node(*map_nested(from_zero, [node.args, node.kwargs])) for node in calls]
        for name, calls in graph.nodes.items()
    }
    return Graph(nodes, graph.inputs, map_nested(from_zero, outputs))


def _ref(layer: object, node: object, position: object) -> Ref:
    if not (isinstance(layer, str) and type(node) is int and type(position) is int and position >= 0):
        raise ValueError(f"{[layer, node, position]} names no output of a layer")
    return Ref(layer, node, position)


def _is_keras3_node(node: Any) -> bool:
    """A Keras 2 node is a dict too, where a layer is called with one."""
    return isinstance(node, dict) and node.keys() == {"args", "kwargs"}


def _keras3_node(node: Config) -> Node:
    return Node(list(decode(node["args"])), _keywords(decode(node["kwargs"])))


def _keras2_node(node: Any, layer: LayerSpec, names: set[str]) -> Node:
    """Parses a Keras 2 node, which lists its first argument's tensors as `[layer, node, index, kwargs]`."""
    kwargs: Config = {}

    def first_argument(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: first_argument(inner) for key, inner in item.items()}
        if not item or not isinstance(item[0], str):
            return [first_argument(inner) for inner in item]
        if len(item) > 3 and item[3]:
            kwargs.update(_keywords(_with_refs(decode(item[3]), names)))
        return decode(item[2]) if item[0] == _CONSTANT else _ref(*item[:3])

    first = first_argument(node)
    keeps_structure = layer.kind in TF_CALLS
    return Node([first[0] if isinstance(first, list) and len(first) == 1 and not keeps_structure else first], kwargs)


def _keywords(stored: Any) -> Config:
    keywords = dict(stored)
    if not all(isinstance(key, str) for key in keywords):
        raise TypeError("a layer is called with a keyword that is no name")
    return keywords


def _with_refs(item: Any, names: set[str]) -> Any:
    if isinstance(item, dict):
        return {key: _with_refs(inner, names) for key, inner in item.items()}
    if not isinstance(item, (list, tuple)):
        return item
    if len(item) in (3, 4) and isinstance(item[0], str) and item[0] in names and isinstance(item[1], int):
        return _ref(*item[:3])
    return [_with_refs(inner, names) for inner in item]


def decode(item: Any) -> Any:
    """Turns the JSON forms of tensors, arrays, tuples and slices into Python's."""
    if isinstance(item, list):
        return [decode(inner) for inner in item]
    if not isinstance(item, dict):
        return item
    config = item.get("config")
    match item.get("class_name"), config:
        case "__keras_tensor__", {"keras_history": history}:
            return _ref(*history)
        case "__tensor__" | "__numpy__", {"value": value, "dtype": dtype}:
            if str(dtype).startswith(("str", "bytes", "object")):  # A vocabulary.
                return np.array(decode(value), object)
            return np.array(value, "float32" if dtype == "bfloat16" else dtype)
        case "__bytes__", {"value": str(text)}:
            return text.encode()
        case "__tuple__", _:
            return tuple(decode(item["items"] if config is None else config["value"]))
        case "__slice__", {"start": start, "stop": stop, "step": step}:
            return slice(*decode([start, stop, step]))
        case "__ellipsis__", _:
            return ...
        case "TensorShape", _:
            return item["items"]
    return {key: decode(inner) for key, inner in item.items()}


def map_nested(function: Callable[[Any], Any], item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)([map_nested(function, inner) for inner in item])
    if isinstance(item, dict):
        return {key: map_nested(function, inner) for key, inner in item.items()}
    if isinstance(item, slice):
        return slice(*map_nested(function, [item.start, item.stop, item.step]))
    return function(item)


def leaves(item: Any) -> list[Any]:
    """Flattens nested lists, tuples, slices and dicts in Keras's order, in which dicts are sorted by key."""
    if isinstance(item, dict):
        item = [item[key] for key in sorted(item)]
    elif isinstance(item, slice):
        item = [item.start, item.stop, item.step]
    return [leaf for inner in item for leaf in leaves(inner)] if type(item) in (list, tuple) else [item]
