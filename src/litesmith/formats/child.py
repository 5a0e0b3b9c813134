"""The parent's side of a child process that runs native code, so that a crash or a hang there becomes a message."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from typing import IO, Any


class ChildError(Exception):
    """The child raised an exception, whose text this holds."""


class ChildExited(Exception):
    """The child crashed or timed out. The text continues a sentence about it: "crashed (...)"."""


class Child:
    """A Python process that calls `child_server.serve`. Requests are queued, and answered in their order."""

    def __init__(self, module: str) -> None:
        self._log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115  # It lives as long as the process.
        # It finds the same packages as this process, and no others.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command = [sys.executable, "-P", "-m", module]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, env=environment)

    def send(self, method: str, *arguments: object) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # If the process is dead, `receive` reports why.
            pickle.dump((method, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def receive(self, timeout: float | None = None) -> Any:
        """The result of the oldest request that has not been collected."""
        assert self._process.stdout is not None
        timed_out = threading.Event()

        def give_up() -> None:
            timed_out.set()
            self._process.kill()

        alarm = threading.Timer(timeout or 0, give_up)
        alarm.daemon = True
        if timeout:
            alarm.start()
        try:
            outcome, answer = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            if timed_out.is_set():
                raise ChildExited(f"gave no answer in {timeout:.0f} s") from None
            outcome, answer = self._diagnose(status)
        finally:
            alarm.cancel()
        if outcome != "result":
            raise {"error": ChildError, "memory": MemoryError, "crash": ChildExited}[outcome](answer)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with contextlib.suppress(OSError):
                assert stream is not None
                stream.close()

    def _diagnose(self, status: int) -> tuple[str, str]:
        """Returns an `(outcome, answer)` pair that says why the process ended."""
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        said = [line.strip() for line in lines if line.strip() and not line.startswith("INFO")]
        # SIGKILL is how Linux ends a process when memory runs out, and C++ names a failed allocation as it aborts.
        if status == -9 or any("std::bad_alloc" in line for line in said):
            return "memory", "a child process ran out of memory"
        cause = (status < 0 and signal.strsignal(-status)) or f"exit status {status}"
        return "crash", f"crashed ({cause})" + (f": {said[-1]}" if said else "")
