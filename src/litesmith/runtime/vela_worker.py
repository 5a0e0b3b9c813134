"""The child process that holds Vela. It answers as `litert_worker` does."""

from __future__ import annotations

import contextlib
import csv
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from litesmith.formats.child_server import serve

_OUTPUT = 1  # Vela's core is C++, and writes to the descriptor.
_REASON = re.compile(r"^Warning \(supported operators\) operator: (\w+).*\nReason: *(.*)", re.MULTILINE)


class Session:
    def __init__(self) -> None:
        from ethosu import vela
        from ethosu.vela.vela import main

        self._main, self._version = main, vela.__version__

    def version(self) -> str:
        return str(self._version)

    def compile(self, model: bytes, settings: Mapping[str, str]) -> tuple[bytes, dict[str, Any], dict[str, str]]:
        """The compiled file, Vela's summary of it, and by operator its reason for leaving one to the CPU."""
        with tempfile.TemporaryDirectory(prefix="litesmith-") as name:
            folder = Path(name)
            (folder / "model.tflite").write_bytes(model)
            flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
            with _printing_to(folder / "log"), contextlib.suppress(SystemExit):
                self._main([str(folder / "model.tflite"), f"--output-dir={folder}", *flags])
            log, summary = (folder / "log").read_text(errors="replace"), next(folder.glob("*summary*.csv"), None)
            if summary is None:
                raise RuntimeError(log.strip().rpartition("\n")[2])
            (row,) = csv.DictReader(summary.read_text().splitlines())
            return (folder / "model_vela.tflite").read_bytes(), row, dict(_REASON.findall(log))


@contextlib.contextmanager
def _printing_to(path: Path) -> Iterator[None]:
    earlier = os.dup(_OUTPUT)
    try:
        with path.open("a") as file, contextlib.redirect_stdout(file), contextlib.redirect_stderr(file):
            os.dup2(file.fileno(), _OUTPUT)
            yield
    finally:
        sys.stdout.flush()
        os.dup2(earlier, _OUTPUT)
        os.close(earlier)


if __name__ == "__main__":
    serve(Session)
