"""ONNX models in ONNX Runtime, node by node as they are written: its optimizer would fuse and approximate."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from litesmith.ir import Array
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import ReferenceUnavailable, Signatures, SourceRuntime

_FATAL_ERRORS_ONLY = 4
_HALF_PRECISION = 2.0**-11


class OnnxRuntime(SourceRuntime):
    name = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, path: Path, signatures: Signatures) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ERRORS_ONLY
        options.enable_mem_reuse = False  # It would hold the model to the shapes that its exporter declared.
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        [self._names] = signatures.values()
        if {each.name for each in self._session.get_inputs()} != set(self._names.inputs):
            raise ReferenceUnavailable("it runs whole models only, and this one was cut")
        if any("float16" in each.type for each in (*self._session.get_inputs(), *self._session.get_outputs())):
            self.precision = _HALF_PRECISION

    def _run(self, calls: Sequence[Call]) -> Outputs:
        names = list(self._names.outputs)
        feeds = [{name: _as_fed(inputs[name]) for name in self._names.inputs} for _, inputs in calls]
        return [dict(zip(names, map(_as_array, self._session.run(names, feed)), strict=True)) for feed in feeds]


def _as_fed(array: Array) -> Array:
    return np.char.decode(array.astype(bytes)).astype(object) if array.dtype.hasobject else np.asarray(array)


def _as_array(output: Any) -> Array:
    """An output as litesmith has it: strings are bytes, and a ZipMap's dictionaries are the rows of a matrix."""
    if isinstance(output, list):
        return np.array([list(row.values()) for row in output], np.float32)
    return np.char.encode(output.astype(str)).astype(object) if output.dtype.hasobject else np.asarray(output)
