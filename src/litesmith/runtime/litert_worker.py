"""The child process that holds LiteRT. It imports next to nothing of ours, so that it starts quickly."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from litesmith.formats.child_server import serve
from litesmith.formats.tflite.stages import STAGE_BYTES, StagedFile

_COARSEST_CLOCK_SECONDS = 0.03  # Windows counts processor time in steps of 16 ms.


class Session:
    """One loaded model."""

    def __init__(self) -> None:
        from ai_edge_litert import interpreter

        self._litert = interpreter
        self._interpreter: Any = None
        self._staged: StagedFile | None = None
        self._fastest = math.inf
        self.working_bytes = 0

    def load(self, model: str | bytes, threads: int, all_tensors: bool) -> None:
        self._interpreter = self._staged = None  # First, so that two models are never in memory at once.
        if isinstance(model, str) and not model.isprintable():  # LiteRT cannot open a path that is not valid Unicode.
            with open(model, "rb") as file:
                model = file.read()
        self._fastest = math.inf
        self.working_bytes = 2 * (len(model) if isinstance(model, bytes) else os.path.getsize(model))  # Packed weights.
        self._interpreter = self._litert.Interpreter(
            **{"model_content" if isinstance(model, bytes) else "model_path": model},
            num_threads=threads,
            experimental_preserve_all_tensors=all_tensors,
        )

    def load_in_stages(self, path: str) -> None:
        self.load(path, 1, False)  # LiteRT verifies the whole file here, and reads no weights until a run.
        if os.path.getsize(path) > 3 * STAGE_BYTES and len((staged := StagedFile(path)).stages) > 1:
            self._staged, self.working_bytes = staged, 4 * STAGE_BYTES

    def allocate(self) -> None:
        self._native.AllocateTensors()

    def run(self, inputs: dict[str, Any], signature: str | None, reduce: Callable[[Any], Any] | None = None) -> Any:
        """Does what LiteRT's signature runner does, which itself cannot return an empty output, or views.

        `reduce` gets views of LiteRT's memory, since calibration reads too many tensors to copy them.
        """
        wall, processor = time.perf_counter(), time.process_time()
        native = self._native
        subgraph, input_indices, output_indices = self._entry(signature, list(inputs))
        if inputs.keys() != input_indices.keys():
            raise ValueError(f"it takes the inputs {list(input_indices)}, not {list(inputs)}")
        given = {index: inputs[name] for name, index in input_indices.items()}
        if self._staged is None:
            _invoke(native, subgraph, given)
            outputs = {name: _read(native, i, subgraph, copy=reduce is None) for name, i in output_indices.items()}
        else:
            outputs = self._run_stages(self._staged, given, output_indices)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        # On a busy computer the wall clock counts other programs too.
        self._fastest = min(self._fastest, wall, processor if processor > _COARSEST_CLOCK_SECONDS else wall)
        return outputs if reduce is None else reduce(outputs)

    def tensors(self, inputs: dict[str, Any], signature: str, names: set[str]) -> dict[str, Any]:
        self.run(inputs, signature)
        subgraph, found = self._entry(signature, list(inputs))[0], {}
        for tensor in self._interpreter.get_tensor_details(subgraph):
            if tensor["name"] in names:
                with contextlib.suppress(ValueError):  # A kernel's scratch space, or a handle, has no data to read.
                    found[tensor["name"]] = _read(self._native, tensor["index"], subgraph, copy=True)
        return found

    def latency(self, inputs: dict[str, Any], signature: str | None, runs: int) -> float:
        for _ in range(runs):
            self.run(inputs, signature)
        return self._fastest

    @property
    def _native(self) -> Any:
        return self._interpreter._interpreter

    def _entry(self, signature: str | None, names: list[str]) -> tuple[int, dict[str, int], dict[str, int]]:
        """A signature's subgraph, and its input and output tensors by name. Without signatures, they go by order."""
        native = self._native
        if not (signatures := native.GetSignatureDefs()):
            outputs = {f"#{position}": index for position, index in enumerate(native.OutputIndices())}
            return 0, dict(zip(names, native.InputIndices(), strict=True)), outputs
        key = signature or (next(iter(signatures)) if len(signatures) == 1 else "serving_default")
        if key not in signatures:
            raise ValueError(f"it has no signature '{key}'")
        return native.GetSubgraphIndexFromSignature(key), signatures[key]["inputs"], signatures[key]["outputs"]

    def _run_stages(self, file: StagedFile, tensors: dict[int, Any], outputs: dict[str, int]) -> dict[str, Any]:
        for position, stage in enumerate(file.stages, 1):
            interpreter = self._litert.Interpreter(model_content=file.content(stage), num_threads=1)
            native = interpreter._interpreter
            _invoke(native, 0, {index: tensors[index] for index in stage.inputs})
            tensors |= {index: _read(native, index, 0, copy=True) for index in stage.outputs}
            needed = set(outputs.values()).union(*(later.inputs for later in file.stages[position:]))
            tensors = {index: array for index, array in tensors.items() if index in needed}
            del interpreter, native  # Before the next one is loaded.
        return {name: tensors[index] for name, index in outputs.items()}


def _invoke(native: Any, subgraph: int, inputs: dict[int, Any]) -> None:
    for index, array in inputs.items():
        native.ResizeInputTensor(index, np.array(np.shape(array), np.int32), False, subgraph)
    native.AllocateTensors(subgraph)
    for index, array in inputs.items():
        native.SetTensor(index, _as_input(array, _type_of(native, index, subgraph)), subgraph)
    native.Invoke(subgraph)


def _read(native: Any, index: int, subgraph: int, *, copy: bool) -> Any:
    dtype = _type_of(native, index, subgraph)
    if 0 in (shape := native.TensorSize(index, subgraph)):
        return np.empty(shape, dtype)
    return native.GetTensor(index, subgraph) if copy else native.tensor(native, index, subgraph)


def _type_of(native: Any, index: int, subgraph: int) -> Any:
    try:
        return native.TensorType(index, subgraph)
    except ValueError:
        import ml_dtypes  # noqa: F401 - LiteRT needs it for bfloat16, and importing it takes most of a second

        return native.TensorType(index, subgraph)


def _as_input(given: Any, dtype: Any) -> Any:
    array = np.asarray(given, order="C")
    return array.astype(dtype, copy=False) if array.dtype.kind in "fV" and np.dtype(dtype).kind == "f" else array


if __name__ == "__main__":
    serve(Session)
