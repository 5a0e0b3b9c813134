"""The child process that holds LiteRT. It imports next to nothing of ours, so that it starts quickly."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from litesmith.formats.child_server import serve

_COARSEST_CLOCK_SECONDS = 0.03  # Windows counts processor time in steps of 16 ms.
_EMPTY_TENSOR = "Invalid tensor size"  # What LiteRT says when it is asked for a tensor with no elements.


class Session:
    """One loaded model."""

    def __init__(self) -> None:
        from ai_edge_litert import interpreter

        self._litert = interpreter
        self._interpreter: Any = None
        self._runners: dict[str, Any] = {}
        self._fastest = math.inf
        self.working_bytes = 0

    def load(self, model: str | bytes, threads: int, all_tensors: bool) -> None:
        self._interpreter, self._runners = None, {}  # First, so that two models are never in memory at once.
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

    def allocate(self) -> None:
        self._runners.clear()  # LiteRT takes a live runner for a live view of its memory.
        self._interpreter.allocate_tensors()

    def run(self, inputs: dict[str, Any], signature: str | None, reduce: Callable[[Any], Any] | None = None) -> Any:
        wall, processor = time.perf_counter(), time.process_time()
        if not self._interpreter.get_signature_list():
            outputs = self._run_without_signature(inputs)
        elif reduce is not None and self._runner(signature)._subgraph_index == 0:
            outputs = self._run_in_place(inputs, signature)
        else:
            outputs = self._run_signature(inputs, signature)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        # On a busy computer the wall clock counts other programs too.
        self._fastest = min(self._fastest, wall, processor if processor > _COARSEST_CLOCK_SECONDS else wall)
        return outputs if reduce is None else reduce(outputs)

    def _run_signature(self, inputs: dict[str, Any], signature: str | None) -> dict[str, Any]:
        runner = self._runner(signature)
        details = runner.get_input_details()
        try:
            return dict(runner(**{name: _as_input(array, details.get(name)) for name, array in inputs.items()}))
        except ValueError as error:
            if _EMPTY_TENSOR not in str(error):
                raise
        return {
            name: self._read(detail, runner._subgraph_index) for name, detail in runner.get_output_details().items()
        }

    def tensors(self, inputs: dict[str, Any], signature: str, names: set[str]) -> dict[str, Any]:
        self.run(inputs, signature)
        has_signatures = bool(self._interpreter.get_signature_list())
        subgraph = self._runner(signature)._subgraph_index if has_signatures else 0
        found = {}
        for tensor in self._interpreter.get_tensor_details(subgraph):
            if tensor["name"] in names:
                try:
                    found[tensor["name"]] = self._interpreter.get_tensor(tensor["index"], subgraph)
                except ValueError:  # A kernel's scratch space, or a handle: it has no data to read.
                    continue
        return found

    def latency(self, inputs: dict[str, Any], signature: str | None, runs: int) -> float:
        for _ in range(runs):
            self.run(inputs, signature)
        return self._fastest

    def _runner(self, signature: str | None) -> Any:
        keys = list(self._interpreter.get_signature_list())
        key = signature or (keys[0] if len(keys) == 1 else "serving_default")
        if key not in self._runners:
            self._runners[key] = self._interpreter.get_signature_runner(key)
        return self._runners[key]

    def _run_without_signature(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Such a file's inputs and outputs go by their order."""
        self._invoke(list(zip(self._interpreter.get_input_details(), inputs.values(), strict=True)))
        outputs = enumerate(self._interpreter.get_output_details())
        return {f"#{index}": self._read(detail, 0) for index, detail in outputs}

    def _run_in_place(self, inputs: dict[str, Any], signature: str | None) -> dict[str, Any]:
        """The outputs are views of LiteRT's memory, which must be gone by the next run. Calibration has many."""
        details = self._runner(signature).get_input_details()
        self._runners.clear()  # LiteRT takes a live runner for a live view.
        self._invoke([(details[name], array) for name, array in inputs.items()])
        return {
            name: self._read(detail, 0) if 0 in detail["shape"] else self._interpreter.tensor(detail["index"])()
            for name, detail in self._runner(signature).get_output_details().items()
        }

    def _invoke(self, fed: list[tuple[dict[str, Any], Any]]) -> None:
        interpreter = self._interpreter
        for detail, array in fed:
            if tuple(detail["shape"]) != np.shape(array):
                interpreter.resize_tensor_input(detail["index"], np.shape(array))
        interpreter.allocate_tensors()
        for detail, array in fed:
            interpreter.set_tensor(detail["index"], _as_input(array, detail))
        interpreter.invoke()

    def _read(self, detail: dict[str, Any], subgraph: int) -> Any:
        if 0 in detail["shape"]:
            return np.empty(detail["shape"], detail["dtype"])
        return self._interpreter.get_tensor(detail["index"], subgraph)


def _as_input(given: Any, detail: dict[str, Any] | None) -> Any:
    array = np.asarray(given, order="C")
    if detail and array.dtype.kind in "fV" and np.dtype(detail["dtype"]).kind == "f":
        return array.astype(detail["dtype"], copy=False)
    return array


if __name__ == "__main__":
    serve(Session)
