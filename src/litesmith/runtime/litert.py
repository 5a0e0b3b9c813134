"""Runs `.tflite` files in LiteRT, in a child process, so that a crash becomes an error and runs overlap with ours."""

from __future__ import annotations

import os
import textwrap
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from litesmith.errors import ConversionError
from litesmith.formats.child import Child, ChildError, ChildExited

if TYPE_CHECKING:
    from litesmith.ir import Array

_LOADS = ("load", "load_in_stages")
_MOST_CHARACTERS = 1000  # LiteRT repeats a complaint for each tensor that it applies to.


class LiteRTError(ConversionError):
    """LiteRT refused a file or its inputs, crashed, or never answered."""


class LiteRT:
    """A LiteRT process, which starts at once: make it early, and it is ready by the time that there is a file.

    `load` and `start` only queue their work; a failure is raised by the next call that waits for an answer. After a
    crash, the next call starts a new process with the same model. `worker` is the module that the process runs.
    """

    def __init__(self, worker: str = "litesmith.runtime.litert_worker") -> None:
        self._worker = worker
        self._child: Child | None = None
        self._pending: deque[str] = deque()
        self._loaded: tuple[Any, ...] | None = None
        self._spawn()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def load(self, model: str | os.PathLike[str] | bytes, *, threads: int = 1, all_tensors: bool = False) -> None:
        """Loads a model, with fresh state. `tensors` needs `all_tensors`."""
        self._load("load", model if isinstance(model, bytes) else os.path.abspath(model), threads, all_tensors)

    def load_in_stages(self, path: str | os.PathLike[str]) -> None:
        """Loads a file that litesmith wrote, for runs that hold only part of its weights at a time if it is large."""
        self._load("load_in_stages", os.path.abspath(path))

    @property
    def is_busy(self) -> bool:
        """Whether there are answers that nobody has collected."""
        return any(method not in _LOADS for method in self._pending)

    def reset(self) -> None:
        """Forgets the model's state, and abandons whatever has been started."""
        if self.is_busy:
            self.close()
        elif self._child is not None and self._loaded is not None:
            self.request(*self._loaded)

    def allocate(self, timeout: float | None = None) -> None:
        """Raises unless the model loads, and its kernels accept their tensors at the declared sizes."""
        self.request("allocate")
        self.finish(timeout)

    def start(
        self,
        inputs: Mapping[str, Array],
        signature: str | None = None,
        reduce: Callable[[dict[str, Array]], Any] | None = None,
    ) -> None:
        """Queues a run, whose outputs `finish` gives.

        A picklable `reduce` summarizes them in the child. It gets views of LiteRT's memory, and must not return them.
        """
        self.request("run", dict(inputs), signature, reduce)

    def finish(self, timeout: float | None = None) -> Any:
        """The answer to the oldest request that has not been collected."""
        assert self._child is not None
        failure = None
        while True:
            method = self._pending.popleft()
            try:
                answer = self._child.receive(timeout)
            except ChildError as error:
                action = "run" if method == "run" else "load"
                failure = (
                    failure or f"LiteRT cannot {action} the file: {textwrap.shorten(str(error), _MOST_CHARACTERS)}"
                )
            except ChildExited as error:
                self.close()
                raise LiteRTError(f"LiteRT {error}") from None
            except MemoryError:
                self.close()
                raise
            if method not in _LOADS:
                break
        if failure is not None:
            raise LiteRTError(failure)
        return answer

    def run(self, inputs: Mapping[str, Array], signature: str | None = None) -> dict[str, Array]:
        """The outputs by name. A file with no signature takes its inputs in order, and gives `#0`, `#1` and so on."""
        self.start(inputs, signature)
        return dict(self.finish())

    def tensors(self, inputs: Mapping[str, Array], signature: str, names: Iterable[str]) -> dict[str, Array]:
        """Runs the model and gives the signature's tensors of these names, as they are stored."""
        self.request("tensors", dict(inputs), signature, set(names))
        return dict(self.finish())

    def latency(self, inputs: Mapping[str, Array], signature: str | None, runs: int) -> float:
        """Makes `runs` more runs, and returns the seconds of the fastest one since the model was loaded."""
        self.request("latency", dict(inputs), signature, runs)
        return float(self.finish())

    def request(self, method: str, *arguments: object) -> None:
        """Queues a call of one of the worker's methods. `finish` gives its answer."""
        child = self._child or self._spawn()
        self._pending.append(method)
        child.send(method, *arguments)

    def ask(self, method: str, *arguments: object, timeout: float | None = None) -> Any:
        self.request(method, *arguments)
        return self.finish(timeout)

    def close(self) -> None:
        """Ends the process, which lets go of the file."""
        child, self._child = self._child, None
        self._pending.clear()
        if child is not None:
            child.close()

    def _load(self, method: str, *arguments: object) -> None:
        self._loaded = None
        self.request(method, *arguments)
        self._loaded = method, *arguments

    def _spawn(self) -> Child:
        self._child = Child(self._worker)
        if self._loaded is not None:
            self.request(*self._loaded)
        return self._child
