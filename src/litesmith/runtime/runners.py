"""The two ways to run a model: its file in LiteRT, or its IR in the reference interpreter."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING

from litesmith.ir import Array, Module
from litesmith.runtime.calls import Call, Outputs, run_calls
from litesmith.runtime.interpreter import MOST_LOOP_STEPS, Interpreter, Watcher, find_signature

if TYPE_CHECKING:
    from litesmith.runtime.litert import LiteRT

_LEAST_TIMEOUT_SECONDS = 60
_SLOWEST_WORK_PER_SECOND = 1e6


class Runner(abc.ABC):
    """Runs calls in order, keeping the model's state. A failure is a `ConversionError`."""

    @abc.abstractmethod
    def start(self, calls: Sequence[Call]) -> None:
        """Begins the calls, in the background if it can."""

    @abc.abstractmethod
    def finish(self, work: int | None = None) -> Outputs:
        """The outputs of the calls that were started. `work`, their cost in the interpreter, sets a time limit."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forgets the model's state, and whatever was started."""

    def prepare(self) -> None:  # noqa: B027
        """Raises if the model cannot be loaded."""

    def run(self, calls: Sequence[Call]) -> Outputs:
        self.start(calls)
        return self.finish()


class LiteRTRunner(Runner):
    """Runs the file that `runtime` has loaded. Given its `module`, outputs have the importer's names and order."""

    least_timeout = _LEAST_TIMEOUT_SECONDS

    def __init__(self, runtime: LiteRT, module: Module | None = None) -> None:
        self._runtime, self._module = runtime, module
        self._calls: Sequence[Call] = ()

    def start(self, calls: Sequence[Call]) -> None:
        self._calls = calls
        for call in calls:
            self._runtime.start(call.inputs, call.signature)

    def finish(self, work: int | None = None) -> Outputs:
        timeout = None if work is None else self.least_timeout + work / _SLOWEST_WORK_PER_SECOND
        return [self._named(self._runtime.finish(timeout), call) for call in self._calls]

    def reset(self) -> None:
        self._runtime.reset()

    def prepare(self) -> None:
        self._runtime.allocate()

    def _named(self, outputs: dict[str, Array], call: Call) -> dict[str, Array]:
        if self._module is None:
            return outputs
        names = find_signature(self._module, call.signature).output_names
        if set(outputs) == set(names):
            return {name: outputs[name] for name in names}
        return dict(zip(names, outputs.values(), strict=True))  # A file with no signature gives them by position.


class InterpreterRunner(Runner):
    """Runs a module in the reference interpreter. `watch`, if it is set, sees each tensor."""

    most_steps = MOST_LOOP_STEPS

    def __init__(self, module: Module) -> None:
        self.module = module
        self.watch: Watcher | None = None
        self.reset()

    def start(self, calls: Sequence[Call]) -> None:
        self._calls = calls

    def finish(self, work: int | None = None) -> Outputs:
        return run_calls(self._interpreter, self._calls, self.watch)

    def reset(self) -> None:
        self._interpreter = Interpreter(self.module, most_steps=self.most_steps)
