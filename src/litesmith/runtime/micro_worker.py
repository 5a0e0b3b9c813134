"""The child process that holds LiteRT Micro. It answers as `litert_worker` does."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.formats.child_server import serve
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import View

_LOG = 2  # Standard error, which the parent has pointed at a file.
_AMPLE_ARENA = 1 << 30  # Its pages are mapped only as they are used.


class Session:
    """One loaded model. The runtime knows no signatures, so the names of inputs and outputs are read here."""

    def __init__(self) -> None:
        from tflite_micro.python.tflite_micro.runtime import Interpreter

        self._open = Interpreter.from_bytes
        self._interpreter: Any = None

    def load(self, model: str | bytes, threads: int, all_tensors: bool) -> None:
        self._interpreter = None
        self._bytes = model if isinstance(model, bytes) else Path(model).read_bytes()
        root = View.root(memoryview(self._bytes), schema.MODEL)
        signature = root["signature_defs"][0]  # litesmith lists its tensors in the subgraph's order.
        self._inputs, self._outputs = ([each["name"] for each in signature[side]] for side in ("inputs", "outputs"))
        self._interpreter = _explained(lambda: self._open(self._bytes, arena_size=_AMPLE_ARENA))

    def allocate(self) -> None:
        """Loading has allocated already."""

    def run(self, inputs: dict[str, Any], signature: str | None, reduce: None = None) -> dict[str, Any]:
        for index, name in enumerate(self._inputs):
            self._interpreter.set_input(np.asarray(inputs[name]), index)
        _explained(self._interpreter.invoke)
        return {name: np.array(self._interpreter.get_output(index)) for index, name in enumerate(self._outputs)}

    def arena_used(self) -> int:
        start = os.lseek(_LOG, 0, os.SEEK_END)
        self._interpreter.print_allocations()
        (total,) = re.findall(r"Arena allocation total (\d+)", _logged_since(start))
        return int(total)

    def allocate_in(self, size: int) -> None:
        self._open(self._bytes, arena_size=size)


def _explained(action: Callable[[], Any]) -> Any:
    """The runtime's exceptions only say that it failed. The reasons are in its log."""
    start = os.lseek(_LOG, 0, os.SEEK_END)
    try:
        return action()
    except RuntimeError as error:
        raise RuntimeError(_logged_since(start).strip() or str(error)) from error


def _logged_since(start: int) -> str:
    return os.pread(_LOG, os.lseek(_LOG, 0, os.SEEK_END) - start, start).decode(errors="replace")


if __name__ == "__main__":
    serve(Session)
