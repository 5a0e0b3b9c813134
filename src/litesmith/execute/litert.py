"""Runs `.tflite` files in LiteRT, in a child process: its crash is then our message, and it works while we do."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import IO, TYPE_CHECKING, Any, Self

from litesmith.errors import ConversionError
from litesmith.formats.children import python_child

if TYPE_CHECKING:
    from litesmith.ir import Array

_WORKER = os.path.join(os.path.dirname(__file__), "litert_worker.py")


class LiteRTError(ConversionError):
    """LiteRT refused a file or its inputs, crashed, or never answered."""


class LiteRT:
    """A LiteRT process, which starts at once: make it early, and it is ready by the time that there is a file.

    `load` and `start` only queue their work; a failure is raised by the next call that waits for an answer. After a
    crash, the next call starts a new process with the same model.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes] | None = None
        self._pending: deque[str] = deque()
        self._loaded: tuple[Any, ...] | None = None
        self._spawn()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def load(self, model: str | os.PathLike[str] | bytes, *, threads: int = 1, all_tensors: bool = False) -> None:
        """Loads a model, with fresh state. `tensors` needs `all_tensors`."""
        self._loaded = None
        arguments = model if isinstance(model, bytes) else os.path.abspath(model), threads, all_tensors
        self._send("load", *arguments)
        self._loaded = arguments

    def reset(self) -> None:
        """Forgets the model's state, and abandons whatever has been started."""
        if any(method != "load" for method in self._pending):
            self.close()
        elif self._process is not None and self._loaded is not None:
            self._send("load", *self._loaded)

    def allocate(self) -> None:
        """Raises unless the model loads, and its kernels accept their tensors at the declared sizes."""
        self._send("allocate")
        self.finish()

    def start(
        self,
        inputs: Mapping[str, Array],
        signature: str | None = None,
        reduce: Callable[[dict[str, Array]], Any] | None = None,
    ) -> None:
        """Queues a run, whose outputs `finish` gives. A picklable `reduce` sums them up before they cross the pipe.

        It gets views of LiteRT's memory, and must return none of them.
        """
        self._send("run", dict(inputs), signature, reduce)

    def finish(self, timeout: float | None = None) -> Any:
        """The answer to the oldest request that has not been collected."""
        failure = None
        while True:
            method = self._pending.popleft()
            succeeded, answer = self._receive(timeout)
            if not succeeded and failure is None:
                failure = f"LiteRT cannot {'run' if method == 'run' else 'load'} the file: {' '.join(answer.split())}"
            if method != "load":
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
        self._send("tensors", dict(inputs), signature, set(names))
        return dict(self.finish())

    def latency(self, inputs: Mapping[str, Array], signature: str | None, runs: int) -> float:
        """The seconds that the fastest run since loading took, after so many more."""
        self._send("latency", dict(inputs), signature, runs)
        return float(self.finish())

    def close(self) -> None:
        """Ends the process, which lets go of the file."""
        process, self._process = self._process, None
        self._pending.clear()
        if process is not None:
            process.kill()
            process.wait()
            for stream in (process.stdin, process.stdout, self._log):
                with contextlib.suppress(OSError):
                    assert stream is not None
                    stream.close()

    def _spawn(self) -> subprocess.Popen[bytes]:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  # It lives as long as the process.
        command, environment = python_child(_WORKER)
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, env=environment)
        if self._loaded is not None:
            self._send("load", *self._loaded)
        return self._process

    def _send(self, method: str, *arguments: object) -> None:
        stdin = (self._process or self._spawn()).stdin
        assert stdin is not None
        self._pending.append(method)
        with contextlib.suppress(OSError):  # If the process is dead, waiting for its answer tells why.
            pickle.dump((method, arguments), stdin, pickle.HIGHEST_PROTOCOL)
            stdin.flush()

    def _receive(self, timeout: float | None) -> tuple[bool, Any]:
        process = self._process
        assert process is not None and process.stdout is not None
        alarm = threading.Timer(timeout or threading.TIMEOUT_MAX, process.kill)
        alarm.daemon = True
        if timeout:
            alarm.start()
        try:
            succeeded, answer = pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = process.wait()
            timed_out = alarm.ident is not None and not _still_waits(alarm)
            message = f"LiteRT gave no answer in {timeout:.0f} s" if timed_out else self._describe_crash(status)
            self.close()
            raise LiteRTError(message) from None
        finally:
            alarm.cancel()
        return succeeded, answer

    def _describe_crash(self, status: int) -> str:
        assert self._log is not None
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        said = [line.strip() for line in lines if line.strip() and not line.startswith("INFO")]
        cause = (status < 0 and signal.strsignal(-status)) or f"exit status {status}"
        return f"LiteRT crashed ({cause})" + (f": {said[-1]}" if said else "")


def _still_waits(alarm: threading.Timer) -> bool:
    return not alarm.finished.wait(0.05)
