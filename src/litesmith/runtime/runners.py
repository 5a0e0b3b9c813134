"""The two ways to run a converted model: its file in LiteRT, or its IR in the reference interpreter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from litesmith.ir import Array, Function, Module
from litesmith.runtime.calls import Call, Outputs, run_calls
from litesmith.runtime.interpreter import Interpreter

if TYPE_CHECKING:
    from litesmith.runtime.litert import LiteRT

_LEAST_PATIENCE_SECONDS = 60
_SLOWEST_WORK_PER_SECOND = 1e6


class Runner(Protocol):
    """Runs calls in order, keeping the model's state. A failure is a `ConversionError`."""

    def start(self, calls: Sequence[Call]) -> None:
        """Begins the calls, in the background if it can."""

    def finish(self, work: int) -> Outputs:
        """The outputs of the calls that were started. `work` is what they cost the reference."""

    def reset(self) -> None:
        """Forgets the model's state, and whatever was started."""

    def prepare(self) -> None:
        """Goes as far as it can with no inputs."""


def outputs_by_name(outputs: Mapping[str, Array], function: Function) -> dict[str, Array]:
    """LiteRT's outputs in the signature's order. A file with no signature gives them by position."""
    names = function.output_names
    if set(outputs) == set(names):
        return {name: outputs[name] for name in names}
    return dict(zip(names, outputs.values(), strict=True))


class LiteRTRunner:
    def __init__(self, runtime: LiteRT) -> None:
        self._runtime = runtime
        self._started = 0

    def start(self, calls: Sequence[Call]) -> None:
        self._started = len(calls)
        for call in calls:
            self._runtime.start(call.inputs, call.signature)

    def finish(self, work: int) -> Outputs:
        patience = _LEAST_PATIENCE_SECONDS + work / _SLOWEST_WORK_PER_SECOND
        return [self._runtime.finish(patience) for _ in range(self._started)]

    def reset(self) -> None:
        self._runtime.reset()

    def prepare(self) -> None:
        self._runtime.allocate()


class InterpreterRunner:
    def __init__(self, module: Module) -> None:
        self._interpreter = Interpreter(module)
        self._calls: Sequence[Call] = ()

    def start(self, calls: Sequence[Call]) -> None:
        self._calls = calls

    def finish(self, work: int) -> Outputs:
        return run_calls(self._interpreter, self._calls)

    def reset(self) -> None:
        self._interpreter = Interpreter(self._interpreter.module)

    def prepare(self) -> None:
        """IR that was read back has nothing more to prove."""
