"""SavedModels and GraphDefs in TensorFlow, on the CPU and with Grappler off, so that ops run as they do eagerly."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import ReferenceUnavailable, SignatureNames, Signatures, SourceRuntime, gist_of

_NO_GRAPPLER = "disable_meta_optimizer"


class SavedModelRuntime(SourceRuntime):
    """A SavedModel. It is loaded anew, so that the state of a live object that was saved at `path` is never touched.

    With `is_numbered` the model calls its inputs `input_N` and its outputs `output_N`, as a saved live object does.
    """

    name = f"TensorFlow {tf.__version__}"

    def __init__(self, path: Path, signatures: Signatures, *, has_state: bool, is_numbered: bool = False) -> None:
        self._path, self._signatures, self._has_state = path, signatures, has_state
        self._keys = {key: _numbered(names) if is_numbered else names for key, names in signatures.items()}
        self._model: Any = None

    def _run(self, calls: Sequence[Call]) -> Outputs:
        with _without_grappler(), tf.device("/CPU:0"):
            if self._model is None or self._has_state:
                self._model = self._load()
            return list(map(self._call, calls))

    def _load(self) -> Any:
        try:
            try:
                return tf.saved_model.load(str(self._path))
            except ValueError:  # It has several MetaGraphs.
                return tf.saved_model.load(str(self._path), tags=["serve"])
        except Exception as error:
            raise ReferenceUnavailable(gist_of(error)) from error

    def _call(self, call: Call) -> dict[str, Any]:
        function = self._model.signatures.get(call.signature)
        names, keys = self._signatures[call.signature], self._keys[call.signature]
        specs = {} if function is None else function.structured_input_signature[1]
        if (
            function is None
            or set(keys.inputs) != set(specs)
            or not set(keys.outputs) <= set(function.structured_outputs)
        ):
            raise ReferenceUnavailable("it runs whole signatures only, and the model was cut")
        fed = zip(names.inputs, keys.inputs, strict=True)
        results = function(**{key: _tensor(call.inputs[name], specs[key].dtype) for name, key in fed})
        return {name: np.asarray(results[key].numpy()) for name, key in zip(names.outputs, keys.outputs, strict=True)}


class GraphDefRuntime(SourceRuntime):
    name = f"TensorFlow {tf.__version__}"

    def __init__(self, path: Path, signatures: Signatures, *, is_text: bool) -> None:
        self._signatures = signatures
        graph_def = tf.compat.v1.GraphDef()
        if is_text:
            text_format.Parse(path.read_text(encoding="utf-8-sig"), graph_def)
        else:
            graph_def.ParseFromString(path.read_bytes())
        for node in graph_def.node:
            node.device = ""
        with tf.Graph().as_default() as self._graph:
            tf.import_graph_def(graph_def, name="")

    def _run(self, calls: Sequence[Call]) -> Outputs:
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.compat.v1.Session(graph=self._graph, config=config) as session:
            outputs = []
            for key, inputs in calls:
                fetches = {name: _tensor_name(name) for name in self._signatures[key].outputs}
                results = session.run(fetches, {_tensor_name(name): array for name, array in inputs.items()})
                outputs.append({name: np.asarray(result) for name, result in results.items()})
            return outputs


def _numbered(names: SignatureNames) -> SignatureNames:
    inputs, outputs = (range(len(side)) for side in names)
    return SignatureNames([f"input_{index}" for index in inputs], [f"output_{index}" for index in outputs])


def _tensor(array: Any, dtype: Any) -> Any:
    return tf.constant(np.asarray(array).astype(dtype.as_numpy_dtype))


def _tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


@contextlib.contextmanager
def _without_grappler() -> Iterator[None]:
    before = tf.config.optimizer.get_experimental_options().get(_NO_GRAPPLER, False)
    tf.config.optimizer.set_experimental_options({_NO_GRAPPLER: True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({_NO_GRAPPLER: before})
