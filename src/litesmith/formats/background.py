"""Writes a file from a second thread, so that the next block is computed while the system copies the last."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import BinaryIO

_MOST_WAITING_BLOCKS = 4


@contextlib.contextmanager
def writing_behind(file: BinaryIO) -> Iterator[Callable[[memoryview], int]]:
    """Gives a `write` that returns at once. Its data must not change afterwards. All is written when the block ends."""
    waiting: queue.Queue[memoryview | None] = queue.Queue(_MOST_WAITING_BLOCKS)
    failures: list[Exception] = []

    def drain() -> None:
        while (data := waiting.get()) is not None:
            try:
                if not failures:
                    file.write(data)
            except Exception as failure:
                failures.append(failure)

    def write(data: memoryview) -> int:
        if failures:
            raise failures[0]
        waiting.put(data)
        return data.nbytes

    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    try:
        yield write
    finally:
        waiting.put(None)
        thread.join()
    if failures:
        raise failures[0]
