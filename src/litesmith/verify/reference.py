"""The expected outputs for some calls."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from litesmith.ir import Array, Module, Value
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import InputsRejected, ReferenceUnavailable, SourceRuntime
from litesmith.runtime.interpreter import ExecutionError, UnsupportedOpError, find_signature
from litesmith.runtime.runners import InterpreterRunner
from litesmith.verify.probes import Probes

_WORK_PER_OP = 2000  # What running an op costs, in elements.


class ReferenceRun:
    """Calls that are made in order on a fresh model, and what the source computes for them."""

    def __init__(self, source: Module, calls: Sequence[Call]) -> None:
        self.source, self.calls = source, calls
        self.interpreted: Outputs = []
        self.outputs: Outputs = []
        """The expected outputs: those of the source's own runtime if it ran, and else the interpreter's."""
        self.work = 0
        """Roughly how many elements the interpreter computed: a cost that, unlike time, is the same on every run."""
        self._precision = 0.0

    def interpret(self, runner: InterpreterRunner, most_work: float = np.inf) -> None:
        """Raises `InputsRejected` or `ReferenceUnavailable` if `runner`, which runs the source, fails."""

        def count(_: Value, array: Array) -> None:
            self.work += array.size + _WORK_PER_OP
            if self.work > most_work:
                raise ExecutionError("these inputs take it too long")

        runner.reset()
        runner.watch = count
        try:
            self.outputs = self.interpreted = runner.run(self.calls)
        except ExecutionError as error:
            node = f" at node '{error.op.location.name}'" if error.op and error.op.location.name else ""
            reason = f"the reference stopped{node}: {error.problems[0].message}"
            raise (ReferenceUnavailable if isinstance(error, UnsupportedOpError) else InputsRejected)(reason) from error
        except MemoryError as error:
            raise InputsRejected("the reference ran out of memory") from error

    def run_framework(self, runtime: SourceRuntime) -> None:
        """Takes the expected outputs from the source's own runtime. The interpreter then only measures rounding."""
        outputs = runtime.run(self.calls)
        self._precision, self.outputs = runtime.precision, []
        for call, given in zip(self.calls, outputs, strict=True):
            function = find_signature(self.source, call.signature)
            declared = zip(function.output_names, function.body.results, strict=True)
            self.outputs.append({name: _in_declared_width(given[name], value) for name, value in declared})

    @property
    def is_empty(self) -> bool:
        return not any(array.size for outputs in self.outputs for array in outputs.values())

    @functools.cached_property
    def probes(self) -> Probes:
        return Probes(self.source, self.calls, self._precision)


def _in_declared_width(array: Array, value: Value) -> Array:
    """Widens integers to the value's type. Keras on JAX gives int32 where on TensorFlow it gives int64."""
    is_narrower = value.dtype.is_integer and array.dtype.kind == "i" and np.can_cast(array.dtype, value.dtype.numpy)
    return array.astype(value.dtype.numpy) if is_narrower else array
