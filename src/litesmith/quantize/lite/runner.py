"""Writes modules to temporary files and runs them in LiteRT."""

from __future__ import annotations

import functools
import itertools
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from litesmith.exporters.tflite import write_tflite
from litesmith.ir import Array, Module
from litesmith.runtime.calls import Call, Outputs, digest, real_outputs
from litesmith.runtime.interpreter import find_signature
from litesmith.runtime.litert import LiteRT, LiteRTError
from litesmith.samples.reading import Sample
from litesmith.targets import find_target

THREADS = min(os.cpu_count() or 1, 4)

_LEAST_TIMEOUT_SECONDS = 60
_SLOWEST_COMPUTER = 100  # Times the cost table.
_SECONDS_FOR_TIMING = 0.05
_WORTH_THREADS_SECONDS = 0.005
_MOST_REMEMBERED_BYTES = 1 << 26


def host_cost(module: Module) -> float:
    """The estimated nanoseconds of a call in LiteRT on this computer, which is where every target's model is tuned."""
    return find_target("litert").total_cost(module)


class CandidateRunner:
    """Runs modules in LiteRT. Inputs and outputs are real numbers, even if a module's are quantized."""

    def __init__(self, runtime: LiteRT) -> None:
        self.runtime = runtime
        self._folder = tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True)
        self._numbers = itertools.count()
        self._remembered: dict[Module, dict[bytes, dict[str, Array]]] = {}
        self._room = _MOST_REMEMBERED_BYTES
        self._runs = 0  # Since the latest load.

    def close(self) -> None:
        self._folder.cleanup()

    def write(self, module: Module) -> Path:
        path = Path(self._folder.name, f"{next(self._numbers)}.tflite")
        with path.open("w+b") as file:
            write_tflite(module, file)
        return path

    def discard(self, path: Path) -> None:
        """Frees the disk space of a file that will not run again."""
        if os.name == "posix":  # Elsewhere a file cannot be removed while LiteRT maps it.
            path.unlink(missing_ok=True)

    def remember(self, module: Module, call: Call, stored: dict[str, Array]) -> None:
        """Spares later runs this call. The module must have no state, and must not change from now on."""
        self._room -= sum(array.nbytes for array in stored.values())
        if self._room >= 0:
            self._remembered.setdefault(module, {})[digest(call)] = stored

    def run(self, module: Module, calls: Sequence[Call], path: Path | None = None) -> Outputs:
        """Runs the calls in order, from a fresh state. `path` is the module's file, if it has been written."""
        return self.start(module, calls, path)()

    def start(
        self, module: Module, calls: Sequence[Call], path: Path | None = None, threads: int = THREADS
    ) -> Callable[[], Outputs]:
        """Starts `run` in the background. Call the returned function for the outputs before starting another run."""
        file = path or self.write(module)
        seconds = host_cost(module) / 1e9
        self.runtime.load(file, threads=threads if seconds > _WORTH_THREADS_SECONDS else 1)
        remembered = self._remembered.get(module)
        known = [remembered.get(digest(call)) if remembered else None for call in calls]
        new = [call for call, outputs in zip(calls, known, strict=True) if outputs is None]
        self._runs = len(new)
        for call in new:
            self.runtime.start(stored_inputs(module, call), call.signature)

        @functools.cache
        def finish() -> Outputs:
            timeout = _LEAST_TIMEOUT_SECONDS + _SLOWEST_COMPUTER * seconds
            try:
                return [
                    real_outputs(find_signature(module, call.signature), outputs or self.runtime.finish(timeout))
                    for call, outputs in zip(calls, known, strict=True)
                ]
            except LiteRTError:
                self.runtime.close()  # The later calls are still queued.
                raise
            finally:
                if path is None:
                    self.discard(file)

        return finish

    def latency(self, module: Module, calls: Sequence[Call]) -> float:
        """The best time of a call of the module that has just run `calls`, repeated for up to 50 ms."""
        inputs, signature = stored_inputs(module, calls[0]), calls[0].signature
        so_far = self.runtime.latency(inputs, signature, runs=max(0, 2 - self._runs))  # A first run also allocates.
        return self.runtime.latency(inputs, signature, min(20, int(_SECONDS_FOR_TIMING / so_far)))


def stored_inputs(module: Module, call: Call) -> Sample:
    function = find_signature(module, call.signature)
    return {
        name: quant.quantize(array) if (quant := value.type.quant) and array.dtype.kind == "f" else array
        for name, value in zip(function.input_names, function.arguments, strict=True)
        for array in (call.inputs[name],)
    }
